"""Which devices a batch is spread over, and how functions are compiled for them."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxraw.ops import compilations, memory

AXIS = "data"
MOST_CPU_REPLICATED = 40_000_000  # parameters; with more, a copy for each core costs too much

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # or XLA uses half of each AVX-512 register
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
# Turning `xla_cpu_multi_thread_eigen` off too would take small products from the matrix library.
_ONE_THREAD = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def compiled(function: Callable, mesh: Mesh | None = None, **settings: Any) -> Any:
    """`jax.jit` for outermost functions. A `mesh` that fills the cores gets no further threads."""
    full = mesh is not None and len(mesh.local_devices) > _cores() / 2 and on_cpu()
    options = _CPU_OPTIONS | (_ONE_THREAD if full else {})
    return jax.jit(function, compiler_options=options, **settings)


def _use_every_core() -> None:
    """XLA runs batched matrix products on one thread, so each core is best a device of its own."""
    chosen = "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):  # JAX has started
            jax.config.update("jax_num_cpu_devices", _cores())


def _vectorise_channels() -> None:
    """LLVM would unroll a loop over 16 or 32 channels, and gather vectors across pixels instead.

    XLA takes this option only from the environment, and only before JAX has started.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_backend_extra_options" not in flags:
        option = "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
        os.environ["XLA_FLAGS"] = f"{flags} {option}".strip()


def before_jax_starts() -> None:
    _use_every_core()
    _vectorise_channels()


@functools.cache
def prepare() -> None:
    """Sets the process up for speed, leaving alone whatever the user has chosen."""
    before_jax_starts()
    memory.keep_freed()
    compilations.keep_on_disk()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def worth_using(rows: int, available: int) -> int:
    """The fewest of the `available` devices that finish `rows` images as soon as all would."""
    return -(-rows // -(-rows // available))


def mesh_of(devices: list[jax.Device]) -> Mesh:
    return Mesh(devices, (AXIS,), axis_types=(AxisType.Auto,))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def sharded(mesh: Mesh, shape: tuple[int, ...]) -> NamedSharding:
    """Split along the longest axis that divides, or replicated if none does."""
    sides = [side for side in shape if side % mesh.size == 0]
    return split(mesh, shape.index(max(sides))) if sides else replicated(mesh)


def split(mesh: Mesh, axis: int = 0) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))
