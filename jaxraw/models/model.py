"""A network with its weights, ready to run."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxraw.camera.mosaics import Mosaics
from jaxraw.errors import InputError, unknown
from jaxraw.models import planes
from jaxraw.models.adapters import BASE, Adapter, applied
from jaxraw.models.contract import Contract
from jaxraw.models.host import is_traced
from jaxraw.models.keywords import batched
from jaxraw.models.network import Network, Variables
from jaxraw.models.phases import at_known_phase
from jaxraw.models.spreading import Spread
from jaxraw.ops import devices, mode

type _Method = Callable[[Network, Variables, Any], Any]


def _forward(network: Network, variables: Variables, inputs: tuple) -> jax.Array:
    return network.apply(variables, inputs[0], **inputs[1])


def _demosaic(network: Network, variables: Variables, mosaics: Mosaics) -> jax.Array:
    contract, apply = network.contract, functools.partial(network.apply, variables)
    return at_known_phase(contract, functools.partial(contract.demosaic, apply), mosaics)


def _features(network: Network, variables: Variables, x: jax.Array) -> jax.Array | None:
    encoded = x if network.contract.demosaics else planes.encode(network.contract, x)
    features = network.innermost_features(variables, encoded)
    return None if features is None else features[: len(x)]


def _inferred(
    method: _Method, network: Network, mixed: bool, variables: Variables, inputs: Any
) -> Any:
    # The precision is for users' modules, which bypass `ops`.
    with jax.default_matmul_precision("highest"), mode.using(forward_only=True, bfloat16=mixed):
        return method(network, variables, inputs)


@functools.cache
def _compiled(mesh: Mesh, banded: bool) -> Callable:
    def run(*arguments: Any) -> Any:
        with mode.on(mesh, banded):
            return _inferred(*arguments)

    return devices.compiled(run, mesh, static_argnums=(0, 1, 2))


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """Calls run in true float32, compiled once per shape.

    A batch is spread over the devices and, on a CPU, so are the rows of a single image.
    """

    network: Network
    variables: Variables = dataclasses.field(repr=False)
    provenance: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # how it was made
    adapters: Mapping[str, Adapter] = dataclasses.field(default_factory=dict)  # by sensor
    mixed: bool = False
    _placed: dict[int, Variables] = dataclasses.field(default_factory=dict, init=False, repr=False)

    @property
    def contract(self) -> Contract:
        return self.network.contract

    def for_sensor(self, name: str) -> "Model":
        """A plain model with that sensor's adapter merged in. Until then, adapters do nothing."""
        if name == BASE:
            return dataclasses.replace(self, adapters={}) if self.adapters else self
        if name not in self.adapters:
            raise unknown("adapter", name, [BASE, *self.adapters])
        adapter = self.adapters[name]
        provenance = {**self.provenance, **adapter.provenance}
        variables = applied(self.variables, adapter.deltas)
        return dataclasses.replace(self, variables=variables, provenance=provenance, adapters={})

    def in_mixed_precision(self) -> "Model":
        """The same model with bfloat16 inner products: for speed on an accelerator, not scores."""
        return dataclasses.replace(self, mixed=True)

    def __call__(self, x: ArrayLike, **keywords: Any) -> jax.Array:
        """The network itself on an NHWC batch, in the range and layout of its `contract`.

        A keyword without a batch axis, such as `sigma=0.1`, holds for every image.
        """
        x = self._images(x, self.contract.channels)
        return self._run(_forward, (x, batched(self.network, x.shape, keywords)))

    def denoise(self, x: ArrayLike, noise: tuple[ArrayLike, ArrayLike] | None = None) -> jax.Array:
        """(N, H, W, 4) BGGR planes on [0, 1], in and out, whatever the contract.

        A model that takes the noise gets `(shot, read)`, or else an estimate from `x`.
        """
        x = self._images(x, 4)
        figures = planes.noise_of(x, noise) if self.contract.noise_input else None
        return self._run(planes.denoise, (x, figures))

    def demosaic(self, mosaics: Mosaics) -> jax.Array:
        """(N, H, W, 3) linear camera RGB on the mosaics' scale, whatever the contract's range."""
        return self._run(_demosaic, mosaics)

    def innermost_features(self, x: jax.Array) -> jax.Array | None:
        """What the sensor classifier reads of BGGR planes, or None if no stages are marked."""
        return None if self._on_host else self._run(_features, x)

    def _images(self, x: ArrayLike, channels: int) -> jax.Array:
        shape = np.shape(x)
        if len(shape) != 4 or shape[-1] != channels or 0 in shape:
            raise InputError(f"{self.network.name} takes (N, H, W, {channels}), not {shape}")
        return jnp.asarray(x, jnp.float32)

    def _run(self, method: _Method, inputs: Any) -> Any:
        if is_traced(inputs):  # inside the user's own jit
            return _inferred(method, self.network, self.mixed, self.variables, inputs)
        if self._on_host:  # uncompiled, so that its errors and interruptions arrive as they are
            with jax.disable_jit():
                return method(self.network, self.variables, inputs)
        spread = Spread.of(jax.tree.leaves(inputs)[0].shape, self._size)
        variables = self._variables_on(spread.mesh)
        placed = spread.settled(jax.tree.map(spread.place, inputs))
        run = _compiled(spread.mesh, spread.banded)
        return spread.settled(run(method, self.network, self.mixed, variables, placed))

    def _variables_on(self, mesh: Mesh) -> Variables:
        if mesh.size not in self._placed:
            self._placed[mesh.size] = jax.device_put(self.variables, devices.replicated(mesh))
        return self._placed[mesh.size]

    @property
    def _on_host(self) -> bool:
        return getattr(self.network.module, "on_host", False)

    @functools.cached_property
    def _size(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.variables))
