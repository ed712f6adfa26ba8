"""The image signal processor and its inverse (MSSIDD, section 3.1; Brooks et al. 2019).

Colour matrices act on row vectors, as in MSSIDD's files: `linear_srgb = camera @ awb @ ccm`.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from einops import rearrange
from jax.typing import ArrayLike

GAMMA = 2.2
PROTOCOL_GAIN = 2.0  # MSSIDD scores at this digital gain, whatever gain made the image
_HIGHLIGHT = 0.9


class Colour(NamedTuple):
    """How a capture becomes linear sRGB. Leading axes, if any, match the images'."""

    awb: jax.Array  # (..., 3, 3), diagonal white-balance gains
    ccm: jax.Array  # (..., 3, 3), columns sum to 1
    gain: jax.Array  # (...), digital gain


def transform(image: jax.Array, matrix: jax.Array) -> jax.Array:
    """`image @ matrix`, elementwise: exact float32 on every device, and faster than a product."""
    red, green, blue = (image[..., row, None] * matrix[..., None, None, row, :] for row in range(3))
    return red + green + blue


def invert(matrix: jax.Array) -> jax.Array:
    first, second, third = (matrix[..., row, :] for row in range(3))
    columns = [jnp.cross(second, third), jnp.cross(third, first), jnp.cross(first, second)]
    return jnp.stack(columns, -1) / jnp.sum(first * columns[0], -1)[..., None, None]


def to_unit(pixels: ArrayLike) -> jax.Array:
    """Integer pixels as float32 on [0, 1]; floats pass through."""
    pixels = jnp.asarray(pixels)
    peak = jnp.iinfo(pixels.dtype).max if jnp.issubdtype(pixels.dtype, jnp.integer) else 1
    return pixels.astype(jnp.float32) / peak


def tone_map(x: jax.Array) -> jax.Array:
    x = jnp.clip(x, 0.0, 1.0)
    return 3 * x**2 - 2 * x**3


def inverse_tone_map(y: jax.Array) -> jax.Array:
    """Equation 2."""
    return 0.5 - jnp.sin(jnp.arcsin(1 - 2 * jnp.clip(y, 0.0, 1.0)) / 3)


def _power(positive: ArrayLike, exponent: float) -> jax.Array:
    """On a CPU, XLA vectorises these two but not `**`."""
    return jnp.exp(exponent * jnp.log(positive))


def gamma(x: ArrayLike) -> jax.Array:
    """The floor keeps the gradient finite at black."""
    return _power(jnp.maximum(x, 1e-8), 1 / GAMMA)


def inverse_gamma(y: jax.Array) -> jax.Array:
    return _power(jnp.maximum(y, 1e-8), GAMMA)


def soft_gamma(x: jax.Array, knee: ArrayLike) -> jax.Array:
    """Gamma that is nearly linear within `knee` of black and odd about it, so noise survives."""
    return jnp.sign(x) * (gamma(jnp.abs(x) + knee) - gamma(knee))


def inverse_soft_gamma(y: jax.Array, knee: ArrayLike) -> jax.Array:
    return jnp.sign(y) * (inverse_gamma(jnp.abs(y) + gamma(knee)) - knee)


def remove_gains(balanced: jax.Array, colour: Colour) -> jax.Array:
    """Undoes white balance and digital gain, except near white, so that highlights stay clipped."""
    gains = jnp.diagonal(colour.awb, axis1=-2, axis2=-1) * jnp.asarray(colour.gain)[..., None]
    inverse = 1 / gains[..., None, None, :]
    grey = jnp.mean(balanced, axis=-1, keepdims=True)
    highlight = (jnp.maximum(grey - _HIGHLIGHT, 0.0) / (1 - _HIGHLIGHT)) ** 2
    return balanced * jnp.maximum(highlight + (1 - highlight) * inverse, inverse)


def unprocess(srgb: jax.Array, colour: Colour) -> jax.Array:
    """(..., H, W, 3) sRGB on [0, 1] to linear camera RGB on [0, 1]."""
    chex.assert_axis_dimension(srgb, -1, 3)
    balanced = transform(inverse_gamma(inverse_tone_map(srgb)), invert(colour.ccm))
    return jnp.clip(remove_gains(balanced, colour), 0.0, 1.0)


def to_linear_srgb(camera: jax.Array, colour: Colour) -> jax.Array:
    """Digital gain, white balance and colour correction of (..., H, W, 3) camera RGB."""
    chex.assert_axis_dimension(camera, -1, 3)
    amplified = camera * jnp.asarray(colour.gain)[..., None, None, None]
    return transform(transform(amplified, colour.awb), colour.ccm)


def process(camera: jax.Array, colour: Colour) -> jax.Array:
    """Camera RGB to sRGB on [0, 1]: the inverse of `unprocess` below the highlights."""
    return tone_map(gamma(to_linear_srgb(camera, colour)))


def to_planes(camera: jax.Array) -> jax.Array:
    """Samples (..., H, W, 3) through a BGGR filter, as (..., H/2, W/2, 4) planes B, G, G, R."""
    chex.assert_is_divisible(camera.shape[-3], 2)
    chex.assert_is_divisible(camera.shape[-2], 2)
    sites = ((0, 0, 2), (0, 1, 1), (1, 0, 1), (1, 1, 0))
    return jnp.stack([camera[..., y::2, x::2, colour] for y, x, colour in sites], -1)


def _enlarge_twice(x: jax.Array, axis: int) -> jax.Array:
    """Bilinear, with half-pixel centres and clamped edges."""
    x = jnp.moveaxis(x, axis, 0)
    before, after = jnp.concatenate([x[:1], x[:-1]]), jnp.concatenate([x[1:], x[-1:]])
    both = jnp.stack([0.75 * x + 0.25 * before, 0.75 * x + 0.25 * after])
    return jnp.moveaxis(rearrange(both, "two n ... -> (n two) ..."), 0, axis)


def from_planes(planes: jax.Array) -> jax.Array:
    """MSSIDD's bilinear demosaicing of (..., H, W, 4) planes to (..., 2H, 2W, 3)."""
    chex.assert_axis_dimension(planes, -1, 4)
    blue, green1, green2, red = jnp.unstack(_enlarge_twice(_enlarge_twice(planes, -3), -2), axis=-1)
    rows, columns = jnp.indices(red.shape[-2:]) % 2
    first_share = (1 + columns - rows) / 2  # each green stands alone at its own site
    return jnp.stack([red, first_share * green1 + (1 - first_share) * green2, blue], -1)


def render_planes(planes: jax.Array, awb: jax.Array, ccm: jax.Array) -> jax.Array:
    """MSSIDD's differentiable Raw2RGB renderer: fixed gain, no tone curve, no clipping."""
    colour = Colour(awb, ccm, jnp.asarray(PROTOCOL_GAIN))
    return gamma(to_linear_srgb(from_planes(planes), colour))
