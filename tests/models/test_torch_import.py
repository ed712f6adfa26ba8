import argparse
import collections
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import jaxraw
from jaxraw import InputError
from jaxraw.models import checkpoints
from jaxraw.models.contract import Contract
from jaxraw.models.widening import widened
from tests import parity
from tests.checkpoints import as_torch
from tests.weights import small_model

DENOISERS = "dncnn ffdnet ridnet mirnet mprnet hinet uformer nafnet restormer"


def assert_same_weights(first, second):
    jax.tree.map(np.testing.assert_array_equal, first.variables, second.variables)


@pytest.fixture(scope="module")
def model():
    return small_model("dncnn", width=4, depth=3)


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
    assert_same_weights(jaxraw.load_torch(name, as_torch(model)), model)


@pytest.mark.slow
@pytest.mark.parametrize("name", DENOISERS.split())
def test_every_colour_denoiser_is_imported_as_srgb_and_can_be_widened(name):
    model = small_model(name, {"input": "image", "channels": 3})
    imported = jaxraw.load_torch(name, as_torch(model))
    assert_same_weights(imported, model)
    white, told = 255 if name == "ridnet" else 1, name == "ffdnet"
    assert imported.contract == Contract("image", 3, (0, white), "srgb", noise_input=told)
    wide = widened(imported)
    assert jax.tree.map(np.shape, wide.variables) == jax.tree.map(np.shape, wide.network.shapes)


@pytest.mark.parametrize(
    "wrapper", ["params", "params_ema", "state_dict", "net_state_dict", "stateDictEG", "net"]
)
def test_wrappers_prefixes_and_training_state_make_no_difference(model, wrapper):
    state = {f"module.{key}": value for key, value in as_torch(model).items()}
    state["module.model.3.num_batches_tracked"] = np.int64(3)
    checkpoint = {"epoch": np.int64(2), "optimizer": {"state": {0: {}}}, wrapper: state}
    assert_same_weights(jaxraw.load_torch("DnCNN", checkpoint), model)


def test_one_of_several_parts_can_be_chosen(model):
    state = as_torch(model)
    other = {key: value + 1 for key, value in state.items()}
    assert_same_weights(jaxraw.load_torch("dncnn", {"params_ema": other, "params": state}), model)
    both = {"teacher": other, "student": state}
    assert_same_weights(jaxraw.load_torch("dncnn", both, key="student"), model)
    with pytest.raises(InputError, match="--key: teacher, student"):
        jaxraw.load_torch("dncnn", both)
    with pytest.raises(InputError, match="did you mean 'student'"):
        jaxraw.load_torch("dncnn", both, key="studnet")


@pytest.mark.parametrize("dtype", [np.float32, np.float16, jnp.bfloat16])
def test_safetensors_of_any_precision_are_known_by_their_contents(model, tmp_path, dtype):
    state = {key: value.astype(dtype) for key, value in as_torch(model).items()}
    safetensors.numpy.save_file(state, tmp_path / "weights.bin")
    loaded = jaxraw.load_torch("dncnn", tmp_path / "weights.bin")
    for key, value in as_torch(loaded).items():
        np.testing.assert_array_equal(value, state[key].astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("restormer", {}, r"is no Restormer: it lacks the tensor .*; did you mean 'dncnn'"),
        ("ffdnet", {}, "is no FFDNet: .*; did you mean 'dncnn'"),
        ("dncnn", {"model.2.bias": None}, r"lacks the tensor model\.2\.bias$"),
        ("dncnn", {"model.2.bias": np.ones(5)}, r"model\.2\.bias of shape \(5,\), not \(4,\)"),
        ("dncnn", {"model.0.weight": np.ones(4)}, "shapes describe none"),
        ("dncnn", {"spare": np.ones(4)}, "no place, such as spare"),
        ("dncnn", {"model.0.bias": np.full(4, np.nan)}, r"NaN .* params\.first\.bias"),
        ("aindnet", {}, "no released PyTorch form"),
        ("jdndm", {}, "Keras file"),
    ],
)
def test_what_does_not_fit_is_named(model, name, changes, message):
    with pytest.raises(InputError, match=message):
        jaxraw.load_torch(name, as_torch(model) | changes)


def test_a_shared_tensor_may_have_any_of_its_names_but_only_one_value():
    model = small_model("cycleisp", width=16, groups=1, blocks=2)
    state, first, second = as_torch(model), *(f"body.0.body.{i}.body.1.weight" for i in (0, 1))
    imported = jaxraw.load_torch("cycleisp", state | {second: state[first]})
    assert_same_weights(imported, model)
    assert imported.contract == Contract(planes="rggb", noise_input=True)
    assert_same_weights(
        jaxraw.load_torch("cycleisp", state | {second: state[first], first: None}), model
    )
    with pytest.raises(InputError, match=f"{second} unlike {first}"):
        jaxraw.load_torch("cycleisp", state | {second: state[first] + 1})


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"space": "linear"}, "unknown space"),
        ({"range": (1, 1)}, "greater white"),
        ({"range": 255}, "greater white"),
        ({"planes": "rgbg"}, "unknown plane order"),
        ({"patterns": "quad"}, "patterns does not apply"),
        ({"spcae": "raw"}, "did you mean 'space'"),
    ],
)
def test_a_wrong_statement_is_refused(model, stated, message):
    with pytest.raises(InputError, match=message):
        jaxraw.load_torch("dncnn", as_torch(model), **stated)


