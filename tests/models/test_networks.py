import dataclasses
import functools

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxraw
from jaxraw.camera.mosaics import Mosaics, colour_maps
from jaxraw.camera.noise import Noise
from jaxraw.camera.patterns import FAMILIES
from jaxraw.models import registry, sensor_classifier
from jaxraw.models.model import Model
from jaxraw.models.network import Network
from jaxraw.models.torch_import import convert
from jaxraw.ops import mode
from tests import parity
from tests.weights import small_model

CLASSICAL = ("bm3d", "bilinear", "edge_aware", "menon")
NAMES = [name for name in registry.BUILT_IN if name not in CLASSICAL]
QUICK_VECTORS = ("esum", "dncnn", "ffdnet", "ridnet")
SLOW_VECTORS = (
    *("nafnet", "restormer", "cycleisp", "mirnet", "mprnet", "hinet", "uformer"),
    *("bjdd", "sagan", "drunet", "klap"),
)
quickly_compiled = functools.partial(
    jax.jit, compiler_options={"xla_backend_optimization_level": 0}
)


def inputs(model, *shape):
    x = np.random.default_rng(0).random((*shape, model.contract.channels), np.float32)
    return x, {"selector": np.eye(3)[: shape[0]]} if model.contract.input == "mosaic" else {}


@pytest.mark.parametrize(
    "name", [*QUICK_VECTORS, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_VECTORS)]
)
def test_full_size_networks_match_the_authors(shared, name):
    described, weights, arrays = parity.vector(shared, name)
    weights |= {alias: weights[key] for alias, key in described.get("aliases", {}).items()}
    model = jaxraw.load_torch(name, weights)
    unused = described["parameters"] - model.network.parameters
    assert 0 <= unused <= registry.entry(name).unused
    keywords = {key: arrays[key] for key in ("sigma", "variance", "selector") if key in arrays}
    final = arrays[{"hinet": "output_1", "mprnet": "output_0"}.get(name, "output")]
    np.testing.assert_allclose(
        model(arrays["input"], **keywords), final, rtol=0, atol=described["atol"]
    )


@pytest.mark.slow
def test_the_sensor_classifier_matches_the_authors(shared):
    described, weights, arrays = parity.vector(shared, "nafnet_discr")
    model = jaxraw.load_torch("nafnet", weights)
    np.testing.assert_allclose(
        model(arrays["input"]), arrays["output_0"], rtol=0, atol=described["atol"]
    )
    features, head = (
        model.innermost_features(arrays["input"]),
        sensor_classifier.SensorClassifier(5),
    )
    own = {key: value for key, value in weights.items() if key.startswith("senso")}
    shapes = jax.eval_shape(head.init, jax.random.key(0), features)
    variables = convert("the vector", own, sensor_classifier.TORCH, {}, shapes)
    logits = jax.jit(head.apply)(variables, features)
    np.testing.assert_allclose(logits, arrays["output_1"], rtol=0, atol=described["atol"])


