"""Mosaic maskout and dead pixels (HDD, section 6)."""

import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxraw.camera.interpolation import same_colour_mean
from jaxraw.camera.mosaics import Mosaics, sample
from jaxraw.ops.filters import gaussian


def maskout(key: jax.Array, shape: tuple[int, ...], most: ArrayLike) -> jax.Array:
    """Pixels to hide in one mosaic: each at a rate that is itself uniform on [0, `most`]."""
    rate_key, pixel_key = jax.random.split(key)
    return jax.random.uniform(pixel_key, shape) < most * jax.random.uniform(rate_key)


def dead_pixels(key: jax.Array, shape: tuple[int, ...], share: float) -> jax.Array:
    """Exactly `share` of one mosaic's pixels, rounded down, all places being equally likely."""
    pixels = math.prod(shape)
    return (jax.random.permutation(key, pixels) < int(share * pixels)).reshape(shape)


def interpolate_dead(mosaics: Mosaics) -> Mosaics:
    """The paper's baseline: a 7x7 Gaussian mean of the live pixels of the same colour."""
    means = same_colour_mean(mosaics.values, mosaics.indicators(), gaussian(3.0, 3))
    values = jnp.where(mosaics.dead, sample(means, mosaics.colours), mosaics.values)
    return mosaics._replace(values=values, dead=jnp.zeros_like(mosaics.dead))
