"""Timing rivals fairly on a noisy machine."""

import os
import platform
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version

_BURST = 0.3  # seconds; after the other library's threads have stopped spinning


def _best_of_burst(run: Callable[[], object], least: int) -> float:
    times: list[float] = []
    while sum(times) < _BURST or len(times) < least:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def race(
    rivals: Mapping[str, Callable[[], object]], rounds: int, least: int = 1
) -> dict[str, float]:
    """Each one's best time in seconds, in turns of `least` calls or more. They must block."""
    for run in rivals.values():
        run()
    laps = [
        {name: _best_of_burst(run, least) for name, run in rivals.items()} for _ in range(rounds)
    ]
    return {name: min(lap[name] for lap in laps) for name in rivals}


def machine() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("jax", "torch"))
    return f"{os.cpu_count()} {platform.machine()} cores, {libraries}"
