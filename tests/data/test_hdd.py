import os
import pickle
import shutil

import numpy as np
import pytest

from jaxraw.data import hdd
from jaxraw.data.hdd import MissingSubset, open_hdd
from jaxraw.errors import InputError
from tests.layouts import HDD_FULL, HDD_PATCHES, write_hdd

SCENES = {
    "train": (3, 4, 5, 6, 9, 10, 11, 12, 13, 14),
    "validation": (1, 2),
    "test": (7, 8, 15, 16, 17),
}
VIEW = f"{HDD_PATCHES}/Scene3/view0"
STEM = f"{VIEW}/DSC00003_PSMS_rgb_0_0"
HARD_LIST = f"{HDD_PATCHES}/hardpatches0.25.pkl"


@pytest.fixture
def tree(tmp_path):
    return write_hdd(tmp_path / "tree", patches=2)


@pytest.mark.parametrize(
    ("subset", "folder", "ending"),
    [
        ("hard", HDD_PATCHES, "_0_0"),
        ("easy", HDD_PATCHES, "_0_1"),
        ("all", HDD_PATCHES, ""),
        ("full", HDD_FULL, ""),
    ],
)
def test_each_subset_holds_its_files_in_the_right_splits(tree, subset, folder, ending):
    data = open_hdd(tree, subset)
    for split, scenes in SCENES.items():
        files = [
            path
            for scene in scenes
            for path in sorted((tree / folder).glob(f"Scene{scene}/*/*{ending}_gt.npy"))
        ]
        assert len(getattr(data, split)) == len(files) >= len(scenes)
        for item, path in zip(getattr(data, split), files, strict=True):
            noisy = [np.load(str(path).replace("_gt", f"_iso{n}")) for n in (400, 800, 1600, 3200)]
            np.testing.assert_array_equal(item["clean"], np.load(path), strict=True)
            np.testing.assert_array_equal(item["noisy"], np.stack(noisy), strict=True)


def copy_patch(tree, stem):
    for path in list(tree.glob(f"{STEM}_*")):
        shutil.copy(path, tree / VIEW / f"{stem}_{path.name.rpartition('_')[2]}")


def test_stems_that_the_authors_skip_are_skipped(tree):
    for stem in ("a_q", "a_", "._a"):
        copy_patch(tree, stem)
    assert len(open_hdd(tree, "all").train) == 20


def test_five_fields_of_the_name_decide_what_is_hard(tree):
    copy_patch(tree, "DSC00003_PSMS_rgb_0_0_more")
    copy_patch(tree, "DSC00003_PSMS_rgb_0_00")
    assert (len(open_hdd(tree, "hard").train), len(open_hdd(tree, "easy").train)) == (11, 11)


def test_other_value_types_are_truncated_and_never_wrap(tree):
    np.save(tree / f"{STEM}_iso400.npy", np.broadcast_to([-3.0, 7.9, 1e6], (48, 48, 3)))
    assert open_hdd(tree).train[0]["noisy"][0, 0, 0].tolist() == [0, 7, 65535]


def test_any_folder_near_the_data_opens_it(tree):
    paths = (tree, tree.parent, tree / HDD_PATCHES, tree / HDD_FULL)
    assert len({open_hdd(path, "full").fingerprint for path in paths}) == 1


@pytest.mark.parametrize("subset", hdd.SUBSETS)
def test_only_the_published_counts_earn_the_name(tree, tmp_path, monkeypatch, subset):
    assert "HDD" not in open_hdd(tree, subset).name
    monkeypatch.setattr(hdd, "_PUBLISHED_HARD", {"train": 10, "validation": 2, "test": 5})
    monkeypatch.setattr(hdd, "_PUBLISHED_IMAGES", 17)
    assert open_hdd(shutil.copytree(tree, tmp_path / "whole"), subset).name == "HDD"


def test_an_absent_subset_is_told_apart_from_damage(tree):
    shutil.rmtree(tree / HDD_FULL)
    (tree / HARD_LIST).unlink()
    with pytest.raises(MissingSubset, match=HDD_FULL):
        open_hdd(tree, "full")
    with pytest.raises(MissingSubset, match="hardpatches"):
        open_hdd(tree, "hard")
    assert len(open_hdd(tree, "all").test) == 10


def test_a_mistyped_subset_is_corrected(tmp_path):
    with pytest.raises(InputError, match="did you mean 'hard'"):
        open_hdd(tmp_path, "hrad")


def hard_list(value):
    return lambda tree: (tree / HARD_LIST).write_bytes(pickle.dumps(value))


def noisy_file(array):
    return lambda tree: np.save(tree / f"{STEM}_iso800.npy", array)


DAMAGE = {
    r"tree is not a folder": shutil.rmtree,
    r"Scene15 is missing.*test": lambda tree: shutil.rmtree(tree / HDD_PATCHES / "Scene15"),
    r"0_0_gt\.npy is missing": lambda tree: (tree / f"{STEM}_gt.npy").unlink(),
    r"iso1600\.npy is missing": lambda tree: (tree / f"{STEM}_iso1600.npy").unlink(),
    r"iso400\.npy is truncated": lambda tree: os.truncate(tree / f"{STEM}_iso400.npy", 5000),
    r"iso3200\.npy is truncated": lambda tree: os.truncate(tree / f"{STEM}_iso3200.npy", 0),
    r"iso800\.npy has shape \(48, 48\), not \(48, 48, 3\)": noisy_file(np.zeros((48, 48))),
    r"iso800\.npy holds values that are not finite": noisy_file(np.full((48, 48, 3), np.nan)),
    r"iso800\.npy .*Object arrays": noisy_file(np.full((48, 48, 3), None)),
    r"pkl.*unsafe": hard_list([os.getcwd]),
    r"pkl is not a list of strings": hard_list([1]),
    r"no hard patches in the train": hard_list([]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(tree, message):
    DAMAGE[message](tree)
    with pytest.raises(InputError, match=message) as caught:
        open_hdd(tree)
    assert not isinstance(caught.value, MissingSubset)
