import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxraw.tasks import losses
from jaxraw.tasks.consistency import consistency_losses
from jaxraw.tasks.optimiser import Optimiser
from tests import parity

SCENES, SENSORS = 3, 3


def as_loops(stages):
    """Equations 6 and 7, on features indexed by [scene, sensor]."""
    terms = {"intra": [], "inter": []}
    for u, v in stages:
        for m, n in itertools.product(range(SCENES), repeat=2):
            for i, j in itertools.combinations(range(SENSORS), 2):
                relation = (v[m, i] - v[n, j]) - (u[m, i] - u[n, j])
                terms["intra" if m == n else "inter"].append(jnp.abs(relation).mean())
    return {name: jnp.stack(values).mean() for name, values in terms.items()}


def as_rows(stages):
    scene, sensor = np.divmod(np.minimum(np.arange(11), 8), SENSORS)
    padding = 100 * np.arange(2.0).reshape(2, 1, 1, 1)

    def rows(x):
        flat = x.reshape(-1, *x.shape[2:])
        return jnp.concatenate([flat, flat[:2] * padding])

    return consistency_losses(jax.tree.map(rows, stages), scene, sensor, np.arange(11) < 9)


@pytest.mark.parametrize("name", ["intra", "inter"])
def test_consistency_and_its_gradient_follow_the_equations(name):
    rng = np.random.default_rng(0)
    stages = [tuple(rng.normal(1, 1, (2, SCENES, SENSORS, side, side, 2))) for side in (2, 4)]
    found = jax.jit(jax.value_and_grad(lambda stages: as_rows(stages)[name]))(stages)
    expected = jax.value_and_grad(lambda stages: as_loops(stages)[name])(stages)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), found, expected)


def test_the_psnr_loss_matches_the_authors(shared):
    vector = parity.arrays(shared, "mssidd_protocol")
    loss = losses.weighted({"psnr": 1.0}, vector["pred"], vector["gt"], np.ones(2, bool))
    assert loss == pytest.approx(vector["psnr_loss"], abs=1e-4)


def test_losses_are_weighted_and_padding_is_left_out():
    errors = np.float32([0.1, -0.3, 9]).reshape(3, 1, 1, 1) * np.ones((2, 2, 3), np.float32)
    loss = losses.weighted({"l1": 2, "sse": 0.5, "psnr": 0}, errors, 0 * errors, np.arange(3) < 2)
    assert loss == pytest.approx(2 * 0.2 + 0.5 * 12 * 0.05)


def test_the_papers_schedule_is_a_cosine_with_no_warm_up():
    schedule = Optimiser(100_000, "adamw", 1e-3, 1e-7, 0.0, (0.9, 0.9), 0.0, 0.01).schedule()
    for step in (0, 25_000, 100_000):
        expected = 1e-7 + (1e-3 - 1e-7) * (1 + np.cos(np.pi * step / 100_000)) / 2
        assert schedule(step) == pytest.approx(expected, rel=1e-3)
