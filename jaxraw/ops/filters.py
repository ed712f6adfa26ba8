"""Fixed separable filters over NHWC arrays."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxraw.ops import mode


def gaussian(sigma: ArrayLike, radius: int) -> jax.Array:
    taps = jnp.exp(-0.5 * (jnp.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def _convolved(x: jax.Array, taps: jax.Array) -> jax.Array:
    """As two depthwise convolutions, which other runtimes do far better than sums of slices."""
    channels = x.shape[-1]
    for shape in ((len(taps), 1, 1), (1, len(taps), 1)):
        x = lax.conv_general_dilated(
            x,
            jnp.broadcast_to(taps.reshape(*shape, 1), (*shape, channels)),
            (1, 1),
            "VALID",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=channels,
            precision=lax.Precision.HIGHEST,
        )
    return x


def separable(x: jax.Array, taps: Sequence[float] | jax.Array, edge: str = "valid") -> jax.Array:
    """Filters rows and columns. `edge` is a mode of `jnp.pad`, or `valid` for a smaller result."""
    if edge != "valid":
        margin = (len(taps) // 2,) * 2
        x = jnp.pad(x, [(0, 0), margin, margin, (0, 0)], edge)
    if mode.current().plain:
        return _convolved(x, jnp.asarray(taps, x.dtype))
    for axis in (1, 2):
        x = lax.optimization_barrier(x)  # or XLA would work `x` out again for every tap
        size = x.shape[axis] - len(taps) + 1
        terms = [taps[i] * lax.slice_in_dim(x, i, i + size, axis=axis) for i in range(len(taps))]
        x = sum(terms[1:], terms[0])
    return x
