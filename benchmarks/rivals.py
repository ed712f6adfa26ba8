"""Timing rivals fairly on a noisy machine: each in a process of its own, taking turns."""

import multiprocessing
import os
import platform
import resource
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

type Work = Callable[[], Any]  # blocks until it is done, and may return an array to compare
_BURST = 0.4  # seconds of one turn, which outlasts the spinning of the last rival's threads
_LONG = 2.0  # seconds of a call that is not repeated, as cold caches hardly slow it
_STEADY_CALLS, _MOST_SETTLING = 3, 8.0  # the latter in seconds
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["benchmarks.ours", "benchmarks.theirs", "torch._dynamo"])
_work: Work  # of the rival that lives in this process
_imports: float  # gigabytes that it started with


class Timing(NamedTuple):
    seconds: float  # the best call's
    first: float  # the first call's, which compiles
    gigabytes: float  # at the peak, beyond what the imports take


def _timed() -> tuple[float, Any]:
    start = time.perf_counter()
    result = _work()
    return time.perf_counter() - start, result


def _settle() -> None:
    """Calls until the heap stops growing, as faulting memory in makes a call far slower."""
    peaks, end = [0.0] * _STEADY_CALLS, time.perf_counter() + _MOST_SETTLING
    while _peak() > 1.01 * peaks[-_STEADY_CALLS] and time.perf_counter() < end:
        peaks.append(_peak())
        _work()


def _start(build: Callable[[], Work]) -> tuple[float, np.ndarray | None]:
    global _work, _imports
    _imports = _peak()
    _work = build()
    seconds, result = _timed()
    _settle()
    return seconds, None if result is None else np.asarray(_to_host(result))


def _to_host(array: Any) -> Any:
    return array.float().cpu() if hasattr(array, "cpu") else array


def _turn() -> tuple[float, float]:
    times: list[float] = []
    while sum(times) < _BURST or (len(times) < 2 and sum(times) < _LONG):
        times.append(_timed()[0])
    return min(times), _peak_on_gpu() or _peak() - _imports


def _peak_on_gpu() -> float:
    import jax  # not at the top, as the commands' peaks start from their parent's
    import torch

    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 1e9


def _peak() -> float:
    return peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def peak_gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * 1024 / 1e9


class Rival:
    """`build` must be picklable. It runs, and then its work runs once, in a fresh process."""

    def __init__(self, build: Callable[[], Work]):
        self._process = ProcessPoolExecutor(1, _PROCESSES)
        self._started = self._process.submit(_start, build)

    def result(self) -> np.ndarray | None:
        """Waits for the first call."""
        return self._started.result()[1]

    def turn(self) -> Timing:
        seconds, gigabytes = self._process.submit(_turn).result()
        return Timing(seconds, self._started.result()[0], gigabytes)

    def close(self) -> None:
        self._process.shutdown()


def race(
    builders: Mapping[str, Callable[[], Work]], rounds: int, tolerance: float = 0.0
) -> dict[str, Timing]:
    """Each one's best turn. Any results must agree with the first rival's within `tolerance`."""
    (own, build), *others = builders.items()
    rivals = {own: Rival(build)}
    try:
        expected = rivals[own].result()  # alone, as its first call is timed
        rivals |= {name: Rival(build) for name, build in others}
        for result in [rivals[name].result() for name, _ in others]:
            if expected is not None and result is not None:
                np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)
        laps = [{name: rival.turn() for name, rival in rivals.items()} for _ in range(rounds)]
    finally:
        for rival in rivals.values():
            rival.close()
    return {name: min(lap[name] for lap in laps) for name in rivals}


def machine() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("jax", "torch"))
    return f"{len(os.sched_getaffinity(0))} {platform.machine()} cores, {libraries}"
