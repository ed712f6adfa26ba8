"""A task's state on the devices, and its compiled step."""

import functools
from typing import Any, Protocol

import jax
import numpy as np

from jaxraw.models.network import Variables
from jaxraw.ops import devices, mode
from jaxraw.ops.bundles import Bundle


class Task(Protocol):
    def init(self, key: jax.Array) -> Any: ...
    def step(self, state: Any, batch: Any, key: jax.Array) -> tuple[Any, dict[str, jax.Array]]: ...
    def weights(self, state: Any) -> Variables: ...


class Trainer:
    """The state is replicated or sharded over a mesh. Between steps it is a bundle."""

    def __init__(self, task: Task, seed: int, device_count: int, shard: bool = False):
        mesh = devices.mesh_of(jax.devices()[:device_count])
        self.everywhere, self._by_row = devices.replicated(mesh), devices.split(mesh, axis=1)
        self._seed = np.uint32(seed)  # an argument, so that all seeds share one compiled step
        # With the default generator, initialising takes many seconds to compile.
        self._init = lambda: task.init(jax.random.key(seed, impl="rbg"))
        self._bundle = functools.partial(Bundle.of, least_alone=0) if shard else Bundle.of
        self._sharding = lambda x: devices.sharded(mesh, x.shape) if shard else self.everywhere

        def step(state: Bundle, batch: Any, seed: jax.Array, number: jax.Array) -> Any:
            key = jax.random.fold_in(jax.random.key(seed), number)
            with mode.on(mesh):
                opened, metrics = task.step(state.opened(), batch, key)
            state = self._bundle(opened)
            return jax.lax.with_sharding_constraint(state, self._placement(state)), metrics

        placed = None, self.everywhere
        self._step = devices.compiled(step, mesh, donate_argnums=0, out_shardings=placed)

    def _placement(self, tree: Any) -> Any:
        return jax.tree.map(self._sharding, tree)

    def shapes(self) -> Any:
        """Of the task's state, with their shardings."""
        return jax.tree.map(
            lambda x: x.update(sharding=self._sharding(x)), jax.eval_shape(self._init)
        )

    def init(self) -> Bundle:
        # Copied, as a buffer that the state holds twice cannot be donated.
        return self.bundled(jax.tree.map(np.array, self._init()))

    def bundled(self, state: Any) -> Bundle:
        return self.placed(self._bundle(state, np))

    def opened(self, state: Bundle) -> Any:
        """The task's own state, of which some arrays are still on the devices."""
        return state.replace(small=self.copy_to_host(state.small)).opened()

    def placed(self, tree: Any) -> Any:
        return jax.device_put(tree, self._placement(tree))

    def copy_to_host(self, tree: Any) -> Any:
        """Whole NumPy arrays, which outlive the state's donation."""

        def copy(x: Any) -> np.ndarray:
            return np.array(x if isinstance(x, np.ndarray) else jax.device_put(x, self.everywhere))

        return jax.tree.map(copy, tree)

    def step(self, state: Bundle, batch: Any, number: int) -> tuple[Bundle, dict[str, jax.Array]]:
        """Takes this process's share of the batch. `state` cannot be used again."""
        placed = jax.make_array_from_process_local_data(self._by_row, batch)
        return self._step(state, placed, self._seed, np.uint32(number))
