"""A network with its weights, ready to run."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxraw.camera.mosaics import Mosaics
from jaxraw.errors import InputError
from jaxraw.models.contract import Contract
from jaxraw.models.layers import STAGES
from jaxraw.models.network import Network, Variables
from jaxraw.ops import devices

_Method = Callable[[Network, Variables, Any], Any]


def _forward(network: Network, variables: Variables, inputs: tuple) -> jax.Array:
    return network.apply(variables, inputs[0], **inputs[1])


def _demosaic(network: Network, variables: Variables, mosaics: Mosaics) -> jax.Array:
    return network.contract.demosaic(functools.partial(network.apply, variables), mosaics)


def _innermost(network: Network, variables: Variables, x: jax.Array) -> jax.Array | None:
    pairs = network.apply(variables, x, mutable=STAGES)[1].get(STAGES, {}).get("pairs")
    return pairs[0][1] if pairs else None


def _exactly(method: _Method, network: Network, variables: Variables, inputs: Any) -> Any:
    with jax.default_matmul_precision("highest"):  # for users' modules, which bypass `ops`
        return method(network, variables, inputs)


_compiled = devices.compiled(_exactly, static_argnums=(0, 1))


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """Calls run in true float32, compiled once per shape, with a batch spread over the devices."""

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
        return self._run(_innermost, x)

    def _run(self, method: _Method, inputs: Any) -> Any:
        leaves = jax.tree.leaves(inputs)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):  # inside the user's own jit
            return _exactly(method, self.network, self.variables, inputs)
        rows, available = len(leaves[0]), jax.local_devices()
        count = devices.worth_using(rows, self._size, len(available))
        while rows % count:
            count -= 1
        mesh = devices.mesh_of(available[:count])
        if count not in self._placed:
            self._placed[count] = jax.device_put(self.variables, devices.replicated(mesh))
        inputs = jax.device_put(inputs, devices.split(mesh))
        return _compiled(method, self.network, self._placed[count], inputs)

    @functools.cached_property
    def _size(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.variables))


def _float32(x: ArrayLike) -> jax.Array:
    return jnp.asarray(x, jnp.float32)
