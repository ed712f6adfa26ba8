"""How one call of a model is shared among the devices."""

import dataclasses
import math
from typing import Any

import jax
from jax.sharding import Mesh

from jaxraw.ops import devices, memory
from jaxraw.ops.cores import LEAST_ROWS

_HUGE_IMAGE = 1 << 20  # pixels
_WEIGHTS_PER_PIXEL = 250  # with fewer, even a heavy network is worth a copy for each core


@dataclasses.dataclass(frozen=True)
class Spread:
    """A batch is split by images and, on a CPU, a single image by rows."""

    shape: tuple[int, ...]  # (N, H, W)
    mesh: Mesh
    banded: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], parameters: int) -> "Spread":
        images, height = shape[:2]
        banded = images == 1 and devices.on_cpu()
        length, parts = (height, max(1, height // LEAST_ROWS)) if banded else (images, images)
        most = max(devices.MOST_CPU_REPLICATED, _WEIGHTS_PER_PIXEL * math.prod(shape[:3]))
        available = 1 if parameters > most and devices.on_cpu() else jax.local_device_count()
        count = devices.worth_using(parts, available)
        while length % count:
            count -= 1
        return cls(shape[:3], devices.mesh_of(jax.local_devices()[:count]), banded)

    def place(self, leaf: jax.Array) -> jax.Array:
        """Splits what lies along the images, and copies anything else to every device."""
        axes = 3 if self.banded else 1
        if leaf.shape[:axes] == self.shape[:axes]:
            return jax.device_put(leaf, devices.split(self.mesh, axis=int(self.banded)))
        return jax.device_put(leaf, devices.replicated(self.mesh))

    def settled(self, arrays: Any) -> Any:
        huge = devices.on_cpu() and math.prod(self.shape[1:]) > _HUGE_IMAGE
        return memory.release_freed(arrays) if huge else arrays
