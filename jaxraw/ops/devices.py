"""Which devices a batch is spread over, and how functions are compiled for them."""

import contextlib
import functools
import os

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

_AXIS = "data"
_CPU_REPLICA_LIMIT = 20_000_000  # parameters; above it, a copy per core costs more than it gains

# `jax.jit` for outermost functions. XLA uses only half of an AVX-512 register unless told.
compiled = functools.partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


def use_every_core() -> None:
    """Makes each CPU core a device, unless JAX has started or the user chose a number.

    XLA runs batched matrix products on one thread, so cores are best fed whole images.
    """
    chosen = "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 0:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", cores or 1)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def worth_using(rows: int, parameters: int, available: int) -> int:
    """The fewest of the `available` devices that finish `rows` images as soon as all would."""
    if on_cpu() and parameters > _CPU_REPLICA_LIMIT:
        return 1
    return -(-rows // -(-rows // available))


def mesh_of(devices: list[jax.Device]) -> jax.sharding.Mesh:
    return jax.sharding.Mesh(devices, (_AXIS,), axis_types=(AxisType.Auto,))


def replicated(mesh: jax.sharding.Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def split(mesh: jax.sharding.Mesh, axis: int = 0) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, _AXIS))
