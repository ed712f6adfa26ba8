"""Sampling images through a colour filter, and rearranging the samples (HDD, sections 4 and 5)."""

from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxraw.camera.noise import Noise
from jaxraw.camera.patterns import Pattern
from jaxraw.ops.shuffles import fold, unfold

# For each position of a tile, row by row, the position that it takes its sample from.
# fmt: off
_SHUFFLES = {
    "quad": ( 0,  2,  1,  3,
              8, 10,  6, 11,
              4,  9,  5,  7,
             12, 14, 13, 15),
    "nona": ( 0,  3,  1,  4,  2,  5,
             18, 21,  9, 22, 10, 23,
              6, 19,  7, 15,  8, 11,
             24, 27, 20, 28, 16, 29,
             12, 25, 13, 26, 14, 17,
             30, 33, 31, 34, 32, 35),
}
# fmt: on


class Mosaics(NamedTuple):
    """A batch of captures, with all that a demosaicer may be told about them."""

    values: jax.Array  # (N, H, W)
    colours: jax.Array  # (N, H, W), each pixel's filter
    dead: jax.Array  # (N, H, W), pixels whose value means nothing
    noise: Noise  # (N, 3) each, by colour
    gains: jax.Array  # (N, 3), white balance, not applied
    layout: jax.Array  # (N,), index into `patterns.FAMILIES`

    def per_pixel(self, by_colour: ArrayLike) -> jax.Array:
        """(N, 3) figures as (N, H, W), each pixel taking its own colour's."""
        return sample(jnp.asarray(by_colour)[:, None, None], self.colours)

    def indicators(self) -> jax.Array:
        """The pattern embedding: (N, H, W, 3), 1 for a live pixel's colour and else 0."""
        return jax.nn.one_hot(self.colours, 3) * ~self.dead[..., None]

    def deviations(self) -> jax.Array:
        """(N, H, W): the noise's standard deviation, judged from the noisy values."""
        return jnp.sqrt(Noise(*map(self.per_pixel, self.noise)).variance(self.values))


def colour_maps(patterns: Sequence[Pattern], choice: ArrayLike, size: Sequence[int]) -> jax.Array:
    """(N, H, W) filter colours, each image's from the pattern that `choice` names."""
    period = int(np.lcm.reduce([pattern.period for pattern in patterns]))
    tiles = jnp.asarray(np.stack([pattern.colours(period, period) for pattern in patterns]))[choice]
    height, width = size
    return jnp.tile(tiles, (1, -(-height // period), -(-width // period)))[:, :height, :width]


def sample(rgb: jax.Array, colours: ArrayLike) -> jax.Array:
    """Keeps one colour of each pixel of (..., H, W, 3)."""
    chex.assert_axis_dimension(rgb, -1, 3)
    red, green, blue = jnp.unstack(rgb, axis=-1)
    return jnp.where(colours == 0, red, jnp.where(colours == 1, green, blue))


def pack(mosaic: jax.Array, period: int) -> jax.Array:
    """(N, H, W) to (N, H / period, W / period, period^2): a channel per position in the tile."""
    chex.assert_rank(mosaic, 3)
    return fold(mosaic[..., None], period)


def unpack(packed: jax.Array) -> jax.Array:
    return unfold(packed, round(packed.shape[-1] ** 0.5))[..., 0]


def shuffle_to_single(mosaic: jax.Array, family: str) -> jax.Array:
    """Moves the samples of a `quad` or `nona` RGGB mosaic, within each tile, into Single RGGB."""
    sources = np.array(_SHUFFLES[family])
    return unpack(pack(mosaic, round(len(sources) ** 0.5))[..., sources])
