"""The 1x1 convolution on a CPU, as bare matrix products.

Left to itself, XLA fuses their neighbours into them or into transposed copies of their
operands, at several times the cost of the product.
"""

import jax
from jax import lax

from jaxraw.ops.products import products_by_run, run_length


def _rows(x: jax.Array) -> jax.Array:
    return lax.optimization_barrier(x.reshape(-1, x.shape[-1]))


def _contract(a: jax.Array, b: jax.Array, axes: tuple[int, int]) -> jax.Array:
    return lax.optimization_barrier(lax.dot_general(a, b, (([axes[0]], [axes[1]]), ([], []))))


def forward(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _contract(_rows(x), kernel[0, 0], (1, 0)).reshape(*x.shape[:-1], -1)


def products(a: jax.Array, b: jax.Array) -> jax.Array:
    """Every channel of `a` times every channel of `b`, summed over all else."""
    # The left operand is the slow one to repack, unless it is smaller than the result.
    if b.shape[-1] < a.shape[-1] and b.shape[-1] < a.size // a.shape[-1]:
        return products(b, a).T
    if run := run_length(a, b):
        return products_by_run(a, b, run).sum(0)
    return _contract(_rows(a), _rows(b), (0, 0))


def backward(x: jax.Array, kernel: jax.Array, dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    dx = _contract(_rows(dy), kernel[0, 0], (1, 1))
    return dx.reshape(x.shape), products(x, dy).reshape(kernel.shape)
