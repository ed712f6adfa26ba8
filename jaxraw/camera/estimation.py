"""What a mosaic tells about its camera: noise, white balance and the size of its colour cells.

The noise estimate carries Ponomarenko's block method over to any filter pattern. The samples of
one colour in a block are written in an orthonormal basis that runs from smooth to rough. The
smoother coefficients pick the flattest blocks at each brightness and the roughest ones measure
them; noise in the two is independent, so picking does not bias the measurement.

This module needs only NumPy.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from jaxraw.camera.patterns import GREEN, Pattern
from jaxraw.errors import InputError

type NoiseLevels = tuple[float | np.ndarray, float | np.ndarray]  # (shot, read)

_BLOCK = 12  # a whole number of tiles of every pattern
_BLOCKS_WANTED = 20_000
_BINS, _BLOCKS_PER_BIN = 16, 24
_FLATTEST_SHARE, _FEWEST_KEPT = 0.03, 8
_TREND = 3  # a block's mean and two slopes, which say nothing about its texture
_MOST_CLIPPED = 0.6  # of a block
_NO_NOISE = 1e-14  # a variance that float32 cannot tell from none
_FLAT = 0.5  # of a point's weight
_COLOURS_DIFFER = 1.45  # as a ratio of variances


class _Points(NamedTuple):
    """Measured variance against brightness."""

    level: np.ndarray
    variance: np.ndarray
    weight: np.ndarray


def _blocks(mosaic: np.ndarray, period: int) -> np.ndarray:
    """(N, 12 * 12) blocks of one phase, spread evenly. In a small image they overlap."""
    if mosaic.ndim != 2 or min(mosaic.shape) < _BLOCK:
        raise InputError(
            f"estimating needs an (H, W) mosaic of at least {_BLOCK}x{_BLOCK}, not {mosaic.shape}"
        )
    step = period * math.ceil(math.sqrt(mosaic.size / _BLOCKS_WANTED) / period)
    return sliding_window_view(mosaic, (_BLOCK, _BLOCK))[::step, ::step].reshape(-1, _BLOCK**2)


def _by_colour(blocks: np.ndarray, cfa: Pattern) -> list[np.ndarray]:
    if not np.isfinite(blocks).all():
        raise InputError("the mosaic holds NaN or infinite values")
    colours = cfa.colours(_BLOCK, _BLOCK).ravel()
    return [blocks[:, colours == colour].astype(np.float32) for colour in range(3)]


def _basis(sites: np.ndarray) -> np.ndarray:
    """Orthonormal columns over (n, 2) positions: a plane first, then from smooth to rough."""
    distance = np.linalg.norm(sites[:, None] - sites[None], axis=-1)
    modes = np.linalg.eigh(np.exp(-distance / _BLOCK))[1][:, ::-1]
    plane = np.column_stack([np.ones(len(sites)), sites])
    return np.linalg.qr(np.column_stack([plane, modes[:, _TREND:]]))[0].astype(np.float32)


def _unclip(gap: np.ndarray, deviation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian's distance from a clipping level and its deviation, from those seen after it."""
    z = np.linspace(-1, 4, 101)
    kept = np.array([(1 + math.erf(one / math.sqrt(2))) / 2 for one in z])
    mean = z * kept + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    spread = np.sqrt(z * mean + kept - mean**2)
    true = deviation / np.interp(gap / deviation, mean / spread, spread)
    return gap - true * np.interp(gap / deviation, mean / spread, mean - z), true


