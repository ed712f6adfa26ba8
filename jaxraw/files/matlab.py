"""PixelShift200's MATLAB files, classic or v7.3: R, Gr, Gb and B at every pixel."""

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from jaxraw.errors import InputError

SUFFIXES = frozenset({".mat"})
WHITE = 16383
_WHITE_OF_VARIABLE = {"mat_crop": WHITE, "raw": WHITE, "rggb": WHITE, "ps4k": 65535, "ps": 65535}
_DAMAGE = (OSError, ValueError, TypeError, IndexError, KeyError, NotImplementedError, zlib.error)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"{path} cannot be read as a pixel-shift capture: {error}") from error


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    if not h5py.is_hdf5(path):
        return {name: shape for name, shape, _ in scipy.io.whosmat(str(path), appendmat=False)}
    with h5py.File(path, "r") as file:  # HDF5 lists MATLAB's axes in reverse
        return {name: getattr(item, "shape", ())[::-1] for name, item in file.items()}


def _find_capture(path: Path) -> tuple[str, tuple[int, int]]:
    shapes = _shapes(path)
    name = next((name for name in _WHITE_OF_VARIABLE if name in shapes), None)
    if name is None:
        raise ValueError(f"it has none of the variables {', '.join(_WHITE_OF_VARIABLE)}")
    shape = shapes[name]
    if len(shape) != 3 or shape[2] != 4:
        raise ValueError(f"'{name}' has shape {shape}, not (H, W, 4)")
    return name, (shape[0], shape[1])


def _load(path: Path, name: str) -> np.ndarray:
    if not h5py.is_hdf5(path):
        return scipy.io.loadmat(str(path), appendmat=False, variable_names=[name])[name]
    with h5py.File(path, "r") as file:
        return file[name][()].T


def read_size(path: Path) -> tuple[int, int]:
    """Height and width, from the header alone."""
    with _naming(path):
        return _find_capture(path)[1]


def count_pixels(path: Path) -> int:
    height, width = read_size(path)
    return height * width


def read_rgb(path: Path) -> np.ndarray:
    """(H, W, 3) float32 camera RGB on [0, 1], with the two greens averaged."""
    with _naming(path):
        name, _ = _find_capture(path)
        planes = _load(path, name)
        rgb = planes[..., [0, 1, 3]].astype(np.float32, order="C")
        rgb[..., 1] = (rgb[..., 1] + planes[..., 2]) / 2
        if not np.isfinite(rgb).all():
            raise ValueError(f"'{name}' holds NaN or infinite values")
    rgb /= _WHITE_OF_VARIABLE[name]
    return rgb.clip(0, 1, out=rgb)
