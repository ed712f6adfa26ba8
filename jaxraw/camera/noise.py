"""Shot and read noise (MSSIDD, equation 1) and 12-bit quantisation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

LEVELS = 4096


class Noise(NamedTuple):
    """Gaussian noise of variance `shot * x + read`, where x is 0 at black and 1 at white."""

    shot: Any  # a number or an array
    read: Any

    def variance(self, signal: ArrayLike) -> jax.Array:
        """Never negative, even below black or with a fitted intercept below zero."""
        return jnp.maximum(self.shot * jnp.maximum(signal, 0.0) + self.read, 0.0)


class IsoCurve(NamedTuple):
    """`shot = k0 ISO + k1` and `read = b0 ISO^2 + b1 ISO + b2`."""

    k0: ArrayLike
    k1: ArrayLike
    b0: ArrayLike
    b1: ArrayLike
    b2: ArrayLike

    def at(self, iso: ArrayLike) -> Noise:
        iso = jnp.asarray(iso, jnp.float32)
        shot = self.k0 * iso + self.k1
        read = self.b0 * iso**2 + self.b1 * iso + self.b2
        return Noise(jnp.maximum(shot, 0.0), jnp.maximum(read, 0.0))


def add_noise(key: jax.Array, clean: jax.Array, noise: Noise) -> jax.Array:
    """A noisy capture of `clean`. Nothing is clipped."""
    return clean + jnp.sqrt(noise.variance(clean)) * jax.random.normal(key, clean.shape)


def quantise(raw: jax.Array) -> jax.Array:
    """The uint16 codes of a 12-bit converter, which clips at both ends."""
    return jnp.clip(jnp.round(raw * LEVELS), 0, LEVELS - 1).astype(jnp.uint16)


def dequantise(codes: ArrayLike) -> jax.Array:
    return jnp.asarray(codes, jnp.float32) / LEVELS
