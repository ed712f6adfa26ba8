import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxraw.ops.reversal import reversal_strength, reverse_gradient


@pytest.mark.parametrize("strength", [0.0, 0.3, 1.0])
def test_values_pass_and_gradients_are_reversed_and_scaled(strength):
    x = jnp.array([1.0, -2.0, 3.0])
    loss = jax.jit(jax.value_and_grad(lambda x, s: jnp.sum(reverse_gradient(x, s) ** 2)))
    value, gradient = loss(x, strength)
    assert value == 14
    np.testing.assert_allclose(gradient, -strength * 2 * x)


@pytest.mark.parametrize("progress", [0.0, 0.1, 0.5, 1.0])
def test_the_schedule_is_a_hyperbolic_tangent(progress):
    assert reversal_strength(progress) == pytest.approx(math.tanh(5 * progress), abs=1e-6)
