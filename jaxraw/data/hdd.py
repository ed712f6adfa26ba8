"""The Hard Demosaicing Dataset: full-colour raw images, clean and at four ISOs.

patches_48_uint16/hardpatches0.25.pkl
patches_48_uint16/Scene{n}/{view}/STEM_{gt,iso400,iso800,iso1600,iso3200}.npy
Scenes_npy_removed_bad_uint16/Scene{n}/{view}/...         the same names, whole images
"""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from jaxraw.data.builder import Contents, Example, FolderBuilder, tensor
from jaxraw.data.built import Splits, open_built
from jaxraw.errors import InputError, unknown
from jaxraw.files.pickles import read_pickle

WHERE = (
    "Download and unpack the data linked from https://github.com/SamsungLabs/unified-demosaicing "
    "(its licence is non-commercial)."
)
ISOS = (400, 800, 1600, 3200)
WHITE = 13496
SUBSETS = {
    "hard": "The hardest quarter of each view's 48x48 patches",
    "easy": "The other patches",
    "all": "Hard and easy patches",
    "full": "Whole images",
}

_PATCHES, _FULL = "patches_48_uint16", "Scenes_npy_removed_bad_uint16"
_HARD_LIST = "hardpatches0.25.pkl"
_PATCH_SHAPE = (48, 48, 3)
# Folder numbers, which are not the paper's scene numbers.
_SCENES = {
    "train": (3, 4, 5, 6, 9, 10, 11, 12, 13, 14),
    "validation": (1, 2),
    "test": (7, 8, 15, 16, 17),
}
_UNUSED_SCENE = 18
_PUBLISHED_HARD = {"train": 113_045, "validation": 11_470, "test": 79_293}
_PUBLISHED_IMAGES = 638
_VERSIONS = ("gt", *(f"iso{iso}" for iso in ISOS))
_FILE_NAME = re.compile(rf"(?!\.)(.*[^_q])_(?:{'|'.join(_VERSIONS)})\.npy")
_KEY_FIELDS = 5


class MissingSubset(InputError):
    """The folder exists, but does not hold the subset that was asked for."""


def _find_root(folder: Path, subset: str) -> Path:
    name = _FULL if subset == "full" else _PATCHES
    folder = folder.resolve()
    beside = [folder.parent / name] if folder.name in (_PATCHES, _FULL) else []
    for root in (*beside, folder / name, *sorted(folder.glob(f"*/{name}"))):
        if root.is_dir():
            return root
    raise MissingSubset(f"{folder} holds neither {name} nor a built '{subset}' subset. {WHERE}")


def _read_hard_list(root: Path, subset: str) -> frozenset[str]:
    path = root / _HARD_LIST
    if not path.is_file():
        if subset in ("hard", "easy"):
            raise MissingSubset(f"{path} is missing, and the '{subset}' subset needs it")
        return frozenset()
    keys = read_pickle(path)
    if not isinstance(keys, list | tuple | set) or not all(isinstance(key, str) for key in keys):
        raise InputError(f"{path} is not a list of strings")
    return frozenset(keys)


def _scene_stems(root: Path, scene: int) -> Iterator[str]:
    """`Scene{n}/{view}/STEM` of each image, listing one view at a time."""
    for view in sorted(filter(Path.is_dir, root.glob(f"Scene{scene}/[!.]*"))):
        with os.scandir(view) as entries:
            stems = {match[1] for entry in entries if (match := _FILE_NAME.fullmatch(entry.name))}
        yield from (f"Scene{scene}/{view.name}/{stem}" for stem in sorted(stems))


def _read_array(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            pixels = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"{path} is truncated or is not a NumPy array: {error}") from error
    if pixels.dtype == np.uint16:
        return pixels
    if pixels.dtype.kind not in "iuf" or not np.isfinite(pixels).all():
        raise InputError(f"{path} holds values that are not finite numbers")
    # The authors' loader truncates too, but would wrap noise below black round to white.
    return pixels.astype(np.float32).clip(0, np.iinfo(np.uint16).max).astype(np.uint16)


