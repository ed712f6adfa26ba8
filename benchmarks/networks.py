"""Forward passes and training steps beside eager PyTorch, in float32 on a CPU.

    python -m benchmarks.networks [--only TEXT]

Forward passes run the same weights, and their outputs are compared first. Our step is the one
that `jaxraw train` runs, from integer batches; PyTorch's is handed its tensors ready-made.
"""

import argparse
import copy
import dataclasses
import functools
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np
import torch

import jaxraw
from benchmarks import peers
from benchmarks.timing import machine, race
from jaxraw.experiments import run
from jaxraw.experiments.config import changed
from jaxraw.experiments.job import device_count
from jaxraw.models import registry
from jaxraw.training.loop import Trainer

_FORMATS = {"contiguous": torch.contiguous_format, "channels last": torch.channels_last}
Rivals = dict[str, Callable[[], Any]]


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    size: str
    shape: tuple[int, int, int]  # images, height, width
    training: bool
    target: float  # PyTorch's time over ours

    @property
    def title(self) -> str:
        work = "training step" if self.training else "forward"
        return f"{self.name} {self.size}, {work}, {'x'.join(map(str, self.shape))}"

    @property
    def calls(self) -> int:
        """Short steps are timed several in a row, as a loop queues the next while one runs."""
        return 10 if self.training and self.size == "small" else 1

    def peer(self) -> torch.nn.Module:
        if self.name == "esum":
            return peers.ESUM()
        full = {"width": 64, "encoders": (2, 2, 4, 8), "middle": 12, "decoders": (2, 2, 2, 2)}
        sizes: Any = registry.entry("nafnet").small if self.size == "small" else full
        network = peers.nafnet(**sizes)
        for name, parameter in network.named_parameters():
            if name.endswith(("beta", "gamma")):  # at zero they would hide every block
                torch.nn.init.constant_(parameter, 0.1)
        return network


CASES = (
    Case("nafnet", "small", (12, 64, 64), False, 1.0),
    Case("nafnet", "small", (1, 400, 600), False, 1.0),
    Case("nafnet", "small", (10, 32, 32), True, 1.0),
    Case("nafnet", "paper", (1, 256, 256), False, 1.0),
    Case("nafnet", "paper", (2, 128, 128), True, 1.0),
    Case("esum", "paper", (1, 256, 256), False, 1.1),
    Case("esum", "paper", (1, 190, 330), False, 1.1),
    Case("esum", "paper", (12, 48, 48), False, 1.1),
    Case("esum", "paper", (48, 48, 48), True, 1.2),
)


def _in_each_format(
    network: torch.nn.Module, x: np.ndarray, prepare: Callable[..., Callable[[], Any]]
) -> Rivals:
    tensor = torch.from_numpy(x).permute(0, 3, 1, 2)
    return {
        name: prepare(
            copy.deepcopy(network).to(memory_format=layout),  # type: ignore[call-overload]
            tensor.contiguous(memory_format=layout),
        )
        for name, layout in _FORMATS.items()
    }


def _forward(case: Case, x: np.ndarray) -> Rivals:
    peer = case.peer().eval()
    model = jaxraw.load_torch(case.name, peer.state_dict())
    rivals = _in_each_format(peer, x, lambda net, x: torch.inference_mode()(lambda: net(x)))
    np.testing.assert_allclose(model(x), rivals["contiguous"]().movedim(1, -1), atol=1e-4)
    return {"jaxraw": lambda: jax.block_until_ready(model(x)), **rivals}


def _torch_step(case: Case, network: torch.nn.Module, x: torch.Tensor) -> Callable[[], None]:
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, weight_decay=0, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        output = network(x)
        errors = ((output - x[:, : output.shape[1]]) ** 2).mean((1, 2, 3))
        (errors if case.name == "esum" else torch.log10(errors + 1e-8)).mean().backward()
        if case.name == "nafnet":
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.01)
        optimiser.step()

    def steps() -> None:
        for _ in range(case.calls):
            step()

    return steps


def _training(case: Case, x: np.ndarray) -> Rivals:
    images, side, _ = case.shape
    changes: dict[str, Any] = {"data.required": False, "model.size": case.size}
    if case.name == "nafnet":
        changes |= {"data.crop": side, "consistency.enabled": False, "scenes": images // 2}
        changes |= {"data.sensors": ("imx708", "pixel"), "held_out": ""}
    recipe = jaxraw.load_config("hdd:paper" if case.name == "esum" else "mssidd:paper")
    job = run.open_job(changed(recipe, changes))
    network, task, feed = job.prepare()
    count = device_count(job.config, feed.micro_rows, network)
    trainer, batch = Trainer(task, 0, count), feed.batch(0, count)
    assert batch["valid"].sum() == images
    if "srgb" in batch:  # as a stored data set gives them
        codes = (x[None] * 4095).astype(np.uint16)
        matrices = np.broadcast_to(np.eye(3, dtype=np.float32), (1, images, 3, 3))
        batch |= {"noisy": codes, "clean": codes // 2, "awb": matrices, "ccm": matrices}
        del batch["srgb"]
    state = trainer.init()

    def step() -> None:
        nonlocal state
        for _ in range(case.calls):
            state, _ = trainer.step(state, batch, 0)
        jax.block_until_ready(state)

    return {"jaxraw": step, **_in_each_format(case.peer(), x, functools.partial(_torch_step, case))}


def _measure(case: Case, rounds: int) -> str:
    x = np.random.default_rng(0).random((*case.shape, 4), np.float32)
    # NAFNet-64's step needs 1.6 GB, which is faulted in anew after the rival has used the heap.
    least = 4 if case.name == "nafnet" else 1
    times = race((_training if case.training else _forward)(case, x), rounds, least)
    each = 1e3 / case.calls
    ours, theirs = each * times.pop("jaxraw"), each * min(times.values())
    return f"| {case.title} | {theirs:.0f} | {ours:.0f} | {theirs / ours:.2f} | {case.target} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="cases whose title holds this text")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(machine(), "\n\n| Work | PyTorch, ms | jaxraw, ms | Ratio | Target |")
    print("|---|--:|--:|--:|--:|")
    # A process for each, so that none inherits another's heap or settings.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for case in CASES:
            if arguments.only in case.title:
                print(pool.submit(_measure, case, arguments.rounds).result(), flush=True)


if __name__ == "__main__":
    main()
