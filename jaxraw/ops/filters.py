"""Fixed separable filters over NHWC arrays."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike


def gaussian(sigma: ArrayLike, radius: int) -> jax.Array:
    taps = jnp.exp(-0.5 * (jnp.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def separable(x: jax.Array, taps: Sequence[float] | jax.Array, edge: str = "valid") -> jax.Array:
    """Filters rows and columns. `edge` is a mode of `jnp.pad`, or `valid` for a smaller result."""
    if edge != "valid":
        margin = (len(taps) // 2,) * 2
        x = jnp.pad(x, [(0, 0), margin, margin, (0, 0)], edge)
    for axis in (1, 2):
        x = lax.optimization_barrier(x)  # or XLA would work `x` out again for every tap
        size = x.shape[axis] - len(taps) + 1
        terms = [tap * lax.slice_in_dim(x, i, i + size, axis=axis) for i, tap in enumerate(taps)]
        x = sum(terms[1:], terms[0])
    return x
