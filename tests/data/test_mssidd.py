import concurrent.futures
import os
import pickle
import shutil

import numpy as np
import pytest

from jaxraw import storage
from jaxraw.data import mssidd
from jaxraw.data.mssidd import open_mssidd
from jaxraw.errors import InputError
from tests.layouts import MSSIDD_TRAIN, MSSIDD_VAL, pack_mssidd, write_mssidd

CROP = f"{MSSIDD_TRAIN}/sensor_03/gt_crops/0000_SRGB_010_s000.raw"


@pytest.fixture
def tree(tmp_path):
    return write_mssidd(tmp_path / "tree")


@pytest.mark.parametrize("packed", [False, True])
def test_scenes_match_the_files(tree, tmp_path, packed):
    data = open_mssidd(pack_mssidd(tree, tmp_path / "download") if packed else tree)
    assert data.sensors == tuple(f"sensor_0{n}" for n in range(1, 7))
    assert not data.synthesised
    rng = np.random.default_rng(0)
    for scenes, folder, side in ((data.train, MSSIDD_TRAIN, 32), (data.validation, MSSIDD_VAL, 16)):
        metadata = pickle.loads((tree / folder / "meta_data.pkl").read_bytes())
        assert len(scenes) == len(metadata)
        for index, name in enumerate(sorted(metadata)):
            sensors = rng.permutation(6)[: rng.integers(1, 7)]
            scene = scenes.read(index, sensors)
            for key, kind in (("noisy", "input_crops"), ("clean", "gt_crops")):
                files = [tree / folder / f"sensor_0{n + 1}/{kind}/{name}.raw" for n in sensors]
                planes = np.stack([np.fromfile(f, "<u2").reshape(4, side, side) for f in files])
                np.testing.assert_array_equal(scene[key], np.moveaxis(planes, 1, 3), strict=True)
            for key in ("awb", "ccm"):
                expected = metadata[name][key][sensors].astype(np.float32)
                np.testing.assert_array_equal(scene[key], expected, strict=True)


def test_threads_read_what_one_thread_reads(tree):
    scenes = open_mssidd(tree).train
    indices = list(range(len(scenes))) * 20
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda index: scenes.read(index, [0, 5])["noisy"], indices))
    np.testing.assert_array_equal(together, [scenes.read(i, [0, 5])["noisy"] for i in indices])


@pytest.mark.parametrize(("index", "sensor"), [(0, 6), (6, 0)])
def test_an_index_out_of_range_never_reads_a_neighbour(tree, index, sensor):
    with pytest.raises(IndexError):
        open_mssidd(tree).train.read(index, [sensor])


def test_the_fingerprint_follows_the_content_alone(tree, tmp_path):
    original = open_mssidd(tree).fingerprint
    assert open_mssidd(pack_mssidd(tree, tmp_path / "download")).fingerprint == original
    shutil.copytree(tree, tmp_path / "wrapped/in/folders")
    assert open_mssidd(tmp_path / "wrapped").fingerprint == original
    changed = bytearray((tree / CROP).read_bytes())
    changed[100] ^= 1
    (tree / CROP).write_bytes(changed)
    assert open_mssidd(tree).fingerprint != original


def test_only_the_published_counts_earn_the_name(tree, tmp_path, monkeypatch):
    assert "MSSIDD" not in open_mssidd(tree).name
    monkeypatch.setattr(mssidd, "_PUBLISHED", {"train": (6, 6, 32), "validation": (3, 6, 16)})
    assert open_mssidd(write_mssidd(tmp_path / "whole")).name == "MSSIDD"
    assert "MSSIDD" not in open_mssidd(write_mssidd(tmp_path / "part", train=5)).name


def test_one_split_may_be_unpacked_and_no_scratch_is_kept(tree, tmp_path):
    download = pack_mssidd(tree, tmp_path / "download")
    (download / "val.tar").unlink()
    shutil.copytree(tree / MSSIDD_VAL, download / MSSIDD_VAL)
    assert open_mssidd(download).fingerprint == open_mssidd(tree).fingerprint
    assert not list(storage.cache_folder().rglob("*.raw"))


def rewrite_metadata(tree, change):
    path = tree / MSSIDD_TRAIN / "meta_data.pkl"
    metadata = pickle.loads(path.read_bytes())
    change(metadata, "0002_SRGB_010_s002")
    path.write_bytes(pickle.dumps(metadata))


DAMAGE = {
    r"tree is not a folder.*kaggle": shutil.rmtree,
    r"neither val\.tar.*kaggle": lambda tree: shutil.rmtree((tree / MSSIDD_VAL).parent),
    r"sensor_03/gt_crops/0000\w+\.raw is missing": lambda tree: (tree / CROP).unlink(),
    r"sensor_06/.* is missing": lambda tree: shutil.rmtree(tree / MSSIDD_VAL / "sensor_06"),
    r"sensor_03/.*raw is truncated.* 8000 bytes": lambda tree: os.truncate(tree / CROP, 8000),
    r"sensor_03/.*raw is truncated.* 2048 bytes": lambda tree: os.truncate(tree / CROP, 2048),
    r"meta_data\.pkl.*No such file": lambda tree: (tree / MSSIDD_VAL / "meta_data.pkl").unlink(),
    r"pkl has no awb.* for 0002": lambda tree: rewrite_metadata(tree, dict.pop),
    r"pkl.*unsafe": lambda tree: rewrite_metadata(tree, lambda data, _: data.update(f=os.getcwd)),
    r"ccm of 0002\w+ has shape \(3, 3\)": lambda tree: rewrite_metadata(
        tree, lambda data, name: data[name].update(ccm=np.eye(3))
    ),
    r"different data sets": lambda tree: shutil.copy(
        write_mssidd(tree.parent / "other", sensors=5) / MSSIDD_VAL / "meta_data.pkl",
        tree / MSSIDD_VAL,
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named_and_nothing_is_left_built(tree, message):
    DAMAGE[message](tree)
    with pytest.raises(InputError, match=message):
        open_mssidd(tree)
    assert not list(storage.cache_folder().rglob("*array_record*"))


def test_damage_inside_an_archive_names_the_archive(tree, tmp_path):
    os.truncate(tree / CROP, 100)
    with pytest.raises(InputError, match=rf"train\.tar\.gz\.aa: {CROP} is truncated"):
        open_mssidd(pack_mssidd(tree, tmp_path / "download"))
