"""Each CPU core's share of the images: some of a batch, or a band of one image's rows.

XLA can split most operations by itself, but not the loops and slices that CPU forms are made of.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import PartitionSpec

from jaxraw.ops import mode
from jaxraw.ops.bundles import Bundle
from jaxraw.ops.devices import AXIS

LEAST_ROWS = 32  # of a band; with fewer, waiting for the neighbours outweighs the gain


def share(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape of one core's part of an NHWC array, if that divides evenly."""
    now = mode.current()
    axis = int(now.banded)
    part, left = divmod(shape[axis], now.mesh.size if now.mesh else 1)
    return None if left else (*shape[:axis], part, *shape[axis + 1 :])


def on_each(function: Callable[[Any, Any], Any], maps: Any, each: Any = None) -> Any:
    """Maps from `function` of a core's part of the `maps`, and of `each` its images' rows."""
    now = mode.current()
    if now.mesh is None:
        return function(maps, each)
    images = PartitionSpec(AXIS)
    parts = (PartitionSpec(None, AXIS), PartitionSpec()) if now.banded else (images, images)
    split = jax.shard_map(
        function, mesh=now.mesh, in_specs=parts, out_specs=parts[0], check_vma=False
    )
    with mode.using(mesh=None):
        return split(maps, each)


def apart(function: Callable[[Any, Any], Any], weights: Any, batches: Any) -> Any:
    """`function(weights, batches)`, in which images do not interact and every result is a batch.

    Cores then meet only to add their gradients up. They would do so once for each array, at
    0.1 ms a time, so the small ones travel as one.
    """
    if mode.current().mesh is None:
        return function(weights, batches)
    bundle = Bundle.of(weights)
    return on_each(lambda batches, _: function(bundle.opened(), batches), batches)


def neighbours(band: jax.Array, rows: int = 1) -> tuple[jax.Array, jax.Array]:
    """The `rows` above a band and those below it, which are zeros outside the image."""
    downwards = [(core, core + 1) for core in range(lax.axis_size(AXIS) - 1)]
    above = lax.ppermute(band[:, -rows:], AXIS, downwards)
    return above, lax.ppermute(band[:, :rows], AXIS, [pair[::-1] for pair in downwards])


def with_neighbours(band: jax.Array, rows: int) -> jax.Array:
    if not rows:
        return band
    above, below = neighbours(band, rows)
    return jnp.concatenate([above, band, below], 1)


def index() -> jax.Array:
    return lax.axis_index(AXIS)


def has_neighbours() -> jax.Array:
    """Whether there is a band above this core's, and whether there is one below."""
    return index() != jnp.array([0, lax.axis_size(AXIS) - 1])


def in_bands(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """`function` of each core's band of `x`, which is made to divide with rows of zeros."""
    padded = jnp.pad(x, [(0, 0), (0, -x.shape[1] % mode.current().bands), (0, 0), (0, 0)])
    return on_each(lambda band, _: function(band), padded)[:, : x.shape[1]]
