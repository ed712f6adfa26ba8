"""PSNR and SSIM of NHWC batches, one figure per image."""

from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp

from jaxraw.ops.filters import gaussian, separable


def psnr(codes: jax.Array, reference: jax.Array, peak: float) -> jax.Array:
    """Of integer codes. Equal images score as if one value were off by one, to stay finite."""
    chex.assert_equal_shape([codes, reference])
    squares = jnp.sum((codes - reference) ** 2, axis=(2, 3)).sum(1)
    return 10 * jnp.log10(float(peak) ** 2 * codes[0].size / jnp.maximum(squares, 1.0))


def _ssim(
    x: jax.Array, y: jax.Array, peak: float, taps: Sequence[float] | jax.Array, correction: float
) -> jax.Array:
    """Written in the images' sum and difference, which float32 holds better than the usual form."""
    chex.assert_equal_shape([x, y])

    def moments(z: jax.Array) -> tuple[jax.Array, jax.Array]:
        mean = separable(z, taps)
        return mean**2, correction * (separable(z**2, taps) - mean**2)

    level, spread = moments((x + y) / peak)
    level_gap, spread_gap = moments((x - y) / peak)
    luminance = 1 - 2 * level_gap / (level + level_gap + 2 * 0.01**2)
    structure = 1 - 2 * spread_gap / (spread + spread_gap + 2 * 0.03**2)
    return jnp.mean(luminance * structure, axis=(2, 3)).mean(1)


def gaussian_ssim(x: jax.Array, y: jax.Array, peak: float) -> jax.Array:
    """Wang et al. 2004: an 11x11 window of deviation 1.5, over the valid region."""
    return _ssim(x, y, peak, gaussian(1.5, 5), 1.0)


def uniform_ssim(x: jax.Array, y: jax.Array, peak: float) -> jax.Array:
    """scikit-image's default: a flat 7x7 window and sample covariance."""
    return _ssim(x, y, peak, [1 / 7] * 7, 49 / 48)
