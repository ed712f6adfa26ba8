import shutil
import struct
import subprocess

import numpy as np
import pytest
import rawpy
import tifffile

from jaxraw import read_raw
from jaxraw.inference.raw_files import Settings, restore_raw
from tests import raw_samples as made
from tests.raw_samples import blur, libraw_srgb, opcode_list, patch_means, scene_codes, shorts


def restored(source, folder, keep_mosaic=False, restore=blur, **options):
    output = folder / "restored.dng"
    restore_raw(read_raw(source, **options), output, restore, Settings(keep_mosaic=keep_mosaic))
    return output


def linear_pixels(path):
    with rawpy.imread(str(path)) as raw:
        return raw.raw_image[..., :3] / raw.white_level


@pytest.mark.parametrize("keep_mosaic", [False, True])
@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_libraw_develops_the_result_like_the_original(tmp_path, keep_mosaic, orientation):
    source = made.write_dng(
        tmp_path / "a.dng",
        scene_codes(cfa="gbrg") + 200,
        "gbrg",
        BlackLevel=shorts(200),
        Orientation=shorts(orientation),
    )
    result, original = libraw_srgb(restored(source, tmp_path, keep_mosaic)), libraw_srgb(source)
    np.testing.assert_allclose(result[5:-5, 5:-5], original[5:-5, 5:-5], atol=0.01)


@pytest.mark.parametrize(
    "name", ["canon_550d_magiclantern.dng", "canon_s40_iso50.crw", "nikon_d1_iso200.nef"]
)
def test_real_files_keep_their_colours_in_libraw(shared, tmp_path, name):
    source = shared / "data/raws" / name
    result = libraw_srgb(restored(source, tmp_path), gamma=(1, 1))
    # By default LibRaw overlooks that the Nikon clips below its largest code.
    original = libraw_srgb(source, gamma=(1, 1), user_sat=3827 if "nikon" in name else None)
    np.testing.assert_allclose(patch_means(result), patch_means(original), atol=0.004, rtol=0.02)


def darktable(source, folder):
    output = folder / f"{source.name}.tif"
    own = ["--configdir", folder, "--cachedir", folder, "--library", ":memory:", "--disable-opencl"]
    plain = ["plugins/darkroom/workflow=none", "write_sidecar_files=never"]
    command = ["darktable-cli", source, output, "--core", *own]
    subprocess.run(command + [w for one in plain for w in ("--conf", one)], check=True, timeout=300)
    pixels = tifffile.imread(output)
    return pixels / np.iinfo(pixels.dtype).max


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable-cli")
@pytest.mark.parametrize("keep_mosaic", [False, True])
@pytest.mark.parametrize(
    "name", ["gopro_hero7_iso267.dng", "canon_550d_magiclantern.dng", "canon_s40_iso50.crw"]
)
def test_real_files_keep_their_colours_in_darktable(shared, tmp_path, name, keep_mosaic):
    source = shared / "data/raws" / name
    original = darktable(source, tmp_path)
    result = darktable(restored(source, tmp_path, keep_mosaic), tmp_path)
    if original.shape != result.shape:  # darktable ignores a CRW's own crop
        original = original[read_raw(source).crop.slices]
    # The blur flattens the CRW's halftone print, and darktable has its own matrix for the camera.
    tolerance = 0.005 if source.suffix == ".dng" else 0.03
    np.testing.assert_allclose(patch_means(result), patch_means(original), atol=tolerance)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable-cli")
def test_darktable_opens_a_dump_that_names_no_camera(tmp_path):
    np.save(tmp_path / "a.npy", made.sample(np.full((96, 96, 3), [0.09, 0.18, 0.12]), "rggb"))
    output = restored(tmp_path / "a.npy", tmp_path, cfa="rggb")
    np.testing.assert_allclose(darktable(output, tmp_path), 0.4614, atol=0.005)  # 18% grey


def test_gain_maps_are_applied_once_after_restoring_and_nothing_is_cut_off(tmp_path):
    seen = []

    def restore(mosaic, *arguments, **keywords):
        seen.append(mosaic.max())
        return blur(mosaic, *arguments, **keywords)

    maps = opcode_list(made.gain_map((64, 96), [[1.5]]))
    source = made.write_dng(tmp_path / "a.dng", np.full((64, 96), 3200, "u2"), OpcodeList2=maps)
    output = restored(source, tmp_path, restore=restore)
    assert seen == [pytest.approx(0.8)]
    np.testing.assert_allclose(linear_pixels(output), 1.2, atol=1e-4)


