"""Reconstruction losses by name."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxraw.errors import InputError, unknown

type Loss = Callable[[jax.Array, jax.Array], jax.Array]

BUILT_IN: dict[str, Loss] = {
    "psnr": lambda x, y: 10 * jnp.log10(jnp.mean((x - y) ** 2) + 1e-8),
    # Flat patches, far above 44 dB, would otherwise count as much as hard ones.
    "capped_psnr": lambda x, y: 10 * jnp.log10(jnp.mean((x - y) ** 2) + 4e-5),
    "l1": lambda x, y: jnp.mean(jnp.abs(x - y)),
    "mse": lambda x, y: jnp.mean((x - y) ** 2),
    "sse": lambda x, y: jnp.sum((x - y) ** 2),  # what HDD calls MSE
    "charbonnier": lambda x, y: jnp.mean(jnp.sqrt((x - y) ** 2 + 1e-6)),
}
_LOSSES = dict(BUILT_IN)


def register_loss(name: str, loss: Loss | None = None) -> Any:
    """Makes `loss(prediction, target)` available in `config.losses`. Also works as a decorator.

    It is given one image at a time, as an NHWC batch of one, and its result is averaged.
    """
    if loss is None:
        return lambda loss: register_loss(name, loss)
    if name in BUILT_IN:
        raise InputError(f"'{name}' is one of jaxraw's own losses; choose another name")
    _LOSSES[name] = loss
    return loss


def check(weights: Mapping[str, float]) -> None:
    for name, weight in weights.items():
        if name not in _LOSSES:
            raise unknown("loss", name, _LOSSES)
        if not isinstance(weight, int | float):
            raise InputError(f"losses.{name} must be a number, not {weight!r}")
    if not any(weights.values()):
        raise InputError("config.losses gives no loss a weight")


def masked_mean(values: jax.Array, valid: jax.Array) -> jax.Array:
    # As one sum. Counting alone, a CPU core would wait for the others before it began its images.
    total, count = jnp.stack([jnp.where(valid, values, 0), valid], -1).sum(0, jnp.float32)
    return total / jnp.maximum(count, 1)


def weighted(
    weights: Mapping[str, float], prediction: jax.Array, target: jax.Array, valid: jax.Array
) -> jax.Array:
    """The weighted sum of the named losses, averaged over the valid images."""

    def total(x: jax.Array, y: jax.Array) -> jax.Array:
        used = {name: weight for name, weight in weights.items() if weight}
        return jnp.stack(
            [w * jnp.mean(_LOSSES[n](x[None], y[None])) for n, w in used.items()]
        ).sum()

    return masked_mean(jax.vmap(total)(prediction, target), valid)
