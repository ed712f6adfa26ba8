"""What a run shows as it goes: a progress bar, TensorBoard logs, and the curves for the report."""

import functools
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rich import progress
from rich.console import Console

from jaxraw import storage
from jaxraw.ops import hosts

type History = dict[str, list[list[float]]]  # by name, [step, value] pairs
_log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, workdir: Path, start: int, steps: int, history: History):
        self.history = history
        self._start, self._steps = start, steps
        self._pending: list[Mapping[str, float]] = []
        self._logs, self._scratch = workdir / "tensorboard", tempfile.TemporaryDirectory()
        console = Console(stderr=True)
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not (console.is_terminal and hosts.is_first()),
        )
        self._task = self._bar.add_task("compiling", total=steps, completed=start)
        self._bar.start()

    @functools.cached_property
    def _writer(self) -> Any:
        from tensorboardX import SummaryWriter  # slow, as it imports PyTorch if it can

        # Files in a bucket cannot grow, so logs are copied there. Other processes' are dropped.
        direct = hosts.is_first() and not storage.is_remote(self._logs)
        folder = str(self._logs) if direct else self._scratch.name
        return SummaryWriter(folder, purge_step=self._start + 1)

    def stepped(self, step: int, metrics: Mapping[str, float]) -> None:
        self._pending.append(metrics)
        speed = self._bar.tasks[0].speed or 0
        text = f"loss {metrics['loss']:.4g}  lr {metrics['learning_rate']:.1e}  {speed:.1f} steps/s"
        self._bar.update(self._task, completed=step, description=text)

    def _record(self, step: int, name: str, value: float) -> None:
        self.history.setdefault(name, []).append([step, value])
        self._writer.add_scalar(name, value, step)

    def flush(self, step: int) -> None:
        """Logs the means of the steps since the last call."""
        for name in self._pending[0] if self._pending else ():
            self._record(step, f"train/{name}", float(np.mean([m[name] for m in self._pending])))
        self._pending.clear()
        self._writer.flush()

    def validated(self, step: int, psnr: Mapping[str, float], picture: np.ndarray) -> None:
        for domain, value in psnr.items():
            self._record(step, f"validation/{domain}", value)
        self._writer.add_image("validation", np.clip(picture, 0, 1), step, dataformats="HWC")
        task = self._bar.tasks[0]
        left = f", {task.time_remaining / 60:.1f} min left" if task.time_remaining else ""
        mean = np.mean(list(psnr.values()))
        self._bar.stop()  # or the line would be drawn over
        _log.info(f"step {step}/{self._steps}: {task.description}{left}; validation {mean:.2f} dB")
        self._bar.start()

    def publish(self) -> None:
        if hosts.is_first() and storage.is_remote(self._logs):
            storage.upload(Path(self._scratch.name), self._logs)

    def close(self) -> None:
        self._bar.stop()
        self._writer.close()
        self.publish()
        self._scratch.cleanup()
