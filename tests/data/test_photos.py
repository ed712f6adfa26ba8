import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from jaxraw.data import photos, pool
from jaxraw.data.batches import Feed
from jaxraw.errors import InputError

RNG = np.random.default_rng(0)
RGB = RNG.integers(256, size=(6, 9, 3), dtype=np.uint8)
DEEP = RNG.integers(65536, size=(6, 9, 3), dtype=np.uint16)


def distinct(folder, *names):
    for index, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RGB + index).save(folder / name)


def test_ordinary_files_give_the_same_pixels_and_strays_are_skipped(tmp_path):
    (tmp_path / "sub").mkdir()
    Image.fromarray(RGB).save(tmp_path / "sub" / "a.PNG")
    Image.fromarray(RGB).save(tmp_path / "b.webp", lossless=True)
    Image.fromarray(RGB).save(tmp_path / "c.Tif")
    Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(tmp_path / "alpha.png")
    Image.fromarray(RGB[..., 0]).save(tmp_path / "grey.png")
    Image.new("RGB", (9, 6), (128, 128, 128)).save(tmp_path / "flat.JPEG")
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(DEEP))
    tifffile.imwrite(tmp_path / "deep.tiff", DEEP, photometric="rgb")
    for stray in ("notes.txt", "._a.png", "broken.jpg"):
        (tmp_path / stray).write_text("no picture")
    wide = RGB.astype(np.uint16) * 257
    expected = dict.fromkeys(("sub/a.PNG", "b.webp", "c.Tif", "alpha.png"), wide) | {
        "grey.png": wide[..., [0, 0, 0]],
        "flat.JPEG": np.full_like(wide, 128 * 257),
        "deep.png": DEEP,
        "deep.tiff": DEEP,
    }
    np.testing.assert_equal({p.name: p.read() for p in photos.find_photos(tmp_path)}, expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_pillows(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(tmp_path / f"a.{suffix}") as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(photos.find_photos(tmp_path)[0].read() // 257, expected)


def test_views_of_one_scene_are_never_split(tmp_path):
    together = [
        ("bike_left.png", "bike_right.png"),
        (
            "0001_007_S6_00100_00060_3200_L/GT_SRGB_010.PNG",
            "0152_007_GP_01600_01600_5500_H/GT_SRGB_011.PNG",
        ),
        ("left/7.png", "right/7.png"),
    ]
    distinct(tmp_path, *sum(together, ()), "other.png", "more.png")
    found = photos.find_photos(tmp_path)
    assert len({photo.scene for photo in found}) == 5
    parts = [{photo.name for photo in part} for part in photos.split_by_scene(found, 0.2, 0.4)]
    assert all(any(set(pair) <= part for part in parts) for pair in together)
    assert sum(map(len, parts)) == 8


def test_missing_empty_and_single_scene_folders_are_named(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        photos.find_photos(tmp_path / "none")
    with pytest.raises(InputError, match="holds no pictures"):
        photos.find_photos(tmp_path)
    distinct(tmp_path, "a_left.png", "a_right.png")
    with pytest.raises(InputError, match="found 1 scene"):
        photos.split_by_scene(photos.find_photos(tmp_path), 0.25)


def test_a_picture_smaller_than_the_crop_is_mirrored():
    crop = photos.random_crop(RGB, 20, np.random.default_rng(0))
    assert crop.shape == (20, 20, 3)
    np.testing.assert_array_equal(crop[6:12, :9], RGB[::-1])


def test_more_pictures_than_fit_in_memory_are_all_used_and_seldom_decoded(tmp_path, monkeypatch):
    distinct(tmp_path, *(f"{index}.png" for index in range(21)))
    monkeypatch.setattr(pool, "CACHE_PIXELS", 8 * RGB[..., 0].size)
    decoded = []
    pictures = pool.Pool(photos.find_photos(tmp_path), lambda p: decoded.append(p) or p.read())
    source = pictures.source(
        lambda index, _: [{"pixels": pictures[index], "index": np.int32(index)}]
    )
    feed = Feed(source, scenes=21, variants=1, accumulation=1, seed=0)
    drawn = np.ravel([feed.batch(step)["index"] for step in range(source.repeats)])
    assert np.bincount(drawn).tolist() == [source.repeats] * 21
    assert len(decoded) == 21
    assert pictures._cached.cache_info().currsize == 8
