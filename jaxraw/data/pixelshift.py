"""PixelShift200: clean full-colour raw patches, split 70/10/20 by source image."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from jaxraw.data import photos
from jaxraw.data.builder import Contents, Example, FolderBuilder, tensor
from jaxraw.data.built import Splits, open_built
from jaxraw.errors import InputError
from jaxraw.files import matlab

WHERE = "Download and unpack the MAT files linked from https://github.com/guochengqian/TENet."
WHITE = matlab.WHITE
PATCHES = 200_000

_SIDE = 48
_TENTHS = {"train": 7, "validation": 1, "test": 2}
_PUBLISHED_SOURCES = 200
_CROP_NUMBER = re.compile(r"_s\d{3,}$")
_FORMAT_TAG = re.compile(r"[_-]?rggb")


def _source_of(path: Path) -> str:
    """The capture that a file shows: `a_rggb.mat` and its crop `a_s00001.mat` give `a`."""
    return _FORMAT_TAG.sub("", _CROP_NUMBER.sub("", path.stem.lower()))


def _list_files(folder: Path) -> list[Path]:
    """The MAT files, without crops of a capture that is itself there."""
    paths = sorted(folder.rglob("[!.]*.[mM][aA][tT]"))
    if not paths:
        raise InputError(f"{folder} holds no .mat files and no built data set. {WHERE}")
    crops = {path for path in paths if _CROP_NUMBER.search(path.stem)}
    whole = {_source_of(path) for path in paths if path not in crops}
    return [path for path in paths if path not in crops or _source_of(path) not in whole]


def _count_cells(path: Path) -> int:
    height, width = matlab.read_size(path)
    return (height // _SIDE) * (width // _SIDE)


def _draw_patches(
    captures: Sequence[photos.Photo], cells: Sequence[int], count: int
) -> Iterator[Example]:
    """`count` different cells of the captures' grids, each cell as likely as any other."""
    rng = np.random.default_rng(0)  # part of the format: every build holds the same patches
    shares = rng.multivariate_hypergeometric(cells, count)
    for capture, available, share in zip(captures, cells, shares, strict=True):
        if not share:
            continue
        rgb = matlab.read_rgb(capture.path)
        for cell in np.sort(rng.choice(available, share, replace=False)):
            top, left = (_SIDE * index for index in divmod(cell, rgb.shape[1] // _SIDE))
            patch = rgb[top : top + _SIDE, left : left + _SIDE]
            yield {"source": capture.scene, "clean": np.rint(patch * WHITE).astype(np.uint16)}


class PixelShiftBuilder(FolderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Clean 48x48 full-colour raw patches with white at 16383, from files like PixelShift200's."""

    name = FAMILY = "pixelshift200"
    MANUAL_DOWNLOAD_INSTRUCTIONS = WHERE

    def __init__(self, *, patches: int = PATCHES, **kwargs: Any) -> None:
        if patches < 10:
            raise InputError(f"a 70/10/20 split needs at least 10 patches, not {patches}")
        self.patches = patches
        super().__init__(**kwargs)

    def settings(self) -> str:
        return f"{super().settings()} {self.patches}"

    def features(self) -> dict[str, Any]:
        return {"source": tfds.features.Text(), "clean": tensor((_SIDE, _SIDE, 3))}

    def files(self, folder: Path) -> list[Path]:
        return _list_files(folder)

    def contents(self, folder: Path, scratch: Path) -> Contents:
        cells = {path: _count_cells(path) for path in _list_files(folder)}
        captures = [
            photos.Photo(path, path.name, _source_of(path), count * _SIDE**2, digest="")
            for path, count in cells.items()
            if count
        ]
        parts = photos.split_by_scene(captures, _TENTHS["validation"] / 10, _TENTHS["test"] / 10)
        grids = [[cells[capture.path] for capture in part] for part in parts]
        room = [sum(grid) // tenths for grid, tenths in zip(grids, _TENTHS.values(), strict=True)]
        tenth = max(1, min(self.patches // 10, *room))
        splits = {
            split: _draw_patches(part, grid, min(tenths * tenth, sum(grid)))
            for (split, tenths), part, grid in zip(_TENTHS.items(), parts, grids, strict=True)
        }
        sources = len({capture.scene for capture in captures})
        published = sources >= _PUBLISHED_SOURCES and 10 * tenth == PATCHES
        return Contents(splits, {"published": published})


def open_pixelshift(path: Path, patches: int = PATCHES) -> Splits:
    """Opens a folder of MAT files, or a build of one. An item is `{"clean": (48, 48, 3) uint16}`.

    `patches` is the most that are cut, over all three splits. A build keeps the count it has.
    """
    built = open_built(functools.partial(PixelShiftBuilder, patches=patches), path)
    return built.splits("PixelShift200", "pixel-shift patches", ("clean",))
