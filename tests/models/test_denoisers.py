"""What is particular to MSSIDD's baselines. test_networks.py has the checks that all share."""

import dataclasses
import json
import re

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from jax.flatten_util import ravel_pytree

import jaxraw
from jaxraw.errors import InputError
from jaxraw.experiments.config import changed, checked
from jaxraw.experiments.mssidd import MssiddJob
from jaxraw.models import aindnet, registry, uformer
from jaxraw.models.contract import PLANES
from jaxraw.models.layers import STAGES
from jaxraw.models.network import Network
from jaxraw.models.noise_level import blind_deviation
from jaxraw.ops import mode
from jaxraw.training.trainer import Trainer
from tests import parity
from tests.weights import small_model

IMPORTED = ("dncnn", "ffdnet", "ridnet", "cycleisp", "mirnet", "mprnet", "hinet", "uformer")
U_SHAPED = ("aindnet", "mprnet", "hinet", "uformer")
KEY = jax.random.key(0, impl="rbg")  # its draws compile much sooner


def images(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def plainly(function, *arguments):
    """The plain forms compile much sooner."""
    with mode.using(plain=True):
        return jax.jit(function)(*arguments)


def state_dict(model):
    layout, tensors = registry.entry(model.network.name).torch, {}
    for path, value in flatten_dict(model.variables).items():
        key = layout.key(path[1:], model.network.options)
        if path[-1] == "kernel":
            value = value.transpose(
                (2, 3, 0, 1) if re.match(layout.transposed, key) else (3, 2, 0, 1)
            )
        tensors[key] = value[..., 0, 0] if re.search(r"linear\d\.0\.weight", key) else value
    return tensors


@pytest.mark.parametrize(("channels", "parameters"), [(3, 13_764_014), (4, 13_810_160)])
def test_aindnet_has_the_size_of_its_description(channels, parameters):
    contract = dataclasses.replace(PLANES, channels=channels)
    assert Network("aindnet", {}, contract).parameters == parameters


def test_aindnet_enlarges_as_tensorflow_1_did():
    x = images(1, 3, 5, 2)
    expected = x
    for axis, length in ((1, 3), (2, 5)):
        at, known = np.arange(8 * length) / 8, np.arange(length)
        expected = np.apply_along_axis(lambda y, *xs: np.interp(*xs, y), axis, expected, at, known)
    np.testing.assert_allclose(plainly(lambda x: aindnet.enlarge(x, 8), x), expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", IMPORTED)
def test_released_checkpoints_open_with_their_aliases_and_constants(shared, name):
    described = json.loads((shared / "reference" / "parity" / f"{name}.json").read_text())
    shapes = described["manifest"] | described.get("fixed", {})
    shapes |= {alias: shapes[key] for alias, key in described.get("aliases", {}).items()}
    tensors = {f"module.{key}": np.zeros(shape, np.float32) for key, shape in shapes.items()}
    network = jaxraw.load_torch(name, {"state_dict": tensors, "epoch": 1}).network
    assert network.parameters == described["parameters"]
    assert network.module == registry.entry(name).module()
    told = {"ffdnet": {"noise_input": True}, "cycleisp": {"noise_input": True, "planes": "rggb"}}
    assert vars(network.contract) == vars(PLANES) | told.get(name, {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "outputs"), [("mprnet", ("output_2", "output_1")), ("hinet", ("output_0",))]
)
def test_earlier_stages_match_the_authors(shared, name, outputs):
    described, weights, arrays = parity.vector(shared, name)
    model = jaxraw.load_torch(name, weights)

    def marked(variables, x):
        return model.network.apply(variables, x, mutable=STAGES)[1][STAGES]["outputs"]

    for found, key in zip(plainly(marked, model.variables, arrays["input"]), outputs, strict=True):
        np.testing.assert_allclose(found, arrays[key], rtol=0, atol=described["atol"])


@pytest.mark.parametrize(
    ("name", "channels", "options"),
    [
        ("dncnn", 1, {"depth": 20, "norm": False}),
        ("dncnn", 3, {"depth": 3, "norm": True}),
        ("ffdnet", 1, {"depth": 15}),
        ("ridnet", 3, {"blocks": 1}),
        ("cycleisp", 4, {"groups": 5, "blocks": 1}),
        ("mirnet", 3, {"blocks": 1}),
        ("mprnet", 3, {}),
        ("hinet", 3, {"normalised": (1,)}),
        ("uformer", 3, {"modulated": False, "nominal_size": 8}),
    ],
)
def test_sizes_and_channels_are_read_from_the_tensors(name, channels, options):
    model = small_model(name, {"channels": channels}, **options)
    loaded = jaxraw.load_torch(name, state_dict(model))
    assert loaded.network.module == model.network.module
    assert loaded.contract.channels == channels
    assert loaded.contract.range == (0, 255 if name == "ridnet" else 1)
    jax.tree.map(np.testing.assert_array_equal, loaded.variables, model.variables)


def test_dncnn_with_its_norms_folded_away_gives_the_same():
    tensors = state_dict(small_model("dncnn", {"channels": 1}, width=8, depth=4, norm=True))
    folded = {f"model.0.{leaf}": tensors[f"model.0.{leaf}"] for leaf in ("weight", "bias")}
    folded |= {f"model.6.{leaf}": tensors[f"model.8.{leaf}"] for leaf in ("weight", "bias")}
    for conv, norm, merged in (
        ("model.2", "model.3", "model.2"),
        ("model.5", "model.6", "model.4"),
    ):
        variance = tensors[f"{norm}.running_var"] = np.abs(tensors[f"{norm}.running_var"])
        gain = tensors[f"{norm}.weight"] / np.sqrt(variance + 1e-4)
        offset = tensors[f"{conv}.bias"] - tensors[f"{norm}.running_mean"]
        folded[f"{merged}.weight"] = tensors[f"{conv}.weight"] * gain[:, None, None, None]
        folded[f"{merged}.bias"] = offset * gain + tensors[f"{norm}.bias"]
    models = [jaxraw.load_torch("dncnn", each) for each in (tensors, folded)]
    results = plainly(lambda x: [model(x) for model in models], images(1, 5, 7, 1))
    np.testing.assert_allclose(*results, atol=1e-5)


def test_the_blind_estimate_finds_each_images_noise_under_a_gradient():
    deviations = np.array([0.01, 0.1]).reshape(2, 1, 1, 1)
    ramp = np.linspace(0, 1, 65)[:, None]
    noisy = ramp + deviations * np.random.default_rng(0).standard_normal((2, 63, 65, 4))
    np.testing.assert_allclose(jax.jit(blind_deviation)(noisy), deviations, rtol=0.05)
    assert not np.any(blind_deviation(np.ones((2, 1, 9, 4))))


@pytest.mark.parametrize(
    ("name", "options", "keyword", "power"),
    [("ffdnet", {"depth": 2}, "sigma", 1), ("cycleisp", {"blocks": 1}, "variance", 2)],
)
def test_a_missing_noise_level_is_estimated(name, options, keyword, power):
    model, x = small_model(name, **options), images(2, 5, 6, 4)
    cells = x[:, :4].reshape(2, 2, 2, 3, 2, 4)
    details = np.einsum("nhiwjc,ij->nhwc", cells, [[0.5, -0.5], [-0.5, 0.5]])
    level = (np.median(np.abs(details), (1, 2, 3)) / 0.6745) ** power
    blind, told, silent = plainly(
        lambda x: (model(x), model(x, **{keyword: level}), model(x, **{keyword: 0})), x
    )
    np.testing.assert_allclose(blind, told, atol=1e-6)
    assert np.abs(blind - silent).max() > 1e-4
    with pytest.raises(InputError, match=keyword):
        model(x, **{keyword: np.ones(3)})


@pytest.mark.slow
def test_networks_start_as_their_authors_do():
    def start(name, **options):
        return Network(name, options, PLANES).init(KEY)["params"]

    layer = start("dncnn", width=16, depth=3)["body_0"]
    kernel = np.reshape(layer["conv"]["kernel"], (-1, 16))
    np.testing.assert_allclose(kernel.T @ kernel, 0.04 * np.eye(16), atol=1e-6)
    assert not layer["conv"]["bias"].any()
    assert 0.1 <= layer["norm"]["scale"].min() < layer["norm"]["scale"].max() <= 1

    shift = start("ridnet", width=16, blocks=0)["sub_mean"]
    np.testing.assert_array_equal(shift["kernel"][0, 0], np.eye(4))

    shapes = images(1, 4, 4, 32), images(1, 4, 4, 4)
    kernel = aindnet.AINBlock(32).lazy_init(KEY, *shapes)["params"]["conv1"]["kernel"]
    assert np.abs(kernel).max() == pytest.approx(2 * np.sqrt(0.026 / (9 * 32)), rel=0.01)

    block = uformer.LeWinBlock(1, 4, 0, 1.0, True, 0.0).lazy_init(KEY, shapes[0])["params"]
    assert np.std(block["modulator"]) == pytest.approx(1, rel=0.1)
    assert np.std(block["attn"]["to_q"]["kernel"]) == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize(
    ("name", "scales", "outputs"),
    [
        ("aindnet", (2, 1), 0),
        ("mprnet", (2, 1), 2),
        ("hinet", (2, 1), 1),
        ("uformer", (4, 2, 1), 0),
    ],
)
def test_stages_are_marked_innermost_first_with_the_batchs_rows(name, scales, outputs):
    model, x = small_model(name), images(3, 15, 31, 4)
    with mode.using(plain=True):
        _, changes = jax.eval_shape(lambda: model.network.apply(model.variables, x, mutable=STAGES))
    marked = changes[STAGES]
    assert [u.shape[:3] for u, _ in marked["pairs"]] == [(3, 16 // s, 32 // s) for s in scales]
    assert all(u.shape == v.shape for u, v in marked["pairs"])
    assert [image.shape for image in marked.get("outputs", ())] == [x.shape] * outputs


def test_mprnets_pieces_return_to_their_own_image():
    model, x = small_model("mprnet", widths=(4,), last_width=4), images(2, 4, 6, 4)
    run = jax.jit(lambda x: model.network.apply(model.variables, x, mutable=STAGES))
    with mode.using(plain=True):
        together, swapped = run(x), run(x[::-1])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b[::-1], atol=1e-6), together, swapped)


def test_uformers_stochastic_depth_rises_to_the_bottleneck_and_falls():
    rates = uformer.Uformer().drop_rates()
    rising = [0.1 * index / 18 for index in range(19)]
    assert [len(stage) for stage in rates] == [1, 2, 8, 8, 2, 8, 8, 2, 1]
    np.testing.assert_allclose(np.concatenate(rates), [*rising, 0.1, 0.1, *rising[::-1]])


def test_uformer_drops_whole_branches_per_image_and_only_in_training():
    model = small_model("uformer", width=4, blocks=(1,), heads=(1,), drop=0.5)
    x = images(1, 4, 4, 4).repeat(64, 0)

    def run(train):
        return model.network.apply(model.variables, x, train, rngs={"dropout": KEY})

    def distinct(results):
        flat = np.reshape(results, (64, -1))
        return len(np.unique(np.abs(flat[:, None] - flat).max(-1) < 1e-5, axis=0))

    assert [distinct(each) for each in plainly(lambda: (run(False), run(True)))] == [1, 4]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dncnn", {"depth": 3}),
        pytest.param(
            "uformer", {"blocks": (2,), "heads": (1,), "drop": 0.5}, marks=pytest.mark.slow
        ),
    ],
)
def test_recomputing_keeps_the_gradient_of_blocks_with_statistics_or_draws(name, options):
    model, x = small_model(name, width=4, **options), images(4, 4, 4, 4)

    def gradient(remat):
        def loss(params):
            variables, rngs = model.variables | {"params": params}, {"dropout": KEY}
            with mode.using(remat=remat):
                y, changes = model.network.apply(
                    variables, x, True, mutable="batch_stats", rngs=rngs
                )
            return (y**2).mean(), changes

        return ravel_pytree(jax.grad(loss, has_aux=True)(model.variables["params"]))[0]

    np.testing.assert_allclose(*plainly(lambda: (gradient(True), gradient(False))), atol=1e-6)


