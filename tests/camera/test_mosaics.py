import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage

from jaxraw.camera import binning, defects, mosaics
from jaxraw.camera.calibration import fit_iso_curve, fit_noise
from jaxraw.camera.interpolation import bilinear
from jaxraw.camera.noise import IsoCurve, Noise
from jaxraw.camera.patterns import FAMILIES, NAMES, Pattern
from jaxraw.errors import InputError

KEYS = jax.random.split(jax.random.key(0), 2000)


@pytest.mark.parametrize(("family", "cell"), [("single", 1), ("quad", 2), ("nona", 3)])
def test_patterns_follow_the_papers_formula_in_every_phase(family, cell):
    y, x = np.indices((19, 23))
    expected = (y // cell % 2) + (x // cell % 2)
    for top, left in np.ndindex(2 * cell, 2 * cell):
        shifted = FAMILIES[family].shift(top, left)
        found = mosaics.colour_maps([shifted], np.zeros(1, int), (13, 17))[0]
        np.testing.assert_array_equal(found, expected[top:, left:][:13, :17])
        assert Pattern.of(shifted.name) == shifted
        assert shifted.family == family


def test_a_mistyped_pattern_gets_a_suggestion():
    assert len(NAMES) == 13
    with pytest.raises(InputError, match="did you mean 'quad_rggb'"):
        Pattern.of("qaud_rggb")


@pytest.mark.parametrize("family", ["quad", "nona"])
def test_shuffles_are_permutations_that_give_single_bayer(family):
    colours = FAMILIES[family].colours(12, 24)[None]
    single = mosaics.shuffle_to_single(colours, family)
    np.testing.assert_array_equal(single[0], FAMILIES["single"].colours(12, 24))
    places = mosaics.shuffle_to_single(np.arange(288).reshape(1, 12, 24), family)
    assert sorted(places.ravel()) == list(range(288))


def test_packing_takes_each_position_of_the_tile_and_is_undone():
    mosaic = np.arange(96).reshape(1, 8, 12)
    packed = mosaics.pack(mosaic, 4)
    np.testing.assert_array_equal(packed[..., 6], mosaic[:, 1::4, 2::4])
    np.testing.assert_array_equal(mosaics.unpack(packed), mosaic)


def test_bilinear_is_the_textbook_filter_on_single_bayer():
    values, colours = np.random.default_rng(0).random((11, 14)), FAMILIES["single"].colours(11, 14)
    square, cross = (
        np.outer([1, 2, 1], [1, 2, 1]) / 4,
        np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4,
    )
    expected = [
        scipy.ndimage.convolve(values * (colours == colour), kernel, mode="mirror")
        for colour, kernel in enumerate((square, cross, square))
    ]
    found = jax.jit(bilinear)(values[None], colours[None])[0]
    np.testing.assert_allclose(found[1:-1, 1:-1], np.stack(expected, -1)[1:-1, 1:-1], atol=1e-6)


@pytest.mark.parametrize("name", ["grbg", "quad_rggb+1+0", "nona_bggr"])
def test_bilinear_is_exact_on_ramps_and_on_flat_borders(name):
    y, x = np.indices((17, 19))
    colours = Pattern.of(name).colours(17, 19)[None]
    ramps = np.stack([y + 2 * x, 3 * y - x, x - y], -1)[None] / 50
    flat = np.ones_like(ramps) * [0.2, 0.5, 0.9]
    found = jax.jit(bilinear)(mosaics.sample(np.vstack([ramps, flat]), colours), colours)
    np.testing.assert_allclose(found[0, 3:-3, 3:-3], ramps[0, 3:-3, 3:-3], atol=1e-6)
    np.testing.assert_allclose(found[1], flat[0], atol=1e-6)


@pytest.mark.parametrize("most", [0.01, 0.05])
def test_maskout_rates_are_uniform_up_to_the_limit(most):
    rates = jax.vmap(lambda key: defects.maskout(key, (48, 48), most).mean())(KEYS)
    assert np.quantile(rates, [0.25, 0.5, 0.75]) / most == pytest.approx(
        [0.25, 0.5, 0.75], abs=0.06
    )


def test_dead_pixels_are_counted_exactly_and_fall_uniformly():
    dead = np.asarray(jax.vmap(lambda key: defects.dead_pixels(key, (48, 48), 0.01))(KEYS[:400]))
    assert set(dead.sum((1, 2))) == {23}
    assert np.trace(dead.sum(0)) / dead.sum() == pytest.approx(1 / 48, abs=0.006)


def test_dead_pixels_become_a_gaussian_mean_of_their_live_colour():
    rng = np.random.default_rng(0)
    values, dead = rng.random((10, 11)), rng.random((10, 11)) < 0.1
    colours, expected = FAMILIES["quad"].colours(10, 11), values.copy()
    y, x = np.indices(values.shape)
    for i, j in np.argwhere(dead):
        usable = (abs(y - i) <= 3) & (abs(x - j) <= 3) & (colours == colours[i, j]) & ~dead
        weights = usable * np.exp(-((y - i) ** 2 + (x - j) ** 2) / 18)
        expected[i, j] = np.average(values, weights=weights)
    capture = mosaics.Mosaics(values[None], colours[None], dead[None], None, None, None)
    filled = jax.jit(defects.interpolate_dead)(capture)
    np.testing.assert_allclose(filled.values[0], expected, atol=1e-6)
    assert not filled.dead.any()


@pytest.mark.parametrize("cell", [2, 3])
def test_binning_sums_then_adds_noise_once_then_divides(cell):
    noise = Noise(4e-3, 1e-3)
    binned = binning.bin_cells(KEYS[0], jnp.full((601, 600), 0.2), noise, cell)
    variance = (4e-3 * 0.2 * cell**2 + 1e-3) / cell**4
    assert binned.shape == (-(-601 // cell), 600 // cell)
    assert (binned.mean(), binned.var()) == pytest.approx((0.2, variance), rel=0.03)
    assert binning.binned_noise(noise, cell).variance(0.2) == pytest.approx(variance)


def test_enlarging_puts_a_ramp_back_where_it_was():
    ramp = np.arange(30.0)[None, None, :, None] * np.ones((1, 30, 1, 3))
    small = ramp.reshape(1, 10, 3, 10, 3, 3).mean((2, 4))
    found = binning.enlarge(small, 3, (29, 30))
    np.testing.assert_allclose(found[:, :, 6:-6], ramp[:, :29, 6:-6], atol=1e-4)


def test_noise_is_fitted_despite_clipping():
    rng = np.random.default_rng(0)
    clean = rng.random(400_000) ** 3
    noisy = clean + np.sqrt(2e-3 * clean + 3e-5) * rng.standard_normal(clean.shape)
    assert fit_noise(clean, noisy.clip(0, 1)) == pytest.approx((2e-3, 3e-5), rel=0.05)


def test_the_iso_curve_is_recovered():
    truth = IsoCurve(6e-7, 9e-6, 8e-13, 7e-10, 1e-7)
    curve = fit_iso_curve({iso: truth.at(iso) for iso in (400, 800, 1600, 3200)})
    assert curve == pytest.approx(truth, rel=1e-3)
