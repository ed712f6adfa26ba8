"""The gradient reversal layer (Ganin and Lempitsky 2015)."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


@jax.custom_vjp
def reverse_gradient(x: jax.Array, strength: ArrayLike) -> jax.Array:
    """The identity, whose gradient is multiplied by `-strength`."""
    return x


reverse_gradient.defvjp(
    lambda x, strength: (x, strength), lambda strength, gradient: (-strength * gradient, None)
)


def reversal_strength(progress: ArrayLike) -> jax.Array:
    """Rises from 0 to 1 as `progress`, the share of training done, does."""
    return 2 / (1 + jnp.exp(-10 * progress)) - 1
