"""Pixels into channels and back, in PyTorch's channel order."""

import jax
from einops import rearrange


def shuffle(x: jax.Array, factor: int = 2) -> jax.Array:
    return rearrange(x, "n h w (c i j) -> n (h i) (w j) c", i=factor, j=factor)


def unshuffle(x: jax.Array, factor: int = 2) -> jax.Array:
    return rearrange(x, "n (h i) (w j) c -> n h w (c i j)", i=factor, j=factor)


def fold(x: jax.Array, factor: int) -> jax.Array:
    """`unshuffle` with the channel as the fastest index, which moves whole rows of memory."""
    return rearrange(x, "n (h i) (w j) c -> n h w (i j c)", i=factor, j=factor)


def unfold(x: jax.Array, factor: int) -> jax.Array:
    """The inverse of `fold`."""
    return rearrange(x, "n h w (i j c) -> n (h i) (w j) c", i=factor, j=factor)
