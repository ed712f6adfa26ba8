"""One image over several CPU cores, as a band of rows each.

XLA can split most operations by itself, but not the slices that the 3x3 forms are made of.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

LEAST_ROWS = 32  # of a band; with fewer, waiting for the neighbours outweighs the gain


def in_bands(
    conv3x3: Callable[[jax.Array, jax.Array], jax.Array],
    mesh: Mesh,
    x: jax.Array,
    kernel: jax.Array,
) -> jax.Array:
    """`conv3x3(x, kernel)`, with each device borrowing a row from either neighbour."""
    (axis,), height = mesh.axis_names, x.shape[1]
    downwards = [(band, band + 1) for band in range(mesh.size - 1)]
    upwards = [(below, above) for above, below in downwards]

    def one_band(band: jax.Array, kernel: jax.Array) -> jax.Array:
        # The outermost bands receive nothing, which reads as the padding's zeros.
        above = jax.lax.ppermute(band[:, -1:], axis, downwards)
        below = jax.lax.ppermute(band[:, :1], axis, upwards)
        return conv3x3(jnp.concatenate([above, band, below], 1), kernel)[:, 1:-1]

    rows = PartitionSpec(None, axis)
    split = jax.shard_map(
        one_band, mesh=mesh, in_specs=(rows, PartitionSpec()), out_specs=rows, check_vma=False
    )
    return split(jnp.pad(x, [(0, 0), (0, -height % mesh.size), (0, 0), (0, 0)]), kernel)[:, :height]