def consistency_job(photo_folder, name, **options):
    changes = {"data.photos": photo_folder, "data.crop": 8, "optimiser.name": "adamw"}
    changes |= {"data.sensors": ("reno10x", "imx708", "pixel"), "remat": True}
    changes |= {"evaluation.crop": 12, "evaluation.scenes": 2}
    changes |= {f"model.{key}": value for key, value in (options | {"name": name}).items()}
    return MssiddJob(checked(changed(jaxraw.load_config("mssidd"), changes))).prepare()[1:]


@pytest.mark.slow
@pytest.mark.parametrize("name", U_SHAPED)
def test_sensor_consistency_takes_every_u_shaped_network(photo_folder, name):
    task, feed = consistency_job(photo_folder, name)
    with mode.using(plain=True):
        _, metrics = jax.eval_shape(
            task.step, jax.eval_shape(task.init, KEY), feed.batch(0, 1), KEY
        )
    assert {"intra", "inter", "adversarial"} <= metrics.keys()


@pytest.mark.slow
def test_a_step_with_consistency_moves_every_weight_of_both_stages(photo_folder):
    task, feed = consistency_job(photo_folder, "hinet", width=4)
    trainer = Trainer(task, 0, 1)
    state = trainer.init()
    before = trainer.copy_to_host(trainer.opened(state).params["model"])
    for step in range(2):  # the rate starts at 0
        state, metrics = trainer.step(state, feed.batch(step, 1), step)
    assert min(metrics[name] for name in ("intra", "inter", "adversarial")) > 0
    moved = flatten_dict(jax.tree.map(np.subtract, trainer.opened(state).params["model"], before))
    assert all(np.abs(value).max() > 0 for path, value in moved.items() if path[-1] == "kernel")
