import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxraw.camera import isp, noise, sensors
from jaxraw.camera.presets import PRESETS
from tests import parity

BANK = sensors.Bank.of(list(PRESETS.values()))
KEYS = jax.random.split(jax.random.key(0), 20_000)


@pytest.mark.parametrize("sensor", range(6))
def test_processing_undoes_unprocessing(sensor):
    colour = sensors.draw_colour(KEYS[sensor], BANK, sensor)
    srgb = np.random.default_rng(sensor).uniform(0.3, 0.7, (8, 8, 3)).astype(np.float32)
    np.testing.assert_allclose(isp.process(isp.unprocess(srgb, colour), colour), srgb, atol=1e-4)


def test_unprocessing_grey_follows_the_equations():
    colour = isp.Colour(jnp.diag(jnp.array([2.0, 1.0, 1.6])), jnp.eye(3), jnp.float32(1.25))
    raw = isp.unprocess(jnp.full((1, 1, 3), 0.5), colour)  # the tone curve's fixed point
    np.testing.assert_allclose(raw[0, 0], 0.5**2.2 / 1.25 / np.array([2, 1, 1.6]), rtol=1e-5)


def test_highlights_stay_saturated():
    colour = sensors.draw_colour(KEYS[0], BANK, 3)
    np.testing.assert_allclose(isp.unprocess(jnp.ones((1, 1, 3)), colour), 1, atol=2e-2)


def test_planes_are_bggr():
    rgb = np.arange(12.0).reshape(2, 2, 3)
    expected = [rgb[0, 0, 2], rgb[0, 1, 1], rgb[1, 0, 1], rgb[1, 1, 0]]
    assert isp.to_planes(rgb).ravel().tolist() == expected


def test_the_renderer_matches_the_authors(shared):
    vector = parity.arrays(shared, "mssidd_protocol")
    rendered = isp.render_planes(vector["pred"], vector["awb"], vector["ccm"])
    np.testing.assert_allclose(rendered, vector["pred_rendered"], atol=2e-5)


def test_the_renderer_has_finite_gradients_at_and_below_black():
    planes = jnp.array([0.0, -0.1, 0.5, 0.0]) * jnp.ones((2, 2, 4))
    gradient = jax.grad(lambda p: isp.render_planes(p, jnp.eye(3), jnp.eye(3)).sum())(planes)
    assert np.isfinite(gradient).all()
    assert gradient.any()


def test_soft_gamma_is_invertible_on_both_sides_of_black():
    x = np.float32([-0.2, -1e-5, 0, 1e-4, 0.5, 3])
    back = isp.inverse_soft_gamma(isp.soft_gamma(x, 1e-3), 1e-3)
    np.testing.assert_allclose(back, x, rtol=1e-5, atol=1e-8)


def test_drawn_gains_are_positive_with_the_papers_mean_and_matrices_keep_grey():
    colours = jax.vmap(lambda key: sensors.draw_colour(key, BANK, 2))(KEYS)
    inverse = 1 / np.asarray(colours.gain)
    assert inverse.min() > 0.09
    assert (inverse.mean(), inverse.std()) == pytest.approx((0.65, 0.2), abs=0.007)
    np.testing.assert_allclose(colours.ccm.sum(-2), 1, atol=1e-3)


def test_the_iso_curve_gives_pmrids_published_value():
    assert PRESETS["reno10x"].curve.at(1600) == pytest.approx((1.0093e-3, 3.2397e-6), rel=1e-3)


def test_noise_has_the_stated_variance_and_never_a_negative_one():
    noisy = noise.add_noise(KEYS[0], jnp.full(100_000, 0.25), noise.Noise(4e-3, 1e-4))
    assert noisy.var() == pytest.approx(1.1e-3, rel=0.02)
    assert noise.add_noise(KEYS[0], jnp.float32(-0.5), noise.Noise(1e-3, -1e-4)) == -0.5


def test_quantising_clips_and_never_wraps():
    codes = noise.quantise(jnp.array([-20.0, -1e-3, 0.5, 1.0, 17.0]))
    assert codes.tolist() == [0, 0, 2048, 4095, 4095]


def test_every_preset_says_what_is_assumed():
    assert len(PRESETS) == 6
    assert all("Measured" in s.provenance and "Assumed" in s.provenance for s in PRESETS.values())
