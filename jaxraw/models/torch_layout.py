"""How a network's parameters are named in its authors' PyTorch checkpoints."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

type Shapes = Mapping[str, Sequence[int]]
_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "slope": "weight",
    "mean": "running_mean",
    "var": "running_var",
}


@dataclasses.dataclass(frozen=True)
class TorchLayout:
    options: Callable[[Shapes], dict[str, Any]]  # the network's sizes, from its tensors' shapes
    first_kernel: str  # the tensor that tells how many channels go in
    # Regular expressions from our dotted path to theirs. `{name}` stands for an option's value.
    renames: Sequence[tuple[str, str]] = ()
    training_only: str = "$^"  # tensors that a checkpoint may hold and the network does not use
    transposed: str = "$^"  # their keys of transposed convolutions, which store inputs first
    # From their other names for a shared tensor to the one that `renames` gives.
    aliases: Sequence[tuple[str, str]] = ()  # here the patterns may hold `{name}`
    channels: Callable[[int], int] = int  # the image's, from the first kernel's inputs
    white: float = 1.0  # of the released sRGB denoisers
    wrapper: str = ""  # its part of a checkpoint, if that is not where the main network lies

    def key(self, path: Sequence[str], options: Mapping[str, Any]) -> str:
        key = ".".join([*path[:-1], _LEAVES.get(path[-1], path[-1])])
        for pattern, replacement in self.renames:
            key = re.sub(pattern, replacement.format(**options), key)
        return key

    def canonical(self, key: str, options: Mapping[str, Any]) -> str:
        for pattern, replacement in self.aliases:
            key = re.sub(pattern.format(**options), replacement, key)
        return key


def count_numbered(shapes: Shapes, prefix: str) -> int:
    """How many children `prefix.0`, `prefix.1`, ... there are."""
    numbered = re.compile(re.escape(prefix) + r"\.(\d+)\.")
    return len({match[1] for key in shapes if (match := numbered.match(key))})
