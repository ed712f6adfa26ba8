"""Finds hot and dead pixels, and leaves stars and glints alone.

A defect is confined to its own pixel. Light has come through a lens, so even a star also lifts the
pixels that touch it, whatever their colour. This module needs only NumPy.
"""

import numpy as np
from numpy.typing import ArrayLike

from jaxraw.camera.patterns import Pattern

_DEVIATIONS = 6.0  # by which a defect stands clear of every neighbour of its colour
_LEAST_STEP = 0.01  # and of full scale, for images with next to no noise
_LEAST_CONTRAST = 0.3  # and of the darker of the two
_OVER_TEXTURE = 3.0  # and times the spread among those neighbours
_DEAD_RESPONSE = 0.2  # a dark pixel that gives more than this of its neighbours' light may be dirt
_NEIGHBOURS = 8
_HALO_SHARE, _HALO_DEVIATIONS = 0.05, 3.5  # what four touching pixels must add up to, to be light
_SIDES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
_CORNERS = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
_STRIP_ROWS = 48


def _reflect(index: np.ndarray, size: int | np.ndarray, period: int) -> np.ndarray:
    """Takes indices beyond the border to the same site inside, but not to the pixel they left."""
    index = np.where(index < 0, index + 2 * period, index)
    return np.where(index >= size, index - 2 * period, index).clip(0, size - 1)


def _suspects(mosaic: np.ndarray, period: int, shot: float, read: float) -> np.ndarray:
    """(N, 2): a quick screen for pixels beyond the same site of the four tiles around them."""
    height, width = mosaic.shape
    columns = _reflect(np.arange(-period, width + period), width, period)
    found = []
    for top in range(0, height, _STRIP_ROWS):
        rows = np.arange(top - period, min(top + _STRIP_ROWS, height) + period)
        padded = mosaic[_reflect(rows, height, period)].take(columns, axis=1)
        inner, before, after = slice(period, -period), slice(-2 * period), slice(2 * period, None)
        centre, above, below = padded[inner, inner], padded[before, inner], padded[after, inner]
        left, right = padded[inner, before], padded[inner, after]
        most = np.maximum(np.maximum(above, below), np.maximum(left, right))
        fewest = np.minimum(np.minimum(above, below), np.minimum(left, right))
        step = np.maximum(centre - most, fewest - centre)
        beyond = (step > _LEAST_STEP) & (step**2 > (_DEVIATIONS / 2) ** 2 * (shot * fewest + read))
        found.append(np.flatnonzero(beyond) + top * width)
    return np.column_stack(np.divmod(np.concatenate(found), width))


def _around(mosaic: np.ndarray, cfa: Pattern, places: np.ndarray) -> np.ndarray:
    """(N, 8): the nearest pixels of the same colour as each of (N, 2) places, sorted by value."""
    period = cfa.period
    offsets = np.argwhere(np.ones((2 * period + 1, 2 * period + 1))) - period
    offsets = offsets[np.argsort(np.hypot(*offsets.T), kind="stable")][1:]
    nearest = np.empty((period, period, _NEIGHBOURS, 2), int)
    tile = np.array(cfa.tile)
    for site in np.ndindex(period, period):
        same = tile[tuple(((site + offsets) % period).T)] == tile[site]
        nearest[site] = offsets[same][:_NEIGHBOURS]
    spots = places[:, None] + nearest[tuple((places % period).T)]
    rows, columns = (_reflect(spots[..., axis], mosaic.shape[axis], period) for axis in (0, 1))
    return np.sort(mosaic[rows, columns], axis=1)


def find_hot_pixels(
    mosaic: np.ndarray, cfa: str | Pattern, noise: tuple[ArrayLike, ArrayLike]
) -> np.ndarray:
    """(H, W) bool: the lone pixels, bright or dark, that neither light nor noise explains."""
    cfa = Pattern.of(cfa)
    shot, read = (np.broadcast_to(np.asarray(part, float), 3) for part in noise)

    def variance(level: np.ndarray, places: np.ndarray) -> np.ndarray:
        colour = np.array(cfa.tile)[tuple((places % cfa.period).T)]
        return shot[colour] * level.clip(0) + read[colour]

    def has_halo(places: np.ndarray, excess: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        halo, scatter = np.zeros((2, len(places)))
        for offset in offsets:
            beside = _reflect(places + offset, np.array(mosaic.shape), 1)
            background = np.median(_around(mosaic, cfa, beside), axis=1)
            halo += (mosaic[tuple(beside.T)] - background) * np.sign(excess)
            scatter += variance(background, beside)
        return halo > np.maximum(_HALO_SHARE * np.abs(excess), _HALO_DEVIATIONS * np.sqrt(scatter))

    def judge(places: np.ndarray) -> np.ndarray:
        value, others = mosaic[tuple(places.T)], _around(mosaic, cfa, places)
        darkest, usual, brightest = others[:, 0], others[:, _NEIGHBOURS // 2], others[:, -1]
        step = np.maximum(value - brightest, darkest - value)
        clear = (
            (np.abs(value - usual) > _DEVIATIONS * np.sqrt(variance(usual, places)) + _LEAST_STEP)
            & (step > _LEAST_CONTRAST * np.minimum(value, brightest))
            & (step > _OVER_TEXTURE * (others[:, -2] - others[:, 1]))
            & ((value > usual) | (value < _DEAD_RESPONSE * darkest))
        )
        places, excess = places[clear], (value - usual)[clear]
        return places[~(has_halo(places, excess, _SIDES) | has_halo(places, excess, _CORNERS))]

    suspects = _suspects(mosaic, cfa.period, float(shot.min()), float(read.min()))
    hot = np.zeros(mosaic.shape, bool)
    for batch in np.array_split(suspects, len(suspects) // 20_000 + 1):
        hot[tuple(judge(batch).T)] = True
    return hot
