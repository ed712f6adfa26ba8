import numpy as np
import pytest

from jaxraw.camera.hot_pixels import find_hot_pixels
from tests.raw_samples import sample, scene, with_noise

NOISE = (1e-3, 1e-5)
PATTERNS = ["rggb", "grbg", "quad_rggb", "nona_bggr+1+2", "xtrans"]


@pytest.mark.parametrize("cfa", PATTERNS)
def test_hot_and_dead_pixels_are_found_up_to_the_borders(cfa):
    mosaic = with_noise(sample(scene(205, 222), cfa), *NOISE)
    truth = np.zeros(mosaic.shape, bool)
    truth[::17, ::17] = True
    mosaic[truth] = np.arange(truth.sum()) % 2
    found = find_hot_pixels(mosaic, cfa, NOISE)
    assert not (found & ~truth).any()
    assert found[truth & (mosaic == 1)].mean() > 0.98
    assert found[truth].mean() > 0.85


@pytest.mark.parametrize("cfa", PATTERNS)
@pytest.mark.parametrize("width", [0.5, 0.8, 1.5])
def test_stars_are_kept(cfa, width):
    rng = np.random.default_rng(1)
    y, x = np.indices((200, 200))
    sky = np.full((200, 200), 0.01)
    for centre in np.argwhere(np.ones((9, 9))) * 21 + 15 + rng.uniform(-0.5, 0.5, (81, 2)):
        distance = np.hypot(y - centre[0], x - centre[1])
        sky += rng.uniform(0.2, 3) * np.exp(-(distance**2) / (2 * width**2))
    mosaic = with_noise(sample(sky[..., None] * [0.5, 1, 0.6], cfa), *NOISE).clip(max=1)
    assert not find_hot_pixels(mosaic, cfa, NOISE).any()


@pytest.mark.parametrize("cfa", PATTERNS)
def test_lines_one_pixel_wide_are_kept(cfa):
    drawing = np.full((120, 120, 3), 0.05)
    drawing[30] = drawing[:, 71] = drawing[np.arange(120), np.arange(120)] = 0.9
    assert not find_hot_pixels(with_noise(sample(drawing, cfa), *NOISE), cfa, NOISE).any()


@pytest.mark.parametrize("noise", [(0, 0), (1e-4, 1e-7), (5e-2, 2e-3)])
@pytest.mark.parametrize("level", [0.0, 0.3, 1.0])
def test_noise_alone_has_no_defects(noise, level):
    mosaic = with_noise(np.full((300, 300), level), *noise).clip(max=1)
    assert not find_hot_pixels(mosaic, "rggb", noise).any()


def test_the_smallest_image_with_the_largest_pattern():
    mosaic = np.full((16, 16), 0.1, np.float32)
    mosaic[9, 4] = 1
    assert np.argwhere(find_hot_pixels(mosaic, "nona_rggb", (0, 0))).tolist() == [[9, 4]]
