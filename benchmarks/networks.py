"""Forward passes and training steps of every network, beside PyTorch where it has a peer."""

import functools
import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import cases, ours, theirs
from benchmarks.cases import Case
from benchmarks.options import Options
from benchmarks.rivals import Timing, Work, race
from jaxraw.models import cost

_COUNTED_SIDE = 128
_PRODUCT_SIDE = 8192 if theirs.ON_GPU else 2048
_EAGER = {"contiguous": False, "channels last": True}
_COMPILED = {"compiled": "default"} | ({"graphs": "reduce-overhead"} if theirs.ON_GPU else {})


@functools.cache
def _ceiling(bfloat16: bool) -> float:
    """Operations a second in the quicker library's large matrix product."""
    products = {
        side.__name__: functools.partial(side.product, _PRODUCT_SIDE, bfloat16)
        for side in (ours, theirs)
    }
    return 2 * _PRODUCT_SIDE**3 / min(race(products, 3).values()).seconds


def _operations(case: Case) -> float:
    """As the network is written, and thrice that for a step. Winograd's form does fewer."""
    each = cost.flops(ours.network_of(case), _COUNTED_SIDE) / _COUNTED_SIDE**2
    return each * math.prod(case.shape) * (3 if case.training else 1)


def _race(case: Case, options: Options) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as folder:
        weights = None
        if case.targets and not case.training:
            theirs.save_weights(case, weights := str(Path(folder, "peer.safetensors")))
        builders: dict[str, Callable[[], Work]] = {
            "jaxraw": functools.partial(ours.step, case)
            if case.training
            else functools.partial(ours.forward, case, weights)
        }
        if case.targets:
            for name, channels_last in _EAGER.items():
                builders[name] = functools.partial(theirs.work, case, channels_last, "")
            for name, setting in () if options.eager else _COMPILED.items():
                builders[name] = functools.partial(theirs.work, case, True, setting)
        return race(builders, options.rounds, 0.1 if case.bfloat16 else 1e-3)


def _milliseconds(case: Case, timing: Timing) -> str:
    return f"{1e3 * timing.seconds / case.calls:.4g}"


def beside_pytorch(options: Options) -> Iterator[list[str]]:
    yield [
        *("Work", "jaxraw, ms", "Eager, ms"),
        *(f"{name.capitalize()}, ms" for name in _COMPILED),
        "Ratio to eager (must)",
        *("To the best (aim)", "Of the ceiling", "First call, s", "Peak, GB (eager)"),
    ]
    for case in options.chosen(cases.with_peers(theirs.ON_GPU)):
        assert case.targets
        times = _race(case, options)
        own, eager = times.pop("jaxraw"), min(times[name] for name in _EAGER)
        compiled, best = [times.get(name) for name in _COMPILED], min(times.values())
        share = _operations(case) * case.calls / own.seconds / _ceiling(case.bfloat16)
        yield [
            str(case),
            *(_milliseconds(case, each) if each else "" for each in (own, eager, *compiled)),
            f"{eager.seconds / own.seconds:.2f} ({case.targets[0]})",
            f"{best.seconds / own.seconds:.2f} ({case.targets[1]})" if any(compiled) else "",
            f"{share:.0%}",
            f"{own.first:.0f}",
            f"{own.gigabytes:.1f} ({eager.gigabytes:.1f})",
        ]


def alone(options: Options) -> Iterator[list[str]]:
    yield ["Work", "jaxraw, ms", "Of the ceiling", "First call, s", "Peak, GB"]
    for case in options.chosen(cases.without_peers(options.size)):
        own = _race(case, options)["jaxraw"]
        share = _operations(case) * case.calls / own.seconds / _ceiling(case.bfloat16)
        figures = f"{share:.0%}", f"{own.first:.0f}", f"{own.gigabytes:.1f}"
        yield [str(case), _milliseconds(case, own), *figures]