@pytest.mark.parametrize(
    ("name", "options", "parameters", "published_megabytes"),
    [
        ("esum", {}, 3_203_107, 12.21),
        ("jdndm", {}, 3_203_127, 12.21),
        ("lsum", {"head": "shuffle"}, 3_517_151, 13.41),
        ("lsum", {"head": "packing"}, 4_177_147, 15.92),
        ("srum", {"head": "shuffle"}, 3_672_353, 14.01),
        ("srum", {"head": "packing"}, 4_332_349, 16.53),
    ],
)
def test_sizes_agree_with_the_papers_column(name, options, parameters, published_megabytes):
    found = Network(name, options, registry.entry(name).contract).parameters
    assert found == parameters
    assert found * 4 / 2**20 == pytest.approx(published_megabytes, abs=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_any_size_works_and_the_tuned_path_equals_the_plain_one(name):
    model = small_model(name, **({"head": "packing"} if name == "srum" else {}))
    x, keywords = inputs(model, 3, 13, 22)
    with mode.using(plain=True):
        plain = quickly_compiled(lambda x: model(x, **keywords))(x)
    tuned = model(x, **keywords)
    assert tuned.shape == (3, 13, 22, 3 if model.contract.demosaics else x.shape[3])
    assert np.isfinite(tuned).all()
    np.testing.assert_allclose(tuned, plain, atol=1e-4 * np.abs(plain).max())


@pytest.mark.parametrize("name", NAMES)
def test_the_loss_falls(name):
    model = small_model(name)
    network, (x, keywords) = model.network, inputs(model, 2, 12, 12)
    variables = network.init(jax.random.key(0, impl="rbg"))
    flat, unflatten = ravel_pytree(variables["params"])

    @quickly_compiled
    @jax.value_and_grad
    def loss(flat):
        rngs, now = {"dropout": jax.random.key(0)}, variables | {"params": unflatten(flat)}
        y, _ = network.apply(now, x, True, mutable=True, rngs=rngs, **keywords)
        return ((y - 0.8 * x[..., :1]) ** 2).mean()

    history = []
    for _ in range(12):
        value, gradient = loss(flat)
        flat -= 3e-4 * np.sign(gradient)
        history.append(value)
    assert history[-1] < 0.97 * history[0]


@pytest.mark.parametrize(("name", "height"), [("esum", 96), ("nafnet", 66), ("esum_lite", 130)])
def test_one_image_in_bands_over_the_cores_equals_it_in_one_piece(name, height):
    model = small_model(name)
    x = np.random.default_rng(0).random((1, height, 10, model.contract.channels), np.float32)
    whole = jax.jit(lambda x: model(x))(x)
    np.testing.assert_allclose(model(x), whole, atol=1e-5 * np.abs(whole).max())
    assert min(model._placed) > 1


def test_mixed_precision_is_near_float32_and_leaves_the_model_exact():
    model = small_model("dncnn")
    x, _ = inputs(model, 1, 16, 16)
    exact = model(x)
    assert 1e-6 < np.abs(model.in_mixed_precision()(x) - exact).max() < 2**-7
    np.testing.assert_array_equal(model(x), exact)


def test_each_pattern_goes_through_its_own_head_only():
    model = small_model("lsum")
    params = dict(model.variables["params"])
    params["quad"] = jax.tree.map(np.zeros_like, params["quad"])
    x = np.random.default_rng(0).random((3, 12, 12, 1), np.float32)
    changed = Model(model.network, {"params": params})(x, selector=np.eye(3))
    moved = np.abs(changed - model(x, selector=np.eye(3))).max((1, 2, 3)) > 0
    assert moved.tolist() == [False, True, False]


@pytest.mark.parametrize("options", [{}, {"widths": (16, 16, 16), "blocks": 2}])
def test_the_compact_networks_reach_is_exact(options):
    model = small_model("esum_lite", **options)
    module, x = model.network.module, np.random.default_rng(0).random((1, 8, 320, 5), np.float32)
    block = slice(160, 160 + module.multiple)
    with mode.using(plain=True):
        influence = jax.jit(jax.grad(lambda x: model(x)[:, :, block].sum()))(x)
    columns = np.flatnonzero(np.abs(influence).sum((0, 1, 3)))
    farthest = max(block.start - columns[0], columns[-1] + 1 - block.stop)
    assert farthest == module.reach


def test_the_embedding_is_the_authors(shared):
    expected, ones = parity.arrays(shared, "esum")["input"], np.ones((3, 3))
    colours = colour_maps(list(FAMILIES.values()), np.arange(3), expected.shape[1:3])
    dead = (expected == -1).all(-1)
    captured = Mosaics(
        (expected[..., 0] + 1) / 2 + dead, colours, dead, Noise(ones, ones), ones, None
    )
    contract, seen = dataclasses.replace(registry.entry("esum").contract, masks=True), []
    contract.demosaic(lambda x: seen.append(x) or x[..., :3], captured)
    np.testing.assert_allclose(seen[0], expected, atol=1e-6)