class _Subset:
    """The files of one subset."""

    def __init__(self, folder: Path, subset: str) -> None:
        self.subset = subset
        self.root = _find_root(folder, subset)
        self.hard = _read_hard_list(self.root, subset)
        for split, scenes in _SCENES.items():
            for scene in scenes:
                if not any(_scene_stems(self.root, scene)):
                    raise InputError(
                        f"{self.root / f'Scene{scene}'} is missing or holds no images, "
                        f"and the {split} split needs it"
                    )
            if not any(self.stems(split)):
                raise InputError(f"{self.root} has no {subset} patches in the {split} scenes")

    def _is_hard(self, stem: str) -> bool:
        view, _, name = f"{stem}_gt.npy".rpartition("/")
        return f"{view}/{'_'.join(name.split('_')[:_KEY_FIELDS])}" in self.hard

    def _stems_of(self, scenes: Iterable[int]) -> Iterator[str]:
        return (stem for scene in scenes for stem in _scene_stems(self.root, scene))

    def stems(self, split: str) -> Iterator[str]:
        wanted: Callable[[str], bool] = {
            "hard": self._is_hard,
            "easy": lambda stem: not self._is_hard(stem),
        }.get(self.subset, bool)
        return filter(wanted, self._stems_of(_SCENES[split]))

    def paths(self, stem: str) -> list[Path]:
        paths = [self.root / f"{stem}_{version}.npy" for version in _VERSIONS]
        for path in paths:
            if not path.is_file():
                raise InputError(f"{path} is missing")
        return paths

    def read(self, stem: str) -> Example:
        paths = self.paths(stem)
        images = [_read_array(path) for path in paths]
        shape = (*images[0].shape[:2], 3) if self.subset == "full" else _PATCH_SHAPE
        for path, image in zip(paths, images, strict=True):
            if image.shape != shape:
                raise InputError(f"{path} has shape {image.shape}, not {shape}")
        return {"name": stem, "clean": images[0], "noisy": np.stack(images[1:])}

    def is_published(self) -> bool:
        if self.subset != "full":
            return all(
                sum(map(self._is_hard, self._stems_of(_SCENES[split]))) == count
                for split, count in _PUBLISHED_HARD.items()
            )
        # The paper does not say whether its total includes the unused scene.
        used = sum(1 for split in _SCENES for _ in self.stems(split))
        unused = sum(1 for _ in _scene_stems(self.root, _UNUSED_SCENE))
        return _PUBLISHED_IMAGES in (used, used + unused)


class HddBuilder(FolderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Full-colour raw images with white at 13496, in the layout of the Hard Demosaicing Dataset.

    `noisy` holds ISO 400, 800, 1600 and 3200, in that order.
    """

    name = FAMILY = "hdd"
    MANUAL_DOWNLOAD_INSTRUCTIONS = WHERE
    BUILDER_CONFIGS = tuple(
        tfds.core.BuilderConfig(name=name, description=text) for name, text in SUBSETS.items()
    )

    def features(self) -> dict[str, Any]:
        shape = (None, None, 3) if self.builder_config_name == "full" else _PATCH_SHAPE
        noisy = tensor((len(ISOS), *shape))
        return {"name": tfds.features.Text(), "clean": tensor(shape), "noisy": noisy}

    def files(self, folder: Path) -> Iterator[Path]:
        subset = _Subset(folder, self.builder_config_name)
        yield from subset.root.glob(_HARD_LIST)
        for split in _SCENES:
            for stem in subset.stems(split):
                yield from subset.paths(stem)

    def contents(self, folder: Path, scratch: Path) -> Contents:
        subset = _Subset(folder, self.builder_config_name)
        splits = {split: map(subset.read, subset.stems(split)) for split in _SCENES}
        return Contents(splits, {"published": subset.is_published()})


def open_hdd(path: Path, subset: str = "hard") -> Splits:
    """Opens the unpacked download or a build of it.

    An item is `{"clean": (H, W, 3), "noisy": (4, H, W, 3)}`, uint16, in the order of `ISOS`.
    """
    if subset not in SUBSETS:
        raise unknown("subset", subset, SUBSETS)
    built = open_built(functools.partial(HddBuilder, config=subset), path)
    what = "whole images" if subset == "full" else "patches"
    return built.splits("HDD", f"unrecognised full-colour raw {what}", ("clean", "noisy"))
