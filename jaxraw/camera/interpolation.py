"""Filling in a mosaic's missing colours without a network."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jaxraw.ops.filters import separable

_REACH = 3  # the widest gap in any pattern


def same_colour_mean(
    values: jax.Array, indicators: jax.Array, taps: Sequence[float] | jax.Array
) -> jax.Array:
    """(N, H, W, 3): each colour's samples in (N, H, W) `values`, averaged under a window."""

    def blurred(plane: jax.Array) -> jax.Array:
        return separable(plane[..., None], taps, "constant")[..., 0]

    # Colour by colour, as rows of one plane vectorise and three channels do not.
    known = jnp.unstack(indicators, axis=-1)
    return jnp.stack([blurred(values * k) / jnp.maximum(blurred(k), 1e-12) for k in known], -1)


def _along(planes: jax.Array, known: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
    """Linear between the nearest known samples on `axis`; also, where there were any."""
    padding = [(_REACH, _REACH) if index == axis else (0, 0) for index in range(planes.ndim)]
    padded = lax.optimization_barrier((jnp.pad(planes, padding), jnp.pad(known, padding)))
    total = weight = jnp.zeros_like(planes)
    for direction in (-1, 1):
        nearest = closeness = jnp.zeros_like(planes)
        for distance in range(_REACH, 0, -1):
            start = _REACH + direction * distance
            there, found = (
                lax.slice_in_dim(each, start, start + planes.shape[axis], axis=axis)
                for each in padded
            )
            nearest = jnp.where(found, there, nearest)
            closeness = jnp.where(found, 1 / distance, closeness)
        total, weight = total + closeness * nearest, weight + closeness
    return jnp.where(known, planes, total / jnp.maximum(weight, 1e-12)), known | (weight > 0)


def bilinear(values: jax.Array, colours: jax.Array) -> jax.Array:
    """(N, H, W) to (N, H, W, 3), between the nearest samples of each colour.

    On Single-Bayer this is the textbook method. On Quad and Nona too it is exact on ramps.
    """
    known = jax.nn.one_hot(colours, 3, dtype=bool)
    planes = values[..., None] * known
    across, in_row = _along(planes, known, 2)
    down, in_column = _along(planes, known, 1)
    count = in_row.astype(planes.dtype) + in_column
    direct = (across * in_row + down * in_column) / jnp.maximum(count, 1)
    return jnp.where(count > 0, direct, _along(across, in_row, 1)[0])
