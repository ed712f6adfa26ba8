"""A user's map of bad pixels: a picture, a NumPy array, or a list of positions."""

import re
from pathlib import Path

import numpy as np

from jaxraw.errors import InputError
from jaxraw.files import pictures
from jaxraw.files.mosaic_arrays import load_npy

_POSITION = re.compile(r"(\d+)[\s,;]+(\d+)([\s,;]+\d+)?[\s,;]*")  # dcraw's lists add a time
_MOST_DEAD = 0.5


def _from_list(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    dead = np.zeros(shape, bool)
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        line = line.partition("#")[0].strip()
        if not line:
            continue
        position = _POSITION.fullmatch(line)
        if not position or int(position[1]) >= shape[1] or int(position[2]) >= shape[0]:
            raise InputError(f"line {number} is not a column and a row inside the image")
        dead[int(position[2]), int(position[1])] = True
    return dead


def read_dead_map(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """(H, W) bool. In a picture or an array, whatever is not zero is bad."""
    try:
        if path.suffix.lower() in (".jpg", ".jpeg"):
            raise InputError("JPEG smears single pixels; save it as a PNG")
        if path.suffix.lower() == ".npy":
            dead = np.asarray(load_npy(path)) != 0
        elif path.suffix.lower() in pictures.SUFFIXES:
            dead = np.asarray(pictures.read_picture(path).any(axis=-1))
        else:
            dead = _from_list(path, shape)
        if dead.shape != shape:
            raise InputError(f"it has shape {dead.shape}, and the mosaic {shape}")
        if dead.mean() > _MOST_DEAD:
            raise InputError("it marks most pixels as bad; good pixels must be zero")
    except InputError as error:
        raise InputError(f"the map of dead pixels {path}: {error}") from error
    return dead
