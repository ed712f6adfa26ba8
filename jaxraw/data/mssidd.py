"""MSSIDD, and data sets synthesised in its layout: aligned noisy and clean raw pairs per sensor."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from jaxraw.data import mssidd_layout as layout
from jaxraw.data.builder import Contents, FolderBuilder, tensor
from jaxraw.data.built import Records, open_built
from jaxraw.errors import InputError
from jaxraw.files import archives

_log = logging.getLogger(__name__)

WHERE = (
    "Download train.tar.gz.a* and val.tar into one folder from "
    "https://www.kaggle.com/datasets/sjtuwh/mssidd."
)
_ARCHIVES = {"train": "train.tar.gz", "validation": "val.tar"}
_PUBLISHED = {"train": (10_000, 6, 256), "validation": (1_000, 6, 128)}  # scenes, sensors, side
_KEYS = ("noisy", "clean", "awb", "ccm")


def _archive_parts(folder: Path, split: str) -> list[Path]:
    if parts := archives.find_parts(folder / _ARCHIVES[split]):
        return parts
    raise InputError(
        f"{folder} holds neither {_ARCHIVES[split]}* nor {layout.SPLIT_FOLDERS[split]}. {WHERE}"
    )


def _open_tree(folder: Path, split: str, scratch: Path) -> layout.SplitTree:
    if root := layout.find_root(folder, split):
        return layout.SplitTree(root)
    parts = _archive_parts(folder, split)
    _log.info("Unpacking %s", folder / _ARCHIVES[split])
    archives.unpack(parts, scratch)
    if not (root := layout.find_root(scratch, split)):
        raise InputError(f"{parts[0]} does not hold {layout.SPLIT_FOLDERS[split]}")
    try:
        return layout.SplitTree(root)
    except InputError as error:  # the scratch folder is gone by the time anyone reads this
        raise InputError(str(error).replace(f"{scratch}/", f"{parts[0]}: ")) from error


class MssiddBuilder(FolderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Noisy and clean 12-bit raw crops (planes B, G, G, R) in the layout of MSSIDD.

    There is one example per scene and sensor, and a scene's examples are consecutive.
    """

    name = FAMILY = "mssidd"
    MANUAL_DOWNLOAD_INSTRUCTIONS = WHERE

    def features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),
            "sensor": np.int32,
            **{kind: tensor((None, None, 4)) for kind in layout.CROP_FOLDERS},
            **{key: tensor(shape, np.float32) for key, shape in layout.COLOUR_SHAPES.items()},
        }

    def name_for(self, folder: Path) -> str:
        root = layout.find_root(folder, "train")
        mark = layout.read_mark(root) if root else None
        return f"synthesised_{mark['id']}" if mark else self.FAMILY

    def files(self, folder: Path) -> Iterator[Path]:
        for split in layout.SPLIT_FOLDERS:
            if root := layout.find_root(folder, split):
                yield from filter(Path.is_file, (root / layout.METADATA, root / layout.MARK))
                yield from layout.list_crops(root)
            else:
                yield from _archive_parts(folder, split)

    def contents(self, folder: Path, scratch: Path) -> Contents:
        trees = {split: _open_tree(folder, split, scratch / split) for split in _ARCHIVES}
        train, validation = trees.values()
        if (train.sensors, train.mark) != (validation.sensors, validation.mark):
            raise InputError(f"the two splits in {folder} come from different data sets")
        numbered = [layout.sensor_folder(sensor) for sensor in range(train.sensors)]
        sensors = train.mark["sensors"] if train.mark else numbered
        if len(sensors) != train.sensors:
            raise InputError(f"{train.root / layout.MARK} does not list {train.sensors} sensors")
        sizes = {split: (len(tree.names), tree.sensors, tree.side) for split, tree in trees.items()}
        return Contents(
            {split: tree.pairs() for split, tree in trees.items()},
            {
                "sensors": sensors,
                "synthesised": train.mark,
                "published": sizes == _PUBLISHED and not train.mark,
            },
        )


@dataclasses.dataclass(frozen=True)
class Scenes:
    """One split. It may be read from any thread."""

    pairs: Records
    sensor_count: int

    def __len__(self) -> int:
        return len(self.pairs) // self.sensor_count

    def read(self, index: int, sensors: Sequence[int]) -> dict[str, np.ndarray]:
        """One scene through k sensors.

        `noisy` and `clean` are (k, S, S, 4) uint16 codes; `awb` and `ccm` are (k, 3, 3) float32.
        """
        first = range(len(self))[index] * self.sensor_count
        own = range(first, first + self.sensor_count)
        pairs = [self.pairs[own[sensor]] for sensor in sensors]
        return {key: np.stack([pair[key] for pair in pairs]) for key in _KEYS}


@dataclasses.dataclass(frozen=True)
class MultiSensorData:
    name: str  # "MSSIDD" only for the whole of the published data
    synthesised: bool
    fingerprint: str  # changes with the content, not with the location
    sensors: tuple[str, ...]
    train: Scenes
    validation: Scenes


def open_mssidd(path: Path) -> MultiSensorData:
    """Opens the download, its unpacked tree, `jaxraw synthesize`'s output, or a build of those."""
    built = open_built(MssiddBuilder, path)
    sensors, synthesised = tuple(built.notes["sensors"]), bool(built.notes["synthesised"])
    train, validation = (Scenes(built.records(split, _KEYS), len(sensors)) for split in _ARCHIVES)
    origin = "synthesised" if synthesised else "unrecognised"
    stand_in = f"{origin} multi-sensor data ({len(train)}/{len(validation)} scenes)"
    name = "MSSIDD" if built.published else stand_in
    fingerprint = built.notes["fingerprint"]
    return MultiSensorData(name, synthesised, fingerprint, sensors, train, validation)
