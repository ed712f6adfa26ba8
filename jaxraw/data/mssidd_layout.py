"""One split of MSSIDD as it lies on disk.

MSSIDD_RAW2RAW_HARD_Train/2400_12800/
    meta_data.pkl                         {NAME: {"awb", "ccm", "dgain"}}, indexed by sensor
    sensor_01/input_crops/NAME.raw        headerless uint16, (4, S, S), planes B, G, G, R
    sensor_01/gt_crops/NAME.raw
    synthesised.json                      only in the output of `jaxraw synthesize`
"""

import logging
import math
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxraw import storage
from jaxraw.errors import InputError
from jaxraw.files.pickles import read_pickle

_log = logging.getLogger(__name__)

SPLIT_FOLDERS = {"train": "MSSIDD_RAW2RAW_HARD_Train", "validation": "MSSIDD_RAW2RAW_HARD_Val"}
CROP_FOLDERS = {"noisy": "input_crops", "clean": "gt_crops"}
METADATA = "meta_data.pkl"
MARK = "synthesised.json"
MARK_FORMAT = 1
RAW_TYPE = np.dtype("<u2")
COLOUR_SHAPES = {"awb": (3, 3), "ccm": (3, 3), "dgain": (1,)}
_PUBLISHED_ISOS = "2400_12800"
_SCENES_SIZED = 3  # enough for the sound files to outvote a truncated one


def sensor_folder(sensor: int) -> str:
    return f"sensor_{sensor + 1:02d}"


def crop_path(root: Path, sensor: int, kind: str, name: str) -> Path:
    return root / sensor_folder(sensor) / CROP_FOLDERS[kind] / f"{name}.raw"


def find_root(folder: Path, split: str) -> Path | None:
    """The folder that holds a split's metadata and sensors, at most three wrappers down."""
    for depth in range(4):
        for top in sorted(folder.glob("*/" * depth + SPLIT_FOLDERS[split])):
            roots = sorted(root for root in top.glob("[0-9]*_[0-9]*") if root.is_dir())
            return roots[0] if len(roots) == 1 else top / _PUBLISHED_ISOS
    return None


def read_mark(root: Path) -> dict[str, Any] | None:
    """What `jaxraw synthesize` recorded about the split at `root`, if it made it."""
    if not (root / MARK).is_file():
        return None
    mark = storage.read_json(root / MARK)
    version = mark.get("format") if isinstance(mark, dict) else None
    storage.check_format(root / MARK, version, MARK_FORMAT)
    if not (isinstance(mark.get("sensors"), list) and str(mark.get("id", "")).isalnum()):
        raise InputError(f"{root / MARK} lacks its 'sensors' or its 'id'")
    return mark


def list_crops(root: Path) -> Iterator[Path]:
    for kind in CROP_FOLDERS.values():
        for folder in sorted(root.glob(f"sensor_*/{kind}")):
            yield from sorted(folder.glob("[!.]*.raw"))


class SplitTree:
    """A split whose files are all present and of one size, which is checked before any is read."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.mark = read_mark(root)
        self.names = sorted({path.stem for path in list_crops(root)})
        if not self.names:
            raise InputError(f"{root} holds no sensor_*/input_crops/*.raw files")
        self._colours = self._read_colours()
        self.sensors = len(self._colours[self.names[0]]["awb"])
        self.side = self._common_side()

    def _read_colours(self) -> dict[str, dict[str, np.ndarray]]:
        path = self.root / METADATA
        stored = read_pickle(path)
        colours, sensors = {}, 0
        for name in self.names:
            try:
                colour = {key: np.array(stored[name][key], np.float32) for key in COLOUR_SHAPES}
                sensors = sensors or len(colour["awb"])
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(f"{path} has no awb, ccm and dgain for {name}") from error
            for key, shape in COLOUR_SHAPES.items():
                if colour[key].shape != (sensors, *shape) or not colour[key].size:
                    raise InputError(
                        f"{path}: the {key} of {name} has shape {colour[key].shape}, "
                        f"not {(sensors or 'sensors', *shape)}"
                    )
                if not np.isfinite(colour[key]).all():
                    raise InputError(f"{path}: the {key} of {name} holds NaN or infinite values")
            colours[name] = colour
        if absent := sorted(map(str, stored.keys() - colours.keys())):
            _log.warning("%s lists %d scenes without files, as %s", path, len(absent), absent[0])
        return colours

    def _sizes(self, names: list[str]) -> Iterator[tuple[Path, int]]:
        for name in names:
            for sensor in range(self.sensors):
                for kind in CROP_FOLDERS:
                    path = crop_path(self.root, sensor, kind, name)
                    if not path.is_file():
                        raise InputError(f"{path} is missing")
                    yield path, path.stat().st_size

    def _common_side(self) -> int:
        pixel = 4 * RAW_TYPE.itemsize
        usual = statistics.mode(size for _, size in self._sizes(self.names[:_SCENES_SIZED]))
        side = max(1, math.isqrt(usual // pixel))
        for path, size in self._sizes(self.names):
            if size != pixel * side**2:
                raise InputError(
                    f"{path} is truncated or of the wrong shape: it has {size} bytes, and "
                    f"(4, {side}, {side}) uint16 takes {pixel * side**2}"
                )
        return side

    def _read_crop(self, sensor: int, kind: str, name: str) -> np.ndarray:
        planes = np.fromfile(crop_path(self.root, sensor, kind, name), RAW_TYPE)
        return planes.reshape(4, self.side, self.side).transpose(1, 2, 0).copy()

    def pairs(self) -> Iterator[dict[str, Any]]:
        """Every sensor's pair for the first scene, then for the second, and so on."""
        for name in self.names:
            for sensor in range(self.sensors):
                crops = {kind: self._read_crop(sensor, kind, name) for kind in CROP_FOLDERS}
                colour = {key: value[sensor] for key, value in self._colours[name].items()}
                yield {"name": name, "sensor": sensor, **crops, **colour}
