import numpy as np
import pytest

from jaxraw.errors import InputError
from jaxraw.files import matlab
from tests.layouts import write_mat

both_versions = pytest.mark.parametrize("v73", [False, True])


@both_versions
@pytest.mark.parametrize(
    ("variable", "kind", "white"),
    [
        ("mat_crop", np.uint16, 16383),
        ("raw", np.uint16, 16383),
        ("rggb", np.int16, 16383),
        ("ps4k", np.uint16, 65535),
        ("ps", np.uint16, 65535),
    ],
)
def test_every_variable_in_either_version(tmp_path, variable, kind, white, v73):
    limits = np.iinfo(kind)
    planes = np.random.default_rng(0).integers(limits.min, limits.max, (5, 7, 4), kind)
    path = write_mat(tmp_path / "a.mat", variable, planes, v73=v73)
    red, green1, green2, blue = np.moveaxis(planes.astype(float), -1, 0)
    expected = np.clip(np.dstack([red, (green1 + green2) / 2, blue]) / white, 0, 1)
    rgb = matlab.read_rgb(path)
    assert rgb.dtype == np.float32
    np.testing.assert_allclose(rgb, expected, atol=1e-7)
    assert (matlab.read_size(path), matlab.count_pixels(path)) == ((5, 7), 35)


@both_versions
@pytest.mark.parametrize(
    ("variable", "planes", "message"),
    [
        ("other", np.zeros((5, 7, 4)), "none of the variables"),
        ("raw", np.zeros((5, 7, 3)), r"shape \(5, 7, 3\)"),
        ("raw", np.full((5, 7, 4), np.nan), "NaN"),
    ],
)
def test_wrong_contents_are_named(tmp_path, variable, planes, message, v73):
    with pytest.raises(InputError, match=rf"a\.mat.*{message}"):
        matlab.read_rgb(write_mat(tmp_path / "a.mat", variable, planes, v73=v73))


@both_versions
def test_truncated_files_are_named(tmp_path, v73):
    planes = np.random.default_rng(0).integers(0, 16383, (20, 20, 4), np.uint16)
    path = write_mat(tmp_path / "a.mat", "raw", planes, v73=v73)
    whole = path.read_bytes()
    for length in (0, 10, 100, 128, 140, 400, 600, len(whole) - 50):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.mat cannot be read"):
            matlab.read_rgb(path)
