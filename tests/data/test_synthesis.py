import dataclasses
import json
import pickle
import shutil

import numpy as np
import pytest
import skimage
from PIL import Image

from jaxraw import storage
from jaxraw.camera.isp import render_planes
from jaxraw.camera.presets import PRESETS
from jaxraw.data import mssidd
from jaxraw.data.mssidd import open_mssidd
from jaxraw.data.photos import find_photos
from jaxraw.data.synthesis import Recipe, synthesise
from jaxraw.errors import InputError
from tests.layouts import MSSIDD_TRAIN, MSSIDD_VAL

SMALL = Recipe(crops=2, validation_crops=1, size=32, validation_size=32)
# The ColorChecker's dark skin, light skin, blue sky, foliage, purplish blue, moderate red, purple.
CHECKER = [
    (115, 82, 68),
    (194, 150, 130),
    (98, 122, 157),
    (87, 108, 67),
    (80, 91, 166),
    (193, 90, 99),
    (94, 60, 108),
]


def flat_photos(folder, colours, names=None):
    folder.mkdir(exist_ok=True)
    for name, colour in zip(names or range(len(colours)), colours, strict=True):
        Image.new("RGB", (70, 50), colour).save(folder / f"{name}.png")
    return find_photos(folder)


@pytest.fixture
def greys(tmp_path):
    return flat_photos(tmp_path / "photos", [(level,) * 3 for level in (90, 120, 150)])


def rendered_colours(path):
    """(scenes, sensors, 3) sRGB of the training split's flat crops."""
    scenes = open_mssidd(path).train
    read = [scenes.read(index, range(6)) for index in range(len(scenes))]
    images = [render_planes(one["clean"] / 4096, one["awb"], one["ccm"]) for one in read]
    return np.array(images)[:, :, 8, 8]


def test_the_files_follow_the_published_layout(greys, tmp_path):
    synthesise(greys, tmp_path / "out", SMALL)
    for split, count in ((MSSIDD_TRAIN, 4), (MSSIDD_VAL, 1)):
        root = tmp_path / "out" / split
        metadata = pickle.loads((root / "meta_data.pkl").read_bytes())
        assert len(metadata) == count
        for name, entry in metadata.items():
            shapes = [entry[key].shape for key in ("awb", "ccm", "dgain")]
            assert shapes == [(6, 3, 3), (6, 3, 3), (6, 1)]
            np.testing.assert_allclose(entry["ccm"].sum(axis=1), 1, atol=1e-3)
            for sensor in range(6):
                path = root / f"sensor_0{sensor + 1}/gt_crops/{name}.raw"
                blue, green1, green2, red = np.fromfile(path, "<u2").reshape(4, 32, 32)[:, 0, 0]
                balanced = np.array([red, green1, blue]) @ entry["awb"][sensor]
                np.testing.assert_allclose(balanced, green2, rtol=0.02)


def test_the_protocols_renderer_keeps_grey_neutral(greys, tmp_path):
    synthesise(greys, tmp_path / "out", SMALL)
    assert np.ptp(rendered_colours(tmp_path / "out"), axis=-1).max() < 0.01


def test_the_protocols_renderer_keeps_the_checkers_hues(tmp_path):
    synthesise(flat_photos(tmp_path / "photos", CHECKER), tmp_path / "out", SMALL)
    names = sorted(pickle.loads((tmp_path / "out" / MSSIDD_TRAIN / "meta_data.pkl").read_bytes()))
    colours = np.array([CHECKER[int(name.split("_")[1])] for name in names]) / 255
    expected = skimage.color.rgb2hsv(colours)[:, None, 0]
    found = skimage.color.rgb2hsv(rendered_colours(tmp_path / "out"))[..., 0]
    assert 360 * np.abs((found - expected + 0.5) % 1 - 0.5).max() < 3


def test_the_noise_has_each_sensors_variance_at_the_iso_asked_for(greys, tmp_path):
    synthesise(greys, tmp_path / "out", dataclasses.replace(SMALL, iso_range=(800, 800)))
    data = open_mssidd(tmp_path / "out")
    scene = data.train.read(0, range(6))
    for name, noisy, clean in zip(data.sensors, scene["noisy"], scene["clean"], strict=True):
        k0, k1, b0, b1, b2 = PRESETS[name].curve
        variance = (k0 * 800 + k1) * clean / 4096 + b0 * 800**2 + b1 * 800 + b2
        assert np.mean((noisy / 4096 - clean / 4096) ** 2 / variance) == pytest.approx(1, abs=0.1)


def test_the_splits_share_no_scene(tmp_path):
    names = [f"{scene}_{view}" for scene in "abc" for view in ("left", "right")]
    sources = flat_photos(tmp_path / "photos", CHECKER[:6], names)
    synthesise(sources, tmp_path / "out", SMALL)
    train, validation = (
        {path.name.split("_")[1] for path in (tmp_path / "out" / split).rglob("*.raw")}
        for split in (MSSIDD_TRAIN, MSSIDD_VAL)
    )
    assert (len(train), len(validation), len(train | validation)) == (2, 1, 3)


def test_the_seed_decides_the_content_and_the_name_of_the_build(greys, tmp_path):
    prints = []
    for folder, seed in (("a", 0), ("b", 0), ("c", 1)):
        synthesise(greys, tmp_path / folder, dataclasses.replace(SMALL, seed=seed))
        prints.append(open_mssidd(tmp_path / folder).fingerprint)
    assert prints[0] == prints[1] != prints[2]
    names = {path.parent.name for path in storage.cache_folder().rglob("1.0.0")}
    assert [name.split("_")[0] for name in names] == ["synthesised"] * 2


def test_it_cannot_pass_for_mssidd_even_split_by_split(greys, tmp_path, monkeypatch):
    monkeypatch.setattr(mssidd, "_PUBLISHED", {"train": (4, 6, 32), "validation": (1, 6, 32)})
    synthesise(greys, tmp_path / "out", SMALL)
    for split in (MSSIDD_TRAIN, MSSIDD_VAL):
        shutil.copytree(tmp_path / "out" / split, tmp_path / "copy" / split)
    data = open_mssidd(tmp_path / "copy")
    assert data.synthesised
    assert "MSSIDD" not in data.name
    assert data.sensors == tuple(PRESETS)


def test_a_newer_mark_is_refused(greys, tmp_path):
    mark = synthesise(greys, tmp_path / "out", SMALL) | {"format": 2}
    (tmp_path / "out" / MSSIDD_TRAIN / "synthesised.json").write_text(json.dumps(mark))
    with pytest.raises(InputError, match="format version 2"):
        open_mssidd(tmp_path / "out")


def test_a_failure_leaves_no_output(greys, tmp_path):
    greys[-1].path.write_bytes(greys[-1].path.read_bytes()[:60])
    with pytest.raises(InputError, match=r"2\.png"):
        synthesise(greys, tmp_path / "out", SMALL)
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]
