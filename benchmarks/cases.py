"""Which networks are timed, on what inputs, and against what targets."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

type Shape = tuple[int, int, int]  # images, height, width


@dataclasses.dataclass(frozen=True)
class Case:
    title: str
    name: str
    size: str  # small or paper
    options: Mapping[str, Any]
    shape: Shape
    training: bool
    targets: tuple[float, float] | None  # PyTorch's time over ours: must, and aim
    bfloat16: bool = False

    def __str__(self) -> str:
        work = "step" if self.training else "forward"
        return f"{self.title}, {work}, {'x'.join(map(str, self.shape))}"

    @property
    def calls(self) -> int:
        """Short steps are timed several in a row, as a loop queues the next while one runs."""
        return 5 if self.training and (self.size == "small" or self.bfloat16) else 1

    def images(self, channels: int) -> np.ndarray:
        return np.random.default_rng(0).random((*self.shape, channels), np.float32)


_USUAL, _LIGHT = (1.0, 2.0), (1.5, 2.5)
# By title: the name, the size and any options. Of each pair of forward passes, the second has
# about ten times the pixels.
_NETWORKS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "ESUM": ("esum", "paper", {}),
    "NAFNet-64": ("nafnet", "paper", {}),
    "NAFNet-32": ("nafnet", "paper", {"width": 32}),
    "NAFNet-16": ("nafnet", "paper", {"width": 16}),
    "Small NAFNet": ("nafnet", "small", {}),
    "Restormer": ("restormer", "paper", {}),
    **{name: (name.lower(), "paper", {}) for name in ("DnCNN", "DRUNet", "MPRNet", "Uformer")},
}
type _Sizes = dict[str, tuple[Any, ...]]  # by title: the targets, then the shapes
_FORWARD: _Sizes = {
    "ESUM": ((1.3, 2.0), (1, 80, 80), (1, 256, 256), (1, 190, 330)),
    "NAFNet-64": ((1.1, 1.3), (1, 256, 256), (1, 720, 912)),
    "NAFNet-32": (_LIGHT, (1, 256, 256), (1, 720, 912)),
    "NAFNet-16": (_LIGHT, (1, 256, 256), (1, 720, 912)),
    "Small NAFNet": (_LIGHT, (6, 64, 64), (1, 400, 600)),
    "Restormer": (_LIGHT, (1, 80, 80), (1, 256, 256)),
    "DnCNN": (_USUAL, (1, 128, 128), (1, 360, 456)),
    "DRUNet": (_USUAL, (1, 128, 128), (1, 360, 456)),
    "MPRNet": (_USUAL, (1, 48, 48), (1, 152, 152)),
    "Uformer": (_USUAL, (1, 128, 128), (1, 384, 384)),
}
_STEPS: _Sizes = {
    "ESUM": ((1.5, 2.0), (6, 48, 48), (48, 48, 48)),
    "NAFNet-64": ((1.3, 2.0), (2, 128, 128)),
    "NAFNet-32": (_LIGHT, (4, 128, 128)),
    "NAFNet-16": (_LIGHT, (4, 128, 128), (20, 128, 128)),
    "Small NAFNet": (_LIGHT, (10, 32, 32), (24, 64, 64)),
    "Restormer": (_LIGHT, (2, 64, 64)),
    "DnCNN": (_USUAL, (4, 64, 64)),
    "DRUNet": (_USUAL, (4, 64, 64)),
    "MPRNet": (_USUAL, (2, 48, 48)),
    "Uformer": (_USUAL, (2, 128, 128)),
}
_FURTHER_GPU_STEPS: dict[str, list[Shape]] = {  # MSSIDD's batch, or what fits beside the rivals
    **{f"NAFNet-{width}": [(20, 128, 128)] for width in (64, 32)},
    "Restormer": [(4, 128, 128)],
}
_WITHOUT_PEERS = (
    *("ffdnet", "ridnet", "aindnet", "cycleisp", "mirnet", "hinet"),
    *("esum_lite", "jdndm", "srum", "lsum", "bjdd", "sagan", "klap"),
)


def with_peers(on_gpu: bool) -> Iterator[Case]:
    for title, network in _NETWORKS.items():
        for training, (targets, *shapes) in ((False, _FORWARD[title]), (True, _STEPS[title])):
            shapes += _FURTHER_GPU_STEPS.get(title, []) if on_gpu and training else []
            yield from (Case(title, *network, shape, training, targets) for shape in shapes)


def without_peers(size: str) -> Iterator[Case]:
    work = ((1, 144, 144), False), ((1, 456, 456), False), ((6, 48, 48), True)
    for name in _WITHOUT_PEERS:
        yield from (Case(f"{name} ({size})", name, size, {}, *each, None) for each in work)
