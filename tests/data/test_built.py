"""The machinery that the builders share, mostly through MSSIDD's."""

import concurrent.futures
import json
import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import tensorflow_datasets as tfds

from jaxraw import storage
from jaxraw.data import mssidd
from jaxraw.data.hdd import HddBuilder, MissingSubset, open_hdd
from jaxraw.data.mssidd import MssiddBuilder, open_mssidd
from jaxraw.errors import InputError
from tests.layouts import pack_mssidd, write_hdd, write_mssidd


@pytest.fixture
def tree(tmp_path):
    return write_mssidd(tmp_path / "tree")


def prepare(builder, folder, **options):
    config = tfds.download.DownloadConfig(manual_dir=folder, **options)
    builder.download_and_prepare(download_config=config)


@pytest.fixture
def data_dir(tree, tmp_path):
    prepare(MssiddBuilder(data_dir=tmp_path / "tfds"), tree)
    return tmp_path / "tfds"


def cached_records():
    paths = storage.cache_folder().rglob("*array_record*")
    return {path: path.stat().st_mtime_ns for path in paths}


def test_the_cache_is_built_once_even_by_rivals(tree):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert len({data.fingerprint for data in pool.map(open_mssidd, [tree] * 3)}) == 1
    first = cached_records()
    open_mssidd(tree)
    assert len(first) == 2
    assert cached_records() == first


def test_the_remains_of_a_killed_build_are_replaced(tree):
    expected = open_mssidd(tree).fingerprint
    version = next(iter(cached_records())).parent
    version.rename(version.with_name("incomplete.ABC_1.0.0"))
    assert open_mssidd(tree).fingerprint == expected
    assert {path.parent for path in cached_records()} == {version}


def test_a_build_opens_from_any_level_without_its_source(tree, data_dir):
    expected = open_mssidd(tree).fingerprint
    shutil.rmtree(tree)
    moved = data_dir.rename(data_dir.with_name("moved"))
    for path in (moved, moved / "mssidd", moved / "mssidd/1.0.0"):
        data = open_mssidd(path)
        assert (data.fingerprint, len(data.train)) == (expected, 6)


def test_a_build_of_one_subset_is_not_taken_for_another(tmp_path):
    prepare(HddBuilder(data_dir=tmp_path / "tfds", config="hard"), write_hdd(tmp_path / "tree"))
    for below in ("", "hdd", "hdd/hard", "hdd/hard/1.0.0"):
        assert len(open_hdd(tmp_path / "tfds" / below).train) == 10
        with pytest.raises(MissingSubset):
            open_hdd(tmp_path / "tfds" / below, "full")


def test_two_builds_in_one_folder_are_not_chosen_between(data_dir):
    shutil.copytree(data_dir / "mssidd", data_dir / "other")
    with pytest.raises(InputError, match=r"several built.*mssidd/1\.0\.0.*other/1\.0\.0"):
        open_mssidd(data_dir)


def test_a_build_is_reused_for_its_own_files_and_replaced_only_when_asked(tree, data_dir):
    prepare(MssiddBuilder(data_dir=data_dir), tree)
    other = write_mssidd(tree.with_name("other"), train=2)
    with pytest.raises(InputError, match="built from other files"):
        prepare(MssiddBuilder(data_dir=data_dir), other)
    assert len(open_mssidd(data_dir).train) == 6
    replace = tfds.GenerateMode.REUSE_CACHE_IF_EXISTS
    prepare(MssiddBuilder(data_dir=data_dir), other, download_mode=replace)
    assert len(open_mssidd(data_dir).train) == 2


def test_a_build_cut_short_loses_the_published_name(tree, tmp_path, monkeypatch):
    monkeypatch.setattr(mssidd, "_PUBLISHED", {"train": (6, 6, 32), "validation": (3, 6, 16)})
    prepare(MssiddBuilder(data_dir=tmp_path / "tfds"), tree, max_examples_per_split=13)
    data = open_mssidd(tmp_path / "tfds")
    assert len(data.train) == 2
    assert "MSSIDD" not in data.name


def test_a_newer_format_is_refused(data_dir):
    notes = data_dir / "mssidd/1.0.0/metadata.json"
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="format version 2"):
        open_mssidd(data_dir)


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 70_000)])
def test_a_damaged_build_is_named_on_opening(data_dir, damage):
    damage(next(data_dir.rglob("*train.array_record*")))
    with pytest.raises(InputError, match=r"train split in .*1\.0\.0 is damaged"):
        open_mssidd(data_dir)


def test_other_file_formats_are_refused(tmp_path):
    with pytest.raises(InputError, match="not tfrecord"):
        MssiddBuilder(data_dir=tmp_path, file_format="tfrecord")


def test_a_split_can_be_sent_to_a_worker_process(tree):
    scenes = open_mssidd(tree).train
    copy = pickle.loads(pickle.dumps(scenes))
    np.testing.assert_array_equal(copy.read(3, [1])["noisy"], scenes.read(3, [1])["noisy"])


def test_memory_does_not_grow_with_the_data(tmp_path):
    def peak(scenes):
        tree = write_mssidd(tmp_path / f"tree{scenes}", train=scenes, size=128, sensors=2)
        download = pack_mssidd(tree, tmp_path / f"download{scenes}")
        tracemalloc.start()
        try:
            open_mssidd(download)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small, large = peak(4), peak(28)
    added = 24 * 2 * 2 * 128 * 128 * 8
    assert large - small < added / 4


def test_building_needs_neither_the_network_nor_tensorflow(tree):
    script = """
import sys

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("network")
        raise PermissionError(event)

sys.addaudithook(forbid)
from jaxraw.data.mssidd import open_mssidd
print(len(open_mssidd(sys.argv[1]).train), "tensorflow" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script, tree], capture_output=True, text=True)
    assert done.stdout == "6 False\n", done.stderr
