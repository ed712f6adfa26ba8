import subprocess
import sys

import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image

from jaxraw import InputError, read_raw
from tests.raw_samples import (
    XYZ_TO_CAMERA,
    doubles,
    sample,
    scene,
    scene_codes,
    with_noise,
    write_dng,
)

CAMERA_FILES = ["canon_550d_magiclantern.dng", "canon_s40_iso50.crw", "nikon_d1_iso200.nef"]


@pytest.mark.parametrize("name", CAMERA_FILES)
def test_real_files_agree_with_libraw(shared, name):
    path = shared / "data/raws" / name
    raw = read_raw(path)
    with rawpy.imread(str(path)) as other:
        black = other.black_level_per_channel[0]
        white = min(other.camera_white_level_per_channel or [other.white_level])
        expected = (other.raw_image_visible.astype(float) - black) / (white - black)
        np.testing.assert_allclose(raw.mosaic, expected.clip(max=1), atol=1e-6)
        colours = np.array([0, 1, 2, 1])[other.raw_colors_visible]
        np.testing.assert_array_equal(raw.cfa.colours(*colours.shape), colours)
        gains = np.array(other.camera_whitebalance[:3])
        np.testing.assert_allclose(raw.white_balance, gains / gains[1], rtol=1e-5)
    assert raw.metadata.camera.lower().startswith(name[:5])


def test_a_real_dng_gives_libraws_matrix_and_its_own_noise(shared):
    path = shared / "data/raws/gopro_hero7_iso267.dng"
    raw = read_raw(path)
    with rawpy.imread(str(path)) as other:
        np.testing.assert_allclose(raw.matrix, other.color_matrix[:, :3], atol=2e-3)
    assert raw.noise == pytest.approx((4.171e-4, 1.303e-7), rel=1e-3)
    assert (raw.orientation, raw.shading.count) == (2, 4)


def test_a_jpeg_xl_dng_is_read_and_its_planes_interleaved(shared):
    raw = read_raw(shared / "data/raws/sony_a7c_jpegxl.dng")
    assert (raw.crop, raw.orientation, raw.noise[0].shape) == ((12, 12, 6000, 4000), 8, (3,))
    red, green, other_green = (raw.mosaic[y::2, x::2].mean() for y, x in ((0, 0), (0, 1), (1, 0)))
    assert green == pytest.approx(other_green, rel=0.01)
    assert green > 2 * red


def test_a_demosaiced_file_is_refused(shared):
    with pytest.raises(InputError, match="already demosaiced"):
        read_raw(shared / "data/raws/lg_g4_linearraw.dng")


@pytest.mark.parametrize("name", [*CAMERA_FILES, "sony_a7c_jpegxl.dng"])
@pytest.mark.parametrize("share", [0.0001, 0.01, 0.5, 0.88])
def test_truncated_real_files_are_refused_in_one_line(shared, tmp_path, capfd, name, share):
    content = (shared / "data/raws" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(InputError, match="truncated"):
        read_raw(tmp_path / name)
    assert capfd.readouterr() == ("", "")


def test_a_name_in_any_script_and_with_any_suffix_is_read(shared, tmp_path):
    (tmp_path / "été 写真").write_bytes((shared / "data/raws/nikon_d1_iso200.nef").read_bytes())
    assert read_raw(tmp_path / "été 写真").mosaic.shape == (1324, 2012)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("a note\n" * 99), "not a raw file"),
        (lambda path: Image.new("RGB", (64, 64)).save(path, "JPEG"), "ordinary picture"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: None, "No such file"),
    ],
)
def test_what_is_not_raw_is_refused_by_name(tmp_path, make, cause):
    make(tmp_path / "photo.nef")
    with pytest.raises(InputError, match=f"photo.nef.*{cause}"):
        read_raw(tmp_path / "photo.nef")


@pytest.mark.parametrize("seed", range(4))
def test_damaged_headers_are_read_or_refused_but_never_crash(tmp_path, seed):
    rng = np.random.default_rng(seed)
    whole = np.fromfile(write_dng(tmp_path / "a.dng", scene_codes(32, 32)), np.uint8)
    for _ in range(60):
        damaged = whole.copy()
        damaged[rng.integers(4, 500, 3)] = rng.integers(0, 20, 3)
        damaged.tofile(tmp_path / "a.dng")
        try:
            assert np.isfinite(read_raw(tmp_path / "a.dng", noise=(0, 0)).mosaic).all()
        except InputError as error:
            assert "a.dng" in str(error)


SAVERS = {"a.npy": np.save, "a.tif": lambda path, x: tifffile.imwrite(path, x, compression="zlib")}


