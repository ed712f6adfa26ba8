"""The one training loop. It compiles, shards, validates, saves and logs, and knows no task."""

import contextlib
import dataclasses
import logging
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxraw.data.batches import Feed
from jaxraw.errors import InputError
from jaxraw.models.network import Variables
from jaxraw.ops import hosts
from jaxraw.training.checkpoints import Checkpoints
from jaxraw.training.monitor import History, Monitor
from jaxraw.training.trainer import Task, Trainer

_log = logging.getLogger(__name__)
# PSNR by domain, and a picture for TensorBoard.
type Validate = Callable[[Variables], tuple[Mapping[str, float], np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Plan:
    steps: int
    seed: int
    devices: int
    checkpoint_every: int
    validate_every: int
    log_every: int
    keep_best: bool  # by mean validation PSNR; otherwise the last weights are kept
    shard: bool = False  # each device holds only a part of the parameters and optimiser state


class Outcome(NamedTuple):
    weights: Variables
    step: int  # that they are from
    history: History


@contextlib.contextmanager
def _catching_stops() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C or SIGTERM into a flag. A second one acts at once."""
    stop = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM)
    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.getsignal(number) for number in signals if in_main}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def catch(*_: object) -> None:
        stop.set()
        restore()

    for number in previous:
        signal.signal(number, catch)
    try:
        yield stop
    finally:
        restore()


@jax.jit
def _all_finite(tree: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


class _Run:
    def __init__(self, task: Task, plan: Plan, checkpoints: Checkpoints):
        self.task, self.plan, self.checkpoints = task, plan, checkpoints
        self.trainer = Trainer(task, plan.seed, plan.devices, plan.shard)
        self.step = checkpoints.latest or 0
        self.note: dict[str, Any] = {"history": {}, "best_step": 0, "best_psnr": None}
        if self.step:
            shapes = self.trainer.shapes()
            both = (shapes, task.weights(shapes) if plan.keep_best else None)
            (state, best), self.note = checkpoints.restore(both)
            self.state, self.best = self.trainer.bundled(state), self.trainer.copy_to_host(best)
            _log.info(f"Resuming from step {self.step} of {plan.steps}.")
        else:
            self.state = self.trainer.init()
            self.best = self.weights() if plan.keep_best else None

    def weights(self) -> Variables:
        return self.trainer.copy_to_host(self.task.weights(self.trainer.opened(self.state)))

    def _should_stop(self, stop: threading.Event) -> bool:
        """Several processes must stop at the same step, so they ask each other now and then."""
        asking = jax.process_count() == 1 or self.step % self.plan.log_every == 0
        return asking and any(hosts.gather(stop.is_set()))

    def _diverged(self, what: str, step: int) -> InputError:
        saved = self.checkpoints.latest
        kept = f"the checkpoint of step {saved} is intact" if saved else "nothing was saved"
        return InputError(f"{what} not finite at step {step}; {kept}; try a lower optimiser.rate")

    def validate(self, validate: Validate, monitor: Monitor) -> None:
        weights = self.weights()
        psnr, picture = validate(weights)
        monitor.validated(self.step, psnr, picture)
        mean = float(np.mean(list(psnr.values())))
        if self.plan.keep_best and (
            self.note["best_psnr"] is None or mean > self.note["best_psnr"]
        ):
            self.best = weights
            self.note |= {"best_step": self.step, "best_psnr": mean}

    def save(self) -> None:
        best = jax.device_put(self.best, self.trainer.everywhere)
        state = self.trainer.placed(self.trainer.opened(self.state))
        self.checkpoints.save(self.step, (state, best), self.note)

    def train(
        self, feed: Feed, validate: Validate, monitor: Monitor, stop: threading.Event
    ) -> None:
        plan, unread = self.plan, []
        processes = jax.process_index(), jax.process_count()
        for batch in feed.stream(self.step, plan.steps, plan.devices, *processes):
            self.state, metrics = self.trainer.step(self.state, batch, self.step)
            self.step += 1
            unread.append((self.step, metrics))
            last, stopping = self.step == plan.steps, self._should_stop(stop)
            saving = last or stopping or self.step % plan.checkpoint_every == 0
            validating = last or self.step % plan.validate_every == 0
            logging_now = saving or validating or self.step % plan.log_every == 0
            # Figures are read a step late, so that the device never waits for the host.
            while len(unread) > (0 if logging_now else 1):
                step, metrics = unread.pop(0)
                figures = {name: float(value) for name, value in metrics.items()}
                if not np.isfinite(figures["loss"]):
                    raise self._diverged("the loss is", step)
                monitor.stepped(step, figures)
            if logging_now:
                monitor.flush(self.step)
            if (saving or validating) and not _all_finite(self.state):
                raise self._diverged("the weights are", self.step)
            if validating:
                self.validate(validate, monitor)
            if saving:
                self.save()
                monitor.publish()
            if stopping or (last and any(hosts.gather(stop.is_set()))):
                raise KeyboardInterrupt(f"saved step {self.step}; the same command resumes")


def fit(task: Task, feed: Feed, validate: Validate, plan: Plan, workdir: Path) -> Outcome:
    """Trains to `plan.steps`, from the latest checkpoint in `workdir` if there is one."""
    with contextlib.closing(Checkpoints(workdir)) as checkpoints:
        run = _Run(task, plan, checkpoints)
        if run.step < plan.steps:
            monitor = Monitor(workdir, run.step, plan.steps, run.note["history"])
            with contextlib.closing(monitor), _catching_stops() as stop:
                run.train(feed, validate, monitor, stop)
    if plan.keep_best:
        return Outcome(run.best, run.note["best_step"], run.note["history"])
    return Outcome(run.weights(), run.step, run.note["history"])
