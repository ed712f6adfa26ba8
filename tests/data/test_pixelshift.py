import itertools
import os

import numpy as np
import pytest

from jaxraw.data import pixelshift
from jaxraw.data.pixelshift import open_pixelshift
from jaxraw.errors import InputError
from tests.layouts import write_mat, write_pixelshift


def write_labelled(path, label, height=100, width=150):
    """Red is the label, green the row and blue the column, so a patch says where it is from."""
    rows, columns = np.indices((height, width), np.uint16)
    write_mat(path, "raw", np.dstack([np.full_like(rows, label), rows, rows, columns]))


def origins(data):
    splits = (data.train, data.validation, data.test)
    return [[tuple(item["clean"][0, 0].tolist()) for item in split] for split in splits]


def test_every_format_is_read_at_the_same_scale(tmp_path):
    data = open_pixelshift(write_pixelshift(tmp_path))
    assert (len(data.train), len(data.validation), len(data.test)) == (42, 6, 12)
    for item in itertools.chain(data.train, data.validation, data.test):
        assert (item["clean"].shape, item["clean"].dtype) == ((48, 48, 3), np.uint16)
        assert 0.049 < item["clean"].min() / 16383 < item["clean"].max() / 16383 < 0.451
        assert item["clean"].mean() / 16383 > 0.15


@pytest.mark.parametrize("seed", range(4))
def test_patches_are_distinct_and_split_70_10_20_by_source(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for source, crop in itertools.product(range(10), range(2)):
        path = tmp_path / f"folder{crop}/view{source}_s{crop:05d}.mat"
        write_labelled(path, 2 * source + crop, *rng.integers(96, 200, 2))
    data = open_pixelshift(tmp_path, patches=50)
    train, validation, test = origins(data)
    assert (len(train), len(validation), len(test)) == (35, 5, 10)
    assert len({*train, *validation, *test}) == 50
    sources = [{label // 2 for label, _, _ in split} for split in (train, validation, test)]
    assert not any(one & other for one, other in itertools.combinations(sources, 2))
    for (label, top, left), item in zip(train, data.train, strict=True):
        assert top % 48 == left % 48 == 0
        assert item["clean"][47, 5].tolist() == [label, top + 47, left + 5]


def test_crops_of_a_capture_that_is_present_are_left_out(tmp_path):
    for source in range(10):
        write_labelled(tmp_path / f"whole/view{source}_rggb.mat", source)
        write_labelled(tmp_path / f"crops/view{source}_s00001.mat", 99)
    assert {origin[0] for split in origins(open_pixelshift(tmp_path)) for origin in split} == set(
        range(10)
    )


def test_the_count_is_part_of_the_build_and_the_location_is_not(tmp_path):
    first, second = (write_pixelshift(tmp_path / name) for name in "ab")
    assert open_pixelshift(first, 20).fingerprint == open_pixelshift(second, 20).fingerprint
    assert len(open_pixelshift(first, 30).train) == 21


def test_only_the_published_counts_earn_the_name(tmp_path, monkeypatch):
    tree = write_pixelshift(tmp_path)
    monkeypatch.setattr(pixelshift, "PATCHES", 40)
    assert "PixelShift200" not in open_pixelshift(tree, 40).name
    monkeypatch.setattr(pixelshift, "_PUBLISHED_SOURCES", 10)
    assert "PixelShift200" not in open_pixelshift(tree, 30).name
    assert open_pixelshift(write_pixelshift(tmp_path, seed=1), 40).name == "PixelShift200"


def test_bad_folders_are_named(tmp_path):
    with pytest.raises(InputError, match=r"no \.mat files.*TENet"):
        open_pixelshift(tmp_path)
    with pytest.raises(InputError, match="found 2 scene"):
        open_pixelshift(write_pixelshift(tmp_path, images=2))
    with pytest.raises(InputError, match="at least 10 patches"):
        open_pixelshift(tmp_path, 5)
    os.truncate(write_pixelshift(tmp_path) / "train/train_rggb/image000.mat", 9000)
    with pytest.raises(InputError, match=r"image000\.mat cannot be read"):
        open_pixelshift(tmp_path)
