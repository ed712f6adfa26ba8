"""jaxraw's side of each case: a call of the model, or the step that `jaxraw train` runs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxraw
from benchmarks.cases import Case
from benchmarks.rivals import Work
from jaxraw.data.batches import Feed
from jaxraw.experiments import run
from jaxraw.experiments.config import changed
from jaxraw.experiments.job import Job, device_count
from jaxraw.models import registry
from jaxraw.models.contract import PLANES
from jaxraw.models.model import Model
from jaxraw.models.network import Network
from jaxraw.ops import devices, products
from jaxraw.training.trainer import Trainer


def network_of(case: Case) -> Network:
    entry = registry.entry(case.name)
    options = {**(entry.small if case.size == "small" else {}), **case.options}
    return Network(case.name, options, entry.contract or PLANES)


def _untrained(network: Network) -> Model:
    return Model(network, network.init(jax.random.key(0, impl="rbg")))


def forward(case: Case, weights: str | None = None) -> Work:
    """With the `weights` that a peer has saved, or else random ones."""
    devices.prepare()
    model = jaxraw.load_torch(case.name, weights) if weights else _untrained(network_of(case))
    x = jax.device_put(case.images(model.contract.channels))
    keywords: dict[str, Any] = (
        {"selector": np.eye(3)[0]} if model.contract.input == "mosaic" else {}
    )
    model = model.in_mixed_precision() if case.bfloat16 else model
    return lambda: jax.block_until_ready(model(x, **keywords))


def job_of(case: Case, **further: Any) -> Job:
    """The paper's recipe at this size; of a method with several stages, the first."""
    (images, side, _), contract = case.shape, network_of(case).contract
    changes = {f"model.{key}": value for key, value in case.options.items()}
    changes |= {"model.name": case.name, "model.size": case.size, "data.required": False}
    changes |= {"precision": "mixed" if case.bfloat16 else "float32"}
    if contract.demosaics:
        changes |= {"noise_input": contract.noise_input}
    else:
        changes |= {"scenes": images * contract.channels // 4, "data.crop": side}
        changes |= {"data.sensors": ("imx708",), "held_out": "", "consistency.enabled": False}
    recipe = jaxraw.load_config("hdd:paper" if contract.demosaics else "mssidd:paper")
    job = run.open_job(changed(recipe, changes | further))
    while stages := run.stages(job):
        job = run.open_job(next(iter(stages.values()))[0])
    if contract.demosaics:  # a scene is seen through each of the stage's patterns
        return run.open_job(changed(job.config, {"scenes": images // len(job.config.patterns)}))
    return job


def stored_batch(feed: Feed, count: int) -> dict[str, np.ndarray]:
    """A batch with its noise ready-made, as the MSSIDD download's are."""
    batch = feed.batch(0, count)
    if (srgb := batch.pop("srgb", None)) is not None:
        micro, rows, height, width, _ = srgb.shape
        shape = (micro, rows, height // 2, width // 2, 4)
        codes = np.random.default_rng(0).integers(4096, size=shape, dtype=np.uint16)
        matrices = np.broadcast_to(np.eye(3, dtype=np.float32), (micro, rows, 3, 3))
        batch |= {"noisy": codes, "clean": codes // 2, "awb": matrices, "ccm": matrices}
    return batch


def step(case: Case, **changes: Any) -> Work:
    job = job_of(case, **changes)
    network, task, feed = job.prepare()
    count = device_count(job.config, feed.micro_rows, network)
    trainer, batch = Trainer(task, 0, count), stored_batch(feed, count)
    state = trainer.init()

    def steps() -> None:
        nonlocal state
        for _ in range(case.calls):
            state, _ = trainer.step(state, batch, 0)
        jax.block_until_ready(state)

    return steps


def product(side: int, bfloat16: bool) -> Work:
    matrix = jax.random.normal(jax.random.key(0), (side, side), "bfloat16" if bfloat16 else float)

    def multiply() -> None:
        jnp.matmul(matrix, matrix, precision=products.precision(matrix)).block_until_ready()

    return multiply


def save_untrained(name: str, folder: str) -> None:
    network = network_of(Case(name, name, "small", {}, (1, 1, 1), False, None))
    jaxraw.save(_untrained(network), folder)