@pytest.mark.parametrize("name", SAVERS)
def test_saved_mosaics(tmp_path, name):
    floats = with_noise(sample(scene(), "rggb") * 1.8, 5e-2, 2e-3)
    SAVERS[name](tmp_path / name, floats.astype(">f8")[..., None])
    np.testing.assert_array_equal(read_raw(tmp_path / name, cfa="rggb").mosaic, floats)
    SAVERS[name](tmp_path / name, scene_codes())
    raw = read_raw(tmp_path / name, cfa="RGGB", bits=12, black=500)
    np.testing.assert_allclose(raw.mosaic, (scene_codes() - 500.0) / 3595, atol=1e-6)
    assert (raw.sources["white_balance"], raw.sources["matrix"]) == (
        "estimated from the image",
        "not known, so sRGB's",
    )
    np.testing.assert_allclose(raw.matrix, np.eye(3), atol=1e-9)


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (np.full((32, 32), np.nan), {}, "NaN"),
        (np.full((32, 32), 900.0), {}, "--bits or --white"),
        (np.full((32, 32), 900, np.uint16), {"black": 0}, "--bits or --white"),
        (np.full((32, 32), 900, np.uint16), {"bits": 10}, "needs --black"),
        (np.zeros((32, 32)), {"cfa": None}, "needs --cfa"),
        (np.zeros((32, 32)), {"size": (32, 48)}, "32x32"),
        (np.zeros((32, 32, 3), np.uint8), {}, "already demosaiced"),
        (np.zeros((5, 32, 32)), {}, "shape"),
        (np.zeros((8, 32)), {}, "smallest size"),
    ],
)
def test_ambiguous_or_bad_mosaics_are_refused(tmp_path, name, array, options, cause):
    SAVERS[name](tmp_path / name, array)
    with pytest.raises(InputError, match=cause):
        read_raw(tmp_path / name, **{"cfa": "rggb"} | options)


def test_a_pickle_in_an_array_is_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    np.save(tmp_path / "a.npy", np.array([Marker()]))
    with pytest.raises(InputError, match="array of numbers"):
        read_raw(tmp_path / "a.npy", cfa="rggb")
    assert not (tmp_path / "ran").exists()


def test_noise_is_the_given_then_the_files_then_an_estimate(tmp_path):
    codes = np.rint(with_noise(np.full((96, 96), 0.25), 0, 1e-4) * 4000).astype(np.uint16)
    path = write_dng(tmp_path / "a.dng", codes, NoiseProfile=doubles(2e-3, 3e-6))
    assert read_raw(path, noise=(0.01, 0)).noise == (0.01, 0)
    assert read_raw(path).noise == (2e-3, 3e-6)
    unknown = write_dng(tmp_path / "b.dng", codes, NoiseProfile=doubles(0, 0))
    for raw in (read_raw(path, noise="estimate"), read_raw(unknown)):
        assert raw.sources["noise"] == "estimated from the image"
        assert np.sqrt(raw.noise[0] * 0.25 + raw.noise[1]) == pytest.approx(0.01, rel=0.1)


def test_a_matrix_is_taken_in_either_direction(tmp_path):
    path = write_dng(tmp_path / "a.dng", scene_codes())
    with rawpy.imread(str(path)) as other:
        expected = other.color_matrix[:, :3]
    for matrix in (XYZ_TO_CAMERA, expected):
        raw = read_raw(path, matrix=matrix, white_balance=(1.5, 2.5))
        np.testing.assert_allclose(raw.matrix, expected, atol=1e-3)
        np.testing.assert_array_equal(raw.white_balance, (1.5, 1, 2.5))


@pytest.mark.parametrize(
    "options",
    [
        {"noise": (-1e-3, 0)},
        {"noise": (np.nan, 0)},
        {"noise": (30, 200)},
        {"white_balance": (2, 0, 1)},
        {"white_balance": (2,)},
        {"matrix": np.ones(9)},
        {"matrix": np.ones(8)},
        {"black": (1, 2)},
    ],
)
def test_impossible_figures_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        read_raw(write_dng(tmp_path / "a.dng", scene_codes()), **options)


def test_dead_pixel_maps_in_each_form(tmp_path):
    path, dead = write_dng(tmp_path / "a.dng", scene_codes()), np.zeros((64, 96), bool)
    dead[3, 90] = dead[60, 7] = True
    np.save(tmp_path / "map.npy", dead)
    Image.fromarray(dead).save(tmp_path / "map.png")
    (tmp_path / "map.txt").write_bytes(b"\xef\xbb\xbf# column row time\r\n90 3 0\r\n\r\n7,60\r\n")
    for name in ("map.npy", "map.png", "map.txt"):
        np.testing.assert_array_equal(read_raw(path, dead_pixels=tmp_path / name).dead, dead)
    np.save(tmp_path / "turned.npy", dead.T)
    np.save(tmp_path / "inverted.npy", ~dead)
    (tmp_path / "outside.txt").write_text("3 90")
    for name, cause in {
        "turned.npy": "shape",
        "inverted.npy": "most",
        "outside.txt": "line 1",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_raw(path, dead_pixels=tmp_path / name)


def test_reading_does_not_load_jax(tmp_path):
    path = write_dng(tmp_path / "a.dng", scene_codes())
    script = "import sys, jaxraw.cli as c; sys.exit(c.main(sys.argv[1:]) or 'jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, "info", path]).returncode == 0
