"""Learning to turn a Quad or Nona mosaic into the Single one of the same image (HDD, section 4)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxraw.camera.mosaics import Mosaics, sample
from jaxraw.camera.patterns import FAMILIES
from jaxraw.models.network import Variables
from jaxraw.tasks.one_part import OnePart
from jaxraw.tasks.supervised import Batch

type Capture = Callable[[Batch, jax.Array], tuple[Mosaics, jax.Array]]


def with_noisy_target(capture: Capture) -> Capture:
    """Replaces the clean image by the Single samples of the noisy one, in every channel."""

    def paired(batch: Batch, key: jax.Array) -> tuple[Mosaics, jax.Array]:
        mosaics, clean = capture(batch, key)
        single, _ = capture(batch | {"layout": jnp.zeros_like(batch["layout"])}, key)
        return mosaics, jnp.broadcast_to(single.values[..., None], clean.shape)

    return paired


@dataclasses.dataclass(frozen=True, kw_only=True)
class Remosaicing(OnePart):
    """Trains the DRUNet of the pattern `part`. The demosaicer behind it is not run."""

    def run_network(
        self, variables: Variables, x: jax.Array, batch: Batch, key: jax.Array, **keywords: Any
    ) -> tuple[jax.Array, Variables]:
        return super().run_network(variables, x, batch, key, only=self.part, **keywords)

    def compared(self, rgb: jax.Array, mosaics: Mosaics) -> jax.Array:
        colours = FAMILIES["single"].colours(*rgb.shape[1:3])
        return sample(super().compared(rgb, mosaics), colours)[..., None]