@pytest.mark.slow
@pytest.mark.parametrize("zipped", [True, False])
def test_a_pytorch_training_file_loads_but_may_hold_no_objects(model, tmp_path, zipped):
    torch = pytest.importorskip("torch")
    state = {key: torch.from_numpy(value).double() for key, value in as_torch(model).items()}
    weight = torch.nn.Parameter(torch.ones(2))
    optimiser = torch.optim.Adam([weight])
    weight.sum().backward()
    optimiser.step()
    checkpoint = {
        "state_dict": collections.OrderedDict(state),
        "optimizer": optimiser.state_dict(),
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimiser, [3]).state_dict(),
        "best": np.float64(40.1),
        "history": collections.defaultdict(list, psnr=[np.float32(3), np.ones(2)]),
    }
    torch.save(checkpoint, tmp_path / "good.pth", _use_new_zipfile_serialization=zipped)
    assert_same_weights(jaxraw.load_torch("dncnn", tmp_path / "good.pth"), model)

    torch.save({key: value.bfloat16() for key, value in state.items()}, tmp_path / "half.pth")
    rounded = as_torch(jaxraw.load_torch("dncnn", tmp_path / "half.pth"))
    np.testing.assert_allclose(rounded["model.0.weight"], state["model.0.weight"], rtol=2**-8)

    checkpoint["options"] = argparse.Namespace()
    torch.save(checkpoint, tmp_path / "bad.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match=r"more than tensors and plain data \(argparse.Namespace"):
        jaxraw.load_torch("dncnn", tmp_path / "bad.pth")
    (tmp_path / "cut.pth").write_bytes((tmp_path / "good.pth").read_bytes()[:-300])
    with pytest.raises(InputError, match="is damaged"):
        jaxraw.load_torch("dncnn", tmp_path / "cut.pth")


@pytest.mark.slow
@pytest.mark.parametrize("element", ["float64", "float32", "float16", "bfloat16", "int64", "bool"])
def test_views_in_a_legacy_file_are_what_pytorch_saved(tmp_path, element):
    torch = pytest.importorskip("torch")
    whole = (9 * torch.rand(4, 6, generator=torch.manual_seed(0))).to(getattr(torch, element))
    views = {"whole": whole, "turned": whole.T, "part": whole[1:, 2::2], "none": whole[:0]}
    views |= {"one": whole[2, 3], "parameter": torch.nn.Parameter(whole, requires_grad=False)}
    torch.save(views, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    read = checkpoints.read_checkpoint(tmp_path / "old.pth")
    for name, view in views.items():
        np.testing.assert_array_equal(read[name].astype(float), view.double().numpy(), strict=True)


def write_legacy(path, count=6, view=(1, (2, 2), (1, 2)), keys=("a",), maker="_rebuild_tensor"):
    """Six floats in one storage, as PyTorch 0.3 laid them out."""

    def items(*values):
        return b"".join(pickle.dumps(value, 2)[2:-1] for value in values)

    storage = b"(%bctorch.cuda\nFloatStorage\n%btQ" % (
        items("storage"),
        items("a", "", count, None),
    )
    tensor = b"ctorch._utils\n%b\n(%b%btR." % (maker.encode(), storage, items(*view))
    head = b"".join(pickle.dumps(each, 2) for each in (119547037146038801333356, 1001, {}))
    data = np.int64(6).tobytes() + np.arange(6, dtype="<f4").tobytes()
    path.write_bytes(head + tensor + pickle.dumps(keys, 2) + data)
    return path


def test_a_legacy_file_is_read_without_pytorch(tmp_path):
    assert checkpoints.read_checkpoint(write_legacy(tmp_path / "a")).tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"count": 1 << 40}, "is damaged"),
        ({"count": 5}, "is damaged"),
        ({"view": (3, (2, 2), (1, 2))}, "is damaged"),
        ({"view": (0, (2,), (-1,))}, "is damaged"),
        ({"view": (0, (1 << 40,), (0,))}, "is damaged"),
        ({"keys": ()}, "is damaged"),
        ({"maker": "other"}, r"more than tensors and plain data \(torch._utils.other\)"),
    ],
)
def test_a_legacy_file_gets_no_further_than_its_own_data(tmp_path, fault, message):
    with pytest.raises(InputError, match=message):
        checkpoints.read_checkpoint(write_legacy(tmp_path / "a", **fault))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bjdd_discriminator", "sagan_discriminator"])
def test_a_discriminator_comes_from_its_generators_checkpoint(shared, name):
    described, weights, arrays = parity.vector(shared, name)
    model = jaxraw.load_torch(name, {"stateDictEG": {"other": np.ones(3)}, "stateDictED": weights})
    np.testing.assert_allclose(model(arrays["input"]), arrays["output"], atol=described["atol"])
