"""Activations whose gradients are cheap on a CPU."""

import jax
import jax.numpy as jnp


@jax.custom_vjp
def relu(x: jax.Array) -> jax.Array:
    """Its gradient reads the output, which the next layer keeps anyway, and not a slow mask."""
    return jnp.maximum(x, 0)


relu.defvjp(lambda x: (relu(x),) * 2, lambda y, gradient: (jnp.where(y > 0, gradient, 0),))


def rectified(result: jax.Array, _: jax.Array) -> jax.Array:
    """`relu`, as a convolution's `then`."""
    return relu(result)


def unchanged(result: jax.Array, _: jax.Array) -> jax.Array:
    return result
