"""The real `tfds build`, on small trees in the published layouts."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from jaxraw import storage
from jaxraw.data.hdd import open_hdd
from jaxraw.data.mssidd import open_mssidd
from jaxraw.data.photos import bundled_photos
from jaxraw.data.pixelshift import open_pixelshift
from jaxraw.data.synthesis import Recipe, synthesise
from tests import layouts

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(importlib.util.find_spec, ("tensorflow", "apache_beam", "mlcroissant"))),
        reason="the tfds command needs the tfds extra: pip install '.[tfds]'",
    ),
]


def build(name, manual_dir, data_dir):
    command = [Path(sys.executable).with_name("tfds"), "build", f"tfds_builders/{name}"]
    done = subprocess.run(
        [*command, "--manual_dir", manual_dir, "--data_dir", data_dir],
        cwd=storage.shipped("tfds_builders").parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return data_dir


@pytest.mark.parametrize("packed", [False, True])
def test_mssidd(tmp_path, packed):
    tree = layouts.write_mssidd(tmp_path / "tree")
    source = layouts.pack_mssidd(tree, tmp_path / "download") if packed else tree
    data_dir = build("mssidd", source, tmp_path / "tfds")
    assert open_mssidd(data_dir).fingerprint == open_mssidd(tree).fingerprint
    pairs = tfds.data_source("mssidd", split="train", data_dir=data_dir, download=False)
    assert (len(pairs), pairs[8]["name"], pairs[8]["sensor"]) == (36, b"0001_SRGB_010_s001", 2)
    path = tree / layouts.MSSIDD_TRAIN / "sensor_03/input_crops/0001_SRGB_010_s001.raw"
    assert np.moveaxis(pairs[8]["noisy"], -1, 0).tobytes() == path.read_bytes()


def test_synthesised_data_builds_beside_mssidd_under_its_own_name(tmp_path):
    data_dir = build("mssidd", layouts.write_mssidd(tmp_path / "tree"), tmp_path / "tfds")
    recipe = Recipe(crops=1, size=16, validation_size=16)
    mark = synthesise(bundled_photos()[:3], tmp_path / "out", recipe)
    build("mssidd", tmp_path / "out", data_dir)
    own = open_mssidd(data_dir / f"synthesised_{mark['id']}")
    assert own.synthesised
    assert own.fingerprint == open_mssidd(tmp_path / "out").fingerprint
    assert not open_mssidd(data_dir / "mssidd").synthesised


def test_hdd(tmp_path):
    tree = layouts.write_hdd(tmp_path / "tree")
    data_dir = build("hdd", tree, tmp_path / "tfds")
    for subset, count in {"hard": 10, "easy": 30, "all": 40, "full": 10}.items():
        data = open_hdd(data_dir, subset)
        assert (len(data.train), data.fingerprint) == (count, open_hdd(tree, subset).fingerprint)


def test_pixelshift200(tmp_path):
    tree = layouts.write_pixelshift(tmp_path / "tree")
    data = open_pixelshift(build("pixelshift200", tree, tmp_path / "tfds"))
    assert (len(data.train), data.fingerprint) == (42, open_pixelshift(tree).fingerprint)
