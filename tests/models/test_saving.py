import argparse
import json

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

import jaxraw
from jaxraw import InputError
from jaxraw.models import registry
from tests.weights import small_model


def assert_same_weights(first, second):
    jax.tree.map(np.testing.assert_array_equal, first.variables, second.variables)


def as_torch(model):
    layout = registry.entry(model.network.name).torch
    return {
        layout.key(path, model.network.options): np.ascontiguousarray(
            value.transpose(3, 2, 0, 1) if path[-1] == "kernel" else value
        )
        for path, value in flatten_dict(model.variables["params"]).items()
    }


@pytest.fixture
def saved(tmp_path):
    jaxraw.save(small_model("esum", {"masks": True}), tmp_path / "model")
    return tmp_path / "model"


def test_a_saved_model_comes_back_whole_and_is_not_replaced_unasked(saved):
    loaded, original = jaxraw.load(saved), small_model("esum", {"masks": True})
    assert_same_weights(loaded, original)
    assert loaded.contract == original.contract
    assert loaded.network.module == original.network.module
    lite = small_model("esum_lite").network
    assert type(lite)("esum_lite", {}, lite.contract).every_option["widths"] == (48, 80)
    with pytest.raises(InputError, match="already exists"):
        jaxraw.save(loaded, saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format version 2"),
        ({"name": "os.system"}, "unknown network 'os.system'"),
        ({"options": {"widht": 3}}, "did you mean 'width'"),
        ({"options": {"width": 8, "groups": 1, "blocks": 2}}, "of shape"),
        ({"expects": 3}, "damaged"),
    ],
)
def test_a_wrong_description_is_named(saved, change, message):
    description = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(description | change))
    with pytest.raises(InputError, match=message):
        jaxraw.load(saved)


def test_truncated_weights_and_wrong_inputs_are_named(saved):
    with pytest.raises(InputError, match=r"takes \(N, H, W, 4\)"):
        jaxraw.load(saved)(np.zeros((4, 8, 8)))
    weights = saved / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match="safetensors is damaged"):
        jaxraw.load(saved)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nafnet", {"width": 8, "encoders": (2, 0, 1), "middle": 3, "decoders": (1, 2, 1)}),
        ("restormer", {"width": 12, "expansion": 2.66, "refinement": 2, "norm_bias": True}),
        ("esum", {"groups": 3, "blocks": 2, "guided": False}),
    ],
)
def test_sizes_are_read_from_a_checkpoints_shapes(name, options):
    model = small_model(name, **options)
    wrapped = {"params": {f"module.{key}": value for key, value in as_torch(model).items()}}
    assert_same_weights(jaxraw.load_torch(name, wrapped), model)


def test_a_safetensors_checkpoint_loads_and_a_wrong_one_is_named(tmp_path):
    model = small_model("nafnet")
    tensors = as_torch(model)
    safetensors.numpy.save_file(tensors, tmp_path / "w.safetensors")
    assert_same_weights(jaxraw.load_torch("nafnet", tmp_path / "w.safetensors"), model)
    with pytest.raises(InputError, match="is no Restormer"):
        jaxraw.load_torch("restormer", tensors)
    del tensors["ending.bias"]
    with pytest.raises(InputError, match=r"lacks the tensor ending\.bias"):
        jaxraw.load_torch("nafnet", tensors)


@pytest.mark.slow
def test_a_pytorch_file_loads_but_may_hold_no_objects(tmp_path):
    torch = pytest.importorskip("torch")
    model = small_model("nafnet")
    state = {key: torch.from_numpy(value) for key, value in as_torch(model).items()}
    torch.save({"params": state}, tmp_path / "good.pth")
    torch.save({"params": state, "options": argparse.Namespace()}, tmp_path / "bad.pth")
    assert_same_weights(jaxraw.load_torch("nafnet", tmp_path / "good.pth"), model)
    with pytest.raises(InputError, match="more than tensors"):
        jaxraw.load_torch("nafnet", tmp_path / "bad.pth")
