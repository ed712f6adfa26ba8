"""The 1x1 convolution on a CPU, as bare matrix products.

Left to itself, XLA fuses their neighbours into them or into transposed copies of their
operands, at several times the cost of the product.
"""

import jax
from jax import lax


def _rows(x: jax.Array) -> jax.Array:
    return lax.optimization_barrier(x.reshape(-1, x.shape[-1]))


def _contract(a: jax.Array, b: jax.Array, axes: tuple[int, int]) -> jax.Array:
    return lax.optimization_barrier(lax.dot_general(a, b, (([axes[0]], [axes[1]]), ([], []))))


def forward(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _contract(_rows(x), kernel[0, 0], (1, 0)).reshape(*x.shape[:-1], -1)


def backward(x: jax.Array, kernel: jax.Array, dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    dy = _rows(dy)
    dx = _contract(dy, kernel[0, 0], (1, 1))
    return dx.reshape(x.shape), _contract(_rows(x), dy, (0, 0)).reshape(kernel.shape)
