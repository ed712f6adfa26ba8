"""Generated pictures of what photographs seldom hold: saturated edges, text, fine lines, stars."""

import colorsys
import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIZE = 256
_FINER = 3  # drawn this much larger and reduced, as a lens and pixels would
_SIDE = SIZE * _FINER
type _Colour = tuple[int, ...]


def _colour(rng: np.random.Generator) -> _Colour:
    saturation = rng.choice([rng.uniform(0, 0.15), rng.uniform(), rng.uniform(0.85, 1)])
    brightness = rng.choice([rng.uniform(0, 0.2), rng.uniform(), 1.0], p=[0.2, 0.6, 0.2])
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(rng.uniform(), saturation, brightness))


def _shapes(pen: ImageDraw.ImageDraw, rng: np.random.Generator, count: int) -> None:
    for radius in np.sort(np.exp(rng.uniform(np.log(8), np.log(240), count)))[::-1]:
        centre = tuple(rng.uniform(0, _SIDE, 2))
        sides = int(rng.choice([3, 4, 5, 40]))
        pen.regular_polygon((centre, radius), sides, rng.uniform(0, 360), fill=_colour(rng))


def _lines(pen: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    """Bundles of parallel or fanning lines."""
    for _ in range(10):
        start, ink = rng.uniform(0, _SIDE, 2), _colour(rng)
        angle = rng.choice(
            [rng.uniform(0, np.pi), rng.integers(2) * np.pi / 2 + rng.normal(0, 0.03)]
        )
        pitch, fan, length = rng.uniform(7, 30), rng.normal(0, 0.004), rng.uniform(80, 400)
        across, width = np.array([-np.sin(angle), np.cos(angle)]), int(rng.uniform(2, pitch / 2))
        for index in range(rng.integers(1, 24)):
            first, turned = start + index * pitch * across, angle + index * fan
            last = first + length * np.array([np.cos(turned), np.sin(turned)])
            pen.line([tuple(first), tuple(last)], ink, width)


def _text(pen: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    letters, top = list(string.ascii_letters + string.digits + " " * 10), 0
    while top < _SIDE:
        height = int(np.exp(rng.uniform(np.log(22), np.log(110))))
        words = "".join(rng.choice(letters, 70))
        pen.text((0, top), words, _colour(rng), ImageFont.load_default(height))
        top += height


def _points(pen: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    for centre in rng.uniform(0, _SIDE, (250, 2)):
        tint = tuple(int(value) for value in rng.uniform(0.8, 1, 3) * rng.uniform(80, 255))
        pen.circle(tuple(centre), rng.uniform(2, 6), tint)


def drawing(index: int) -> np.ndarray:
    """The `index`th (256, 256, 3) uint16 sRGB picture."""
    rng = np.random.default_rng(index)
    canvas = Image.new("RGB", (_SIDE, _SIDE), _colour(rng))
    pen = ImageDraw.Draw(canvas)
    detail = (_lines, _text, _lines, _text, _points, None)[index % 6]
    _shapes(pen, rng, 8 if detail else 200)
    if detail:
        detail(pen, rng)
    linear = (np.asarray(canvas, np.float32) / 255) ** 2.2
    planes = [
        Image.fromarray(linear[..., c]).resize((SIZE, SIZE), Image.Resampling.BILINEAR)
        for c in range(3)
    ]
    return np.round(
        np.dstack([np.asarray(plane) for plane in planes]).clip(0, 1) ** (1 / 2.2) * 65535
    ).astype(np.uint16)
