"""Matrix products, and the precision of every inner product."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxraw.ops import mode

_RUNS = range(512, 127, -1)  # pixels, the best first


def precision(x: jax.Array) -> lax.Precision:
    """Accelerators round float32 operands unless told not to."""
    return lax.Precision.HIGHEST if x.dtype == jnp.float32 else lax.Precision.DEFAULT


def at_precision(function: Callable[..., jax.Array], a: jax.Array, b: jax.Array) -> jax.Array:
    """`function(a, b)` in the mode's type, as float32."""
    dtype = jnp.bfloat16 if mode.current().bfloat16 else jnp.float32
    return function(a.astype(dtype), b.astype(dtype)).astype(jnp.float32)


def einsum(subscripts: str, a: jax.Array, b: jax.Array) -> jax.Array:
    return at_precision(lambda a, b: jnp.einsum(subscripts, a, b, precision=precision(a)), a, b)


def _by_image(a: jax.Array, b: jax.Array, axes: tuple[int, int]) -> jax.Array:
    """The barriers keep XLA from transposing whole images."""
    a, b = (lax.optimization_barrier(x.reshape(len(x), -1, x.shape[-1])) for x in (a, b))
    dimensions = ([axes[0]], [axes[1]]), ([0], [0])
    return lax.optimization_barrier(lax.dot_general(a, b, dimensions, precision(a)))


def run_length(a: jax.Array, b: jax.Array) -> int:
    """How many pixels a CPU should multiply at once, so that it repacks them in its cache; or 0."""
    pixels, least = math.prod(a.shape[1:-1]), 2 * min(a.shape[-1], b.shape[-1])
    return next((run for run in _RUNS if pixels % run == 0 and run >= least), 0)


def products_by_run(a: jax.Array, b: jax.Array, run: int) -> jax.Array:
    """(runs, C, D): each channel of `a` times each of `b`, summed over each `run` of pixels."""
    return _by_image(a.reshape(-1, run, a.shape[-1]), b.reshape(-1, run, b.shape[-1]), (1, 1))


# Each of these two is the other's gradient, and JAX's own would be transposed.
@jax.custom_vjp
def _channel_products(a: jax.Array, b: jax.Array) -> jax.Array:
    if mode.current().cpu and a.dtype == jnp.float32 and (run := run_length(a, b)):
        return products_by_run(a, b, run).reshape(len(a), -1, a.shape[-1], b.shape[-1]).sum(1)
    return _by_image(a, b, (1, 1))


@jax.custom_vjp
def _mixed(x: jax.Array, matrices: jax.Array) -> jax.Array:
    return _by_image(x, matrices, (2, 1)).reshape(*x.shape[:-1], -1)


_channel_products.defvjp(
    lambda *operands: (_channel_products(*operands), operands),
    lambda operands, dy: (_mixed(operands[1], dy.mT), _mixed(operands[0], dy)),
)
_mixed.defvjp(
    lambda *operands: (_mixed(*operands), operands),
    lambda operands, dy: (_mixed(dy, operands[1].mT), _channel_products(operands[0], dy)),
)


def channel_products(a: jax.Array, b: jax.Array) -> jax.Array:
    """(N, C, D): each channel of NHWC `a` times each of `b`, summed over an image."""
    return at_precision(_channel_products, a, b)


def mixed_by_image(x: jax.Array, matrices: jax.Array) -> jax.Array:
    """A 1x1 convolution of each image with its own of the (N, C, D) `matrices`."""
    return at_precision(_mixed, x, matrices)
