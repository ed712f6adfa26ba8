"""BM3D (Dabov et al. 2007) on raw planes, between a variance-stabilising transform and its inverse.

The `bm3d` package does the filtering. Its licence allows non-commercial use only.
"""

import dataclasses
import functools
from types import ModuleType
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from jaxraw.errors import import_extra
from jaxraw.models.contract import PLANES
from jaxraw.models.entry import Entry
from jaxraw.models.host import for_each_image
from jaxraw.models.planes import COLOURS, noise_of

# Orthonormal, so that noise stays white. Blocks are matched on the first, the planes' sum.
_OPPONENT = np.array([[1, 1, 1, 1], [1, 0, 0, -1], [1, -1, -1, 1], [0, 1, -1, 0]], float)
_OPPONENT /= np.linalg.norm(_OPPONENT, axis=1, keepdims=True)
_LEAST_SIDE = 16  # two of its blocks
_LEAST_VARIANCE = 1e-12
_DRAWS = scipy.special.ndtri((np.arange(2000) + 0.5) / 2000)  # a Gaussian's quantiles
_LEVELS = 256


def stabilise(x: np.ndarray, shot: float, read: float) -> np.ndarray:
    """The generalised Anscombe transform, less its value at black, so that `shot` may be 0."""
    at_black = 3 / 8 * shot**2 + read
    x = np.maximum(x, -at_black / shot) if shot else x
    return 2 * x / (np.sqrt(np.maximum(shot * x + at_black, 0)) + np.sqrt(at_black))


def unbiased_inverse(
    means: np.ndarray, shot: float, read: float, white: float = 1.0, floor: float = -np.inf
) -> np.ndarray:
    """The levels in [0, `white`] whose noisy samples, once stabilised, have these means.

    This is the exact unbiased inverse (Makitalo and Foi 2013), integrated for the camera's
    Gaussian noise and for samples that were clipped at `floor`.
    """
    levels = white * np.linspace(0, 1, _LEVELS) ** 2
    samples = levels[:, None] + np.sqrt(shot * levels + read)[:, None] * _DRAWS
    return np.interp(means, stabilise(np.maximum(samples, floor), shot, read).mean(1), levels)


def _denoise(library: ModuleType, planes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    if noise.max() <= _LEAST_VARIANCE:
        return planes
    figures = [(max(shot, 0), max(read, _LEAST_VARIANCE)) for shot, read in noise.T[COLOURS]]
    stable = np.stack([stabilise(planes[..., i], *figures[i]) for i in range(4)], -1) @ _OPPONENT.T
    height, width, _ = planes.shape
    lacking = [(0, max(0, _LEAST_SIDE - side)) for side in (height, width)]
    scale = max(np.ptp(stable[..., 0]), 1)  # its thresholds are for images on [0, 1]
    filtered = library.bm3d(np.pad(stable / scale, [*lacking, (0, 0)], "symmetric"), 1 / scale)
    means = scale * filtered[:height, :width] @ _OPPONENT
    limits = max(planes.max(), 1), 0 if planes.min() == 0 else -np.inf
    return np.stack([unbiased_inverse(means[..., i], *figures[i], *limits) for i in range(4)], -1)


class BM3D(nn.Module):
    """`noise` is `(shot, read)`. Without it, each image's is estimated from that image."""

    on_host: ClassVar[bool] = True

    def __call__(self, planes: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        denoise = functools.partial(_denoise, import_extra("bm3d", "bm3d"))
        return for_each_image(denoise, planes.shape, planes, jnp.stack(noise_of(planes, noise), 1))


ENTRIES = {"bm3d": Entry("BM3D", BM3D, dataclasses.replace(PLANES, noise_input=True))}
