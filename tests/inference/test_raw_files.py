import numpy as np
import pytest
from PIL import ExifTags, Image

from jaxraw import InputError, read_raw
from jaxraw.files.pictures import read_picture
from jaxraw.inference.comparison import Crop
from jaxraw.inference.raw_files import Settings, restore_raw
from tests import raw_samples as made
from tests.raw_samples import blur, scene_codes, shorts, write_dng


def picture(source, suffix=".png", **settings):
    output = source.with_suffix(suffix)
    restore_raw(read_raw(source), output, blur, Settings(overwrite=True, **settings))
    pixels = read_picture(output)
    return pixels / np.iinfo(pixels.dtype).max


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_match_libraws_in_every_orientation(tmp_path, orientation):
    source = write_dng(tmp_path / "a.dng", scene_codes(), Orientation=shorts(orientation))
    suffix = [".png", ".tif", ".JPG"][orientation % 3]
    difference = picture(source, suffix) - made.libraw_srgb(source)
    assert np.abs(difference[5:-5, 5:-5]).mean() < 0.006


@pytest.mark.parametrize(
    ("code", "exposure", "expected"),
    [(0, 0, 0), (8, 0, 0.02584), (720, 0, 0.46136), (360, 1, 0.46136), (4000, 0, 1)],
)
def test_tiny_grey_images_follow_the_srgb_curve(tmp_path, code, exposure, expected):
    neutral = made.fractions([1, 1, 1])
    source = write_dng(tmp_path / "a.dng", np.full((16, 16), code, "u2"), AsShotNeutral=neutral)
    np.testing.assert_allclose(picture(source, ".tif", exposure=exposure), expected, atol=1e-4)


@pytest.mark.parametrize("neutral", [(0.5, 1, 0.625), (1.2, 1, 0.4)])
def test_clipped_highlights_stay_white(tmp_path, neutral):
    maps = made.opcode_list(made.gain_map((32, 32), [[1, 2], [1.5, 1]], pitch=2))
    tags = {"AsShotNeutral": made.fractions(neutral), "OpcodeList2": maps}
    assert (
        picture(write_dng(tmp_path / "a.dng", np.full((32, 32), 4095, "u2"), **tags)) == 1
    ).all()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_pictures_carry_exif_but_no_second_rotation(tmp_path, suffix):
    tags = {"Orientation": shorts(6), "ISOSpeedRatings": shorts(800)}
    picture(write_dng(tmp_path / "a.dng", scene_codes(), **tags), suffix)
    with Image.open(tmp_path / f"a{suffix}") as image:
        exif = image.getexif()
        assert (exif[ExifTags.Base.Model], exif.get(ExifTags.Base.Orientation, 1)) == ("One", 1)
        assert exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ISOSpeedRatings] == 800


def test_oblong_pixels_are_made_square(tmp_path):
    source = write_dng(tmp_path / "a.dng", scene_codes(), DefaultScale=made.fractions([1, 2]))
    assert picture(source).shape == made.libraw_srgb(source).shape == (128, 96, 3)


def test_hot_pixels_are_repaired_unless_they_are_to_be_kept(tmp_path):
    codes = scene_codes()
    clean = picture(write_dng(tmp_path / "a.dng", codes))
    codes[30, 40] = 4000
    source = write_dng(tmp_path / "b.dng", codes)
    np.testing.assert_allclose(picture(source), clean, atol=0.01)
    assert np.abs(picture(source, keep_hot_pixels=True) - clean).max() > 0.1


def test_mapped_pixels_reach_the_restorer(tmp_path):
    codes = scene_codes()
    clean = picture(write_dng(tmp_path / "a.dng", codes))
    codes[30:33, 40:43] = 0
    source = write_dng(tmp_path / "b.dng", codes, OpcodeList1=made.opcode_list((4, bytes(8))))
    np.testing.assert_allclose(picture(source), clean, atol=0.02)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_crop_shows_that_part_of_the_whole_picture_after_its_noisy_self(tmp_path, orientation):
    noisy = made.with_noise(made.sample(made.scene(330, 400), "quad_rggb"), 2e-3, 1e-5)
    source = write_dng(
        tmp_path / "a.dng",
        np.rint(noisy * 4000).astype(np.uint16),
        "quad_rggb",
        Orientation=shorts(orientation),
        DefaultCropOrigin=shorts(7, 3),
        DefaultCropSize=shorts(380, 320),
        OpcodeList2=made.opcode_list(made.gain_map((330, 400), [[1, 1.3], [1.2, 1]])),
    )
    expected = picture(source)[211:251, 233:283]
    both = picture(source, crop=Crop(50, 40, (233, 211)))
    np.testing.assert_allclose(both[:, -50:], expected, atol=1.1 / 255)
    before = both[:, :50]
    np.testing.assert_allclose(before.mean((0, 1)), expected.mean((0, 1)), atol=0.02)
    assert np.diff(before, axis=0).std() > 3 * np.diff(expected, axis=0).std()


def test_a_failure_leaves_the_old_result_and_no_litter(tmp_path):
    raw, output = read_raw(write_dng(tmp_path / "a.dng", scene_codes())), tmp_path / "out.png"
    output.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        restore_raw(raw, output, blur, Settings())
    with pytest.raises(InputError, match="96x64"):
        restore_raw(raw, output, blur, Settings(overwrite=True, crop=Crop(9, 9, (96, 0))))
    assert output.read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.dng", "out.png"]
