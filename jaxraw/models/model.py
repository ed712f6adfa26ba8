"""A network with its weights, ready to run."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxraw.camera.mosaics import Mosaics
from jaxraw.errors import InputError
from jaxraw.models.contract import Contract
from jaxraw.models.network import Network, Variables
from jaxraw.ops import devices, mode
from jaxraw.ops.bands import LEAST_ROWS

_HUGE_IMAGE = 1 << 20  # pixels
_Method = Callable[[Network, Variables, Any], Any]


def _forward(network: Network, variables: Variables, inputs: tuple) -> jax.Array:
    return network.apply(variables, inputs[0], **inputs[1])


def _demosaic(network: Network, variables: Variables, mosaics: Mosaics) -> jax.Array:
    return network.contract.demosaic(functools.partial(network.apply, variables), mosaics)


def _exactly(
    method: _Method, network: Network, bands: Mesh | None, variables: Variables, inputs: Any
) -> Any:
    # The precision is for users' modules, which bypass `ops`.
    with jax.default_matmul_precision("highest"), mode.using(bands=bands):
        return method(network, variables, inputs)


_compiled = devices.compiled(_exactly, static_argnums=(0, 1, 2))


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """Calls run in true float32, compiled once per shape.

    A batch is spread over the devices and, on a CPU, so are the rows of a single image.
    """

    network: Network
    variables: Variables = dataclasses.field(repr=False)
    provenance: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # how it was made
    _placed: dict[int, Variables] = dataclasses.field(default_factory=dict, init=False, repr=False)

    @property
    def contract(self) -> Contract:
        return self.network.contract

    def __call__(self, x: ArrayLike, **keywords: ArrayLike) -> jax.Array:
        """The network itself on an NHWC batch, in the range and layout of its `contract`."""
        shape, channels = np.shape(x), self.contract.channels
        if len(shape) != 4 or shape[-1] != channels or 0 in shape:
            raise InputError(f"{self.network.name} takes (N, H, W, {channels}), not {shape}")
        return self._run(_forward, jax.tree.map(_float32, (x, keywords)))

    def demosaic(self, mosaics: Mosaics) -> jax.Array:
        """(N, H, W, 3) linear camera RGB on the mosaics' scale, whatever the contract's range."""
        return self._run(_demosaic, mosaics)

    def innermost_features(self, x: jax.Array) -> jax.Array | None:
        """What the sensor classifier reads, or None if the network marks no stages."""
        return self._run(Network.innermost_features, x)

    def _run(self, method: _Method, inputs: Any) -> Any:
        leaves = jax.tree.leaves(inputs)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):  # inside the user's own jit
            return _exactly(method, self.network, None, self.variables, inputs)
        images, height = leaves[0].shape[:2]
        banded = images == 1 and devices.on_cpu()
        length, parts = (height, max(1, height // LEAST_ROWS)) if banded else (images, images)
        count = devices.worth_using(parts, self._size, jax.local_device_count())
        while length % count:
            count -= 1
        mesh = devices.mesh_of(jax.local_devices()[:count])
        whole, split = devices.replicated(mesh), devices.split(mesh, axis=int(banded))
        if count not in self._placed:
            self._placed[count] = jax.device_put(self.variables, whole)

        def place(leaf: jax.Array) -> jax.Array:
            return jax.device_put(leaf, whole if banded and leaf.shape[1:3] != size else split)

        size, bands = leaves[0].shape[1:3], mesh if banded and count > 1 else None
        huge = devices.on_cpu() and math.prod(size) > _HUGE_IMAGE
        settled = devices.release_freed_memory if huge else lambda arrays: arrays
        placed = settled(jax.tree.map(place, inputs))
        return settled(_compiled(method, self.network, bands, self._placed[count], placed))

    @functools.cached_property
    def _size(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.variables))


def _float32(x: ArrayLike) -> jax.Array:
    return jnp.asarray(x, jnp.float32)