def _measure(samples: np.ndarray, sites: np.ndarray) -> _Points:
    """One point for each band of brightness in one colour's (N, n) samples."""
    low, high = samples.min(), samples.max()
    clipped = ((samples == low) | (samples == high)).mean(axis=1)
    samples = samples[clipped < _MOST_CLIPPED]
    levels = samples.mean(axis=1)
    coefficients = ((samples - levels[:, None]) @ _basis(sites))[:, _TREND:]
    rough = len(sites) // 3
    points = []
    bins = min(max(len(samples) // _BLOCKS_PER_BIN, 1), _BINS)
    for band in np.array_split(np.argsort(levels), bins) if len(samples) else ():
        energy = coefficients[band]
        if len(band) >= _BLOCKS_PER_BIN:  # sites of unequal gain are a pattern, not noise
            energy = energy - np.median(energy, axis=0)
        texture = np.mean(energy[:, :-rough] ** 2, axis=1)
        order = np.argsort(texture)
        flattest = order[: max(round(_FLATTEST_SHARE * len(band)), _FEWEST_KEPT)]
        # The median of a mean of squared Gaussians lies this far below its expectation.
        variance = np.median(np.mean(energy[flattest, -rough:] ** 2, axis=1))
        variance = variance / (1 - 2 / (9 * rough)) ** 3 + _NO_NOISE
        # Where even the flattest blocks have more smooth than rough energy, it is texture.
        flatness = variance / max(texture[flattest].mean(), variance)
        points.append((levels[band[flattest]].mean(), variance, flatness**2))
    level, variance, weight = np.array(points, float).reshape(-1, 3).T
    above_black, deviation = _unclip(level - low, np.sqrt(variance))
    below_white, deviation = _unclip(high - low - above_black, deviation)
    return _Points((high - below_white).clip(0), deviation**2, weight)


def _fit(points: _Points) -> tuple[float, float]:
    """The line under the points: texture can only raise one, so those above it count less."""
    if not points.level.size:
        return 0.0, 0.0
    knees = np.geomspace(1e-4, 10, 61)  # the level at which shot noise equals read noise
    ratios = np.log(points.variance / (points.level + knees[:, None]))
    shots = np.quantile(ratios, np.linspace(0, 1, 49), axis=1)  # (candidates, knees)
    excess = (ratios - shots[..., None]) / 0.15
    cost = np.where(excess > 0, np.log1p(excess**2), 3 * np.log1p(excess**2 / 2)) @ points.weight
    # Among equally good lines, as for a flat image, prefer a usual sensor's.
    cost += 0.01 * points.weight.mean() * np.log(knees / 0.01) ** 2
    best = np.unravel_index(cost.argmin(), cost.shape)
    shot = math.exp(shots[best])
    return shot, float(shot * knees[best[1]])


def _gain(points: _Points, shot: float, read: float) -> float:
    """How many times the variance of this line a colour's points have."""
    ratios = points.variance / (shot * points.level + read)
    return float(np.quantile(ratios, 0.25, weights=points.weight, method="inverted_cdf"))


def estimate_noise(
    mosaic: ArrayLike, cfa: str | Pattern, dead: np.ndarray | None = None
) -> NoiseLevels:
    """`(shot, read)` of an (H, W) mosaic on [0, 1], whose variance is `shot * x + read`.

    Both are numbers, unless the colours clearly differ, as they do after white balance; then
    each is an array for R, G and B. Blocks with a `dead` pixel are avoided where there are others.
    """
    cfa = Pattern.of(cfa)
    blocks = _blocks(np.asarray(mosaic), cfa.period)
    if dead is not None:
        defects = _blocks(dead, cfa.period).sum(axis=1)
        blocks = blocks[defects <= np.quantile(defects, 0.1)]
    colours = cfa.colours(_BLOCK, _BLOCK)
    measured = [
        _measure(samples, np.argwhere(colours == colour))
        for colour, samples in enumerate(_by_colour(blocks, cfa))
    ]
    shot, read = _fit(_Points(*map(np.concatenate, zip(*measured, strict=True))))
    # Texture also differs by colour, so only flat blocks can show that the noise does.
    if all(np.sum(points.weight > _FLAT) >= _BINS // 2 for points in measured):
        gains = [_gain(points, shot, read) for points in measured]
        if max(gains) > _COLOURS_DIFFER * min(gains):
            shots, reads = np.array([_fit(points) for points in measured]).T
            return shots, reads
    return shot, read


def estimate_white_balance(mosaic: ArrayLike, cfa: str | Pattern) -> np.ndarray:
    """Gains for R, G and B, with green at 1, that make the unclipped scene grey on average.

    Bright parts count for more (the shades-of-grey rule), since they are more often neutral.
    """
    cfa = Pattern.of(cfa)
    samples = _by_colour(_blocks(np.asarray(mosaic), cfa.period), cfa)
    means = np.stack([one.mean(axis=1, dtype=float) for one in samples], axis=1)
    means = means[means.max(axis=1) < 0.9].clip(0)
    light = np.sum(means**4, axis=0) ** (1 / 4)
    if not (light > 1e-4).all():
        return np.ones(3)
    return np.clip(light[GREEN] / light, 1 / 8, 8)


def estimate_cells(mosaic: np.ndarray, cfa: Pattern) -> Pattern:
    """`cfa`, or its Quad or Nona form if that is plainly what the mosaic has.

    Phones often label their full-resolution files with the 2x2 pattern of the binned ones.
    """
    height, width = (side // _BLOCK * _BLOCK for side in mosaic.shape)
    if cfa.family != "single" or min(height, width) < 4 * _BLOCK:
        return cfa
    means = _blocks(mosaic, _BLOCK).mean(axis=0, dtype=float)
    if means.std() <= 0.02 * abs(means.mean()):
        return cfa
    for prefix in ("quad_", "nona_"):
        larger = Pattern.of(prefix + cfa.name)
        colours = larger.colours(_BLOCK, _BLOCK).ravel()
        explained = (np.bincount(colours, means) / np.bincount(colours))[colours]
        if np.var(means - explained) < 0.1 * means.var():
            return larger
    return cfa
