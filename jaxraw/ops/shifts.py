"""Convolutions on a CPU as sums of shifted copies: depthwise ones, and those with few channels."""

import itertools

import jax
import jax.numpy as jnp
from jax import lax

from jaxraw.ops.winograd import adjoint

_FOLDED_ROWS = 4


def _shifted(x: jax.Array, extra_rows: int = 0) -> list[jax.Array]:
    """The nine copies of `x` that a 3x3 kernel reads, row by row."""
    height, width = x.shape[1] + extra_rows, x.shape[2]
    # Fused into its readers, the padding would cost a bounds check for every tap.
    padded = lax.optimization_barrier(jnp.pad(x, [(0, 0), (1, 1 + extra_rows), (1, 1), (0, 0)]))
    taps = itertools.product(range(3), repeat=2)
    return [padded[:, i : i + height, j : j + width] for i, j in taps]


def _weighted_sum(copies: list[jax.Array], kernel: jax.Array) -> jax.Array:
    terms = [copy * tap for copy, tap in zip(copies, kernel.reshape(9, -1), strict=True)]
    return sum(terms[1:], terms[0])


def depthwise_forward(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _weighted_sum(_shifted(x), kernel)


def depthwise_backward(
    x: jax.Array, kernel: jax.Array, dy: jax.Array
) -> tuple[jax.Array, jax.Array]:
    extra_rows = -x.shape[1] % _FOLDED_ROWS
    copies = _shifted(dy, extra_rows)[::-1]
    dx = _weighted_sum(copies, kernel)[:, : x.shape[1]]
    x = jnp.pad(x, [(0, 0), (0, extra_rows), (0, 0), (0, 0)])

    def folded(copy: jax.Array) -> jax.Array:
        # XLA writes out what it reduces, so a few rows are first added elementwise.
        rows = [slice(row, None, _FOLDED_ROWS) for row in range(_FOLDED_ROWS)]
        terms = [copy[:, row] * x[:, row] for row in rows]
        return sum(terms[1:], terms[0])

    return dx, jnp.stack([folded(copy) for copy in copies]).sum((1, 2, 3)).reshape(kernel.shape)


def thin_forward(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _kernel_gradient(x: jax.Array, dy: jax.Array) -> jax.Array:
    gradient = jnp.einsum("nhwc,nhwo->co", jnp.concatenate(_shifted(x), -1), dy)
    return gradient.reshape(3, 3, x.shape[-1], dy.shape[-1])


def thin_backward(x: jax.Array, kernel: jax.Array, dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA's own gradient convolutions are a hundred times slower inside a loop."""
    copy_x = x.shape[-1] <= dy.shape[-1]
    gradient = _kernel_gradient(x, dy) if copy_x else adjoint(_kernel_gradient(dy, x))
    return thin_forward(dy, adjoint(kernel)), gradient
