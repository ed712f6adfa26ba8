import jax
import numpy as np
import pytest

from jaxraw.camera import mosaics, varied
from jaxraw.camera.patterns import Pattern
from jaxraw.data.drawings import drawing


@pytest.fixture(scope="module")
def captures():
    keys = jax.random.split(jax.random.key(0), 1500)
    grey = np.full((24, 24, 3), 150, np.uint8)
    return jax.device_get(jax.jit(jax.vmap(varied.capture, (0, None)))(keys, grey))


def test_captures_cover_every_family_and_the_promised_noise(captures):
    captured, _ = captures
    patterns = [
        Pattern.from_array(colours[:6, :6]) for colours in captured.colours[captured.layout == 3]
    ]
    assert set(captured.layout) == {0, 1, 2, 3}
    assert {pattern.family for pattern in patterns} == {"xtrans"}
    assert captured.noise.shot.min() == 0
    assert captured.noise.shot.max() > 5e-2
    assert captured.noise.read.max() > 2e-3
    assert 0 < captured.dead.mean() < 0.02


def test_the_noise_that_is_told_is_the_noise_that_is_there(captures):
    captured, clean = captures
    signal = np.asarray(mosaics.sample(clean, captured.colours))
    quiet = captured.noise.shot[:, 1] == 0
    np.testing.assert_allclose(captured.values[quiet], signal[quiet], atol=1e-6)
    told = np.asarray(captured._replace(values=signal).deviations())[~quiet]
    ratios = ((captured.values - signal)[~quiet] / told).std((1, 2))
    assert np.median(ratios) == pytest.approx(1, abs=0.03)


def test_drawings_are_repeatable_and_hold_saturated_colour():
    pictures = np.stack([drawing(index) for index in range(6)]) / 65535
    np.testing.assert_array_equal(drawing(1), drawing(1))
    assert (np.ptp(pictures, axis=-1) > 0.7).mean() > 0.03
