"""The geometry and the left half of a before/after picture."""

from typing import NamedTuple

import numpy as np

from jaxraw.camera.patterns import Pattern
from jaxraw.errors import InputError
from jaxraw.files.pictures import upright
from jaxraw.files.raw_record import Box, Raw

_CONTEXT = 96  # pixels around the crop, so that it comes out as it would in the whole image
_GAP = 8


class Crop(NamedTuple):
    """A rectangle of the upright picture. Without a corner, it is in the middle."""

    width: int
    height: int
    corner: tuple[int, int] | None = None  # left, top


def on_sensor(crop: Crop, raw: Raw) -> Box:
    """Where `crop` lies in the mosaic. What overhangs the picture is left off."""
    grids: tuple[np.ndarray, ...] = np.indices(raw.mosaic.shape, sparse=True)
    rows, columns = (
        upright(np.broadcast_to(grid, raw.mosaic.shape)[raw.crop.slices], raw.orientation)
        for grid in grids
    )
    height, width = rows.shape
    middle = max(width - crop.width, 0) // 2, max(height - crop.height, 0) // 2
    left, top = crop.corner or middle
    if not (0 <= left < width and 0 <= top < height and min(crop[:2]) > 0):
        raise InputError(f"the crop holds nothing of the picture, which is {width}x{height}")
    wanted = Box(left, top, crop.width, crop.height).slices
    rows, columns = rows[wanted], columns[wanted]
    return Box(int(columns.min()), int(rows.min()), int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1)


def with_context(box: Box, height: int, width: int) -> Box:
    """`box` and its surroundings, starting on a multiple of every pattern's and model's period."""
    left, top = (max(start // _CONTEXT - 1, 0) * _CONTEXT for start in box[:2])
    right = min(box.left + box.width + _CONTEXT, width)
    bottom = min(box.top + box.height + _CONTEXT, height)
    return Box(left, top, right - left, bottom - top)


def interpolate(mosaic: np.ndarray, cfa: Pattern) -> np.ndarray:
    """(H, W, 3) by bilinear interpolation of each colour, with all the noise left in."""
    import jax  # not above, so that a bad request is refused without waiting for it

    from jaxraw.camera.interpolation import bilinear

    return np.array(jax.jit(bilinear)(mosaic[None], cfa.colours(*mosaic.shape)[None]))[0]


def side_by_side(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    gap = np.full((len(before), _GAP, 3), np.iinfo(before.dtype).max, before.dtype)
    return np.hstack([before, gap, after])
