"""CIEDE2000 (Sharma, Wu and Dalal 2005) between sRGB images.

It is also a loss, so its gradient is finite everywhere: at black, at greys and where both agree.
`jnp.where` differentiates both of its branches, hence the guards on the one not taken.
"""

import jax
import jax.numpy as jnp

_TO_XYZ = (
    (0.412453, 0.357580, 0.180423),
    (0.212671, 0.715160, 0.072169),
    (0.019334, 0.119193, 0.950227),
)
_D65 = (0.95047, 1.0, 1.08883)
type _Lab = tuple[jax.Array, jax.Array, jax.Array]


def _to_lab(srgb: jax.Array) -> _Lab:
    curved = ((jnp.maximum(srgb, 0) + 0.055) / 1.055) ** 2.4
    linear = jnp.where(srgb > 0.04045, curved, srgb / 12.92)
    red, green, blue = jnp.unstack(linear, axis=-1)
    xyz = [
        (r * red + g * green + b * blue) / white
        for (r, g, b), white in zip(_TO_XYZ, _D65, strict=True)
    ]
    x, y, z = (
        jnp.where(t > 0.008856, jnp.maximum(t, 1e-3) ** (1 / 3), 7.787 * t + 16 / 116) for t in xyz
    )
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def _root(x: jax.Array) -> jax.Array:
    return jnp.where(x <= 0, 0, jnp.sqrt(jnp.where(x <= 0, 1, x)))


def _chroma(a: jax.Array, b: jax.Array) -> jax.Array:
    return _root(a**2 + b**2)


def _hue(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.rad2deg(jnp.arctan2(b, jnp.where((a == 0) & (b == 0), 1, a)))


def _vividness(chroma: jax.Array) -> jax.Array:
    return _root(chroma**7 / (chroma**7 + 25.0**7))


def _cos(degrees: jax.Array) -> jax.Array:
    return jnp.cos(jnp.deg2rad(degrees))


def _lab_difference(first: _Lab, second: _Lab) -> jax.Array:
    (l1, a1, b1), (l2, a2, b2) = first, second
    stretch = 1.5 - 0.5 * _vividness((_chroma(a1, b1) + _chroma(a2, b2)) / 2)
    c1, c2 = _chroma(stretch * a1, b1), _chroma(stretch * a2, b2)
    h1, h2 = _hue(stretch * a1, b1), _hue(stretch * a2, b2)
    turn = (h2 - h1 + 180) % 360 - 180  # the short way round
    hue, chroma, from_middle = (h1 + turn / 2) % 360, (c1 + c2) / 2, ((l1 + l2) / 2 - 50) ** 2
    hue_weight = (
        1
        - 0.17 * _cos(hue - 30)
        + 0.24 * _cos(2 * hue)
        + 0.32 * _cos(3 * hue + 6)
        - 0.20 * _cos(4 * hue - 63)
    )
    in_lightness = (l2 - l1) / (1 + 0.015 * from_middle / jnp.sqrt(20 + from_middle))
    in_chroma = (c2 - c1) / (1 + 0.045 * chroma)
    in_hue = 2 * _root(c1 * c2) * jnp.sin(jnp.deg2rad(turn / 2))
    in_hue /= 1 + 0.015 * chroma * hue_weight
    angle = jnp.deg2rad(60 * jnp.exp(-(((hue - 275) / 25) ** 2)))
    rotation = -2 * _vividness(chroma) * jnp.sin(angle) * in_chroma * in_hue
    return _root(in_lightness**2 + in_chroma**2 + in_hue**2 + rotation)


def delta_e(srgb: jax.Array, reference: jax.Array) -> jax.Array:
    """The mean over each image of two (N, H, W, 3) batches on [0, 1]."""
    labs = jax.lax.optimization_barrier((_to_lab(srgb), _to_lab(reference)))
    return _lab_difference(*labs).mean(2).mean(1)
