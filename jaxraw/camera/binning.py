"""Binned read-out of Quad and Nona sensors (HDD, section 5.5)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from einops import reduce

from jaxraw.camera.noise import Noise, add_noise


def bin_cells(key: jax.Array, clean: jax.Array, noise: Noise, cell: int) -> jax.Array:
    """One clean (H, W) mosaic to a noisy Single-Bayer one, `cell` times smaller.

    Each cell's charge is summed, read once and divided. Partial cells at the edges are mirrored.
    """
    whole = jnp.pad(clean, [(0, -side % cell) for side in clean.shape], "symmetric")
    charge = reduce(whole, "(h i) (w j) -> h w", "sum", i=cell, j=cell)
    return add_noise(key, charge, noise) / cell**2


def binned_noise(noise: Noise, cell: int) -> Noise:
    """The noise of what `bin_cells` returns."""
    return Noise(noise.shot / cell**2, noise.read / cell**4)


def enlarge(rgb: jax.Array, cell: int, size: Sequence[int]) -> jax.Array:
    """Bicubic enlargement of (N, h, w, 3) back to the sensor's `size`."""
    count, height, width, channels = rgb.shape
    large = jax.image.resize(rgb, (count, cell * height, cell * width, channels), "cubic")
    return large[:, : size[0], : size[1]]