def test_tags_that_still_hold_are_kept_and_the_rest_dropped(tmp_path):
    warp, vignette = (1, struct.pack(">I8d", 1, 1, 0, 0, 0, 0, 0, 0.5, 0.5)), (3, bytes(56))
    source = made.write_dng(
        tmp_path / "a.dng",
        scene_codes(),
        tiff={"byteorder": ">"},
        ColorMatrix2=made.fractions(np.eye(3), signed=True),
        CalibrationIlluminant2=shorts(17),
        ForwardMatrix1=made.fractions(np.eye(3) * 0.9, signed=True),
        BaselineExposure=made.fractions([-0.35], signed=True),
        DefaultCropOrigin=shorts(4, 2),
        DefaultCropSize=shorts(80, 60),
        LinearizationTable=shorts(*range(4001)),
        NoiseProfile=made.doubles(1e-3, 1e-6),
        OpcodeList1=opcode_list((4, bytes(8))),
        OpcodeList2=opcode_list(made.gain_map((64, 96), [[1.1]]), vignette),
        OpcodeList3=opcode_list(warp),
    )
    with tifffile.TiffFile(source) as old, tifffile.TiffFile(restored(source, tmp_path)) as new:
        preview, image = new.pages.first, new.pages.first.pages[0]
        before = {tag.name: tag.value for tag in old.pages.first.tags}
        after = {tag.name: tag.value for page in (preview, image) for tag in page.tags}
        assert (preview.is_reduced, preview.asarray().shape) == (True, (60, 80, 3))
        assert (image.photometric, image.shape) == (34892, (64, 96, 3))
    kept = ["ColorMatrix1", "ColorMatrix2", "CalibrationIlluminant2", "ForwardMatrix1", "Model"]
    for name in [
        *kept,
        "AsShotNeutral",
        "BaselineExposure",
        "DefaultCropOrigin",
        "DefaultCropSize",
    ]:
        assert after[name] == before[name]
    assert after["OpcodeList3"] == opcode_list(vignette, warp)[2]
    stale = {"LinearizationTable", "NoiseProfile", "OpcodeList1", "OpcodeList2", "CFAPattern"}
    assert not stale & after.keys()


def test_exif_and_the_makers_note_travel(shared, tmp_path):
    source = shared / "data/raws/nikon_d1_iso200.nef"
    output = restored(source, tmp_path)
    with tifffile.TiffFile(source) as old, tifffile.TiffFile(output) as new:
        before, after = (tiff.pages.first.tags["ExifTag"].value for tiff in (old, new))
        private = new.pages.first.tags["DNGPrivateData"].value
    for name in ("ExposureTime", "FNumber", "FocalLength", "DateTimeOriginal", "MeteringMode"):
        assert after[name] == before[name]
    assert after["ISOSpeedRatings"] == 200  # which this camera states only in its maker's note
    offset = int.from_bytes(private[16:20], "big")
    assert private[20:] == before["MakerNote"] == source.read_bytes()[offset:][: len(private) - 20]


@pytest.mark.parametrize(
    ("cfa", "single"), [("quad_grbg", "grbg"), ("nona_bggr", "bggr"), ("xtrans", "rggb")]
)
def test_keep_mosaic_remosaics(tmp_path, cfa, single):
    source = made.write_dng(tmp_path / "a.dng", scene_codes(cfa=cfa), cfa)
    result = read_raw(restored(source, tmp_path, keep_mosaic=True))
    assert result.cfa.name == single
    expected = made.sample(made.scene(), single)
    np.testing.assert_allclose(result.mosaic[9:-9, 9:-9], expected[9:-9, 9:-9], atol=0.004)


def test_a_dumps_given_colour_reaches_libraw(tmp_path):
    scene_codes().tofile(tmp_path / "a.raw")
    matrix = np.array([[1.6, -0.4, -0.2], [-0.2, 1.5, -0.3], [0.0, -0.5, 1.5]])
    described = {"size": (96, 64), "bits": 12, "cfa": "rggb", "black": 0, "white": 4000}
    output = restored(
        tmp_path / "a.raw", tmp_path, white_balance=(2, 1.6), matrix=matrix, **described
    )
    expected = ((made.scene() * [2, 1, 1.6]) @ matrix.T).clip(0, 1)
    result = libraw_srgb(output, gamma=(1, 1))
    np.testing.assert_allclose(result[5:-5, 5:-5], expected[5:-5, 5:-5], atol=0.003)
