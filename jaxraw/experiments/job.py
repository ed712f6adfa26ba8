"""What a kind of experiment provides, and the parts of a config that every kind reads alike."""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxraw.data.batches import Feed, Source
from jaxraw.errors import InputError, unknown
from jaxraw.evaluation.report import Section
from jaxraw.evaluation.scoring import Record
from jaxraw.experiments.config import conformed, flatten
from jaxraw.models import registry, saving
from jaxraw.models.contract import Contract
from jaxraw.models.entry import Entry
from jaxraw.models.model import Model
from jaxraw.models.network import Network, Variables
from jaxraw.ops import devices
from jaxraw.tasks import losses
from jaxraw.tasks.optimiser import Optimiser
from jaxraw.training.trainer import Task

type Findings = dict[str, list[Record]]  # `scores`, and any other studies
type Stages = dict[str, dict[str, Any]]  # by name, changes by dotted key
_CPU_MICRO_BATCH = 10_000_000  # parameters times images per core whose activations stay cached


def data_paths(config: ConfigDict, where: str) -> tuple[Path | None, Path | None]:
    """`data.photos` and `data.path`, of which at most one is set."""
    photos, path = config.data.photos, config.data.path
    if photos and path:
        raise InputError("set data.photos or data.path, not both")
    if config.data.required and not (photos or path):
        raise InputError(f"this recipe needs its data: pass --config.data.path=DIR. {where}")
    return Path(photos).expanduser() if photos else None, Path(path).expanduser() if path else None


def device_count(config: ConfigDict, rows: int, network: Network) -> int:
    """How many devices share a micro-batch of `rows` images."""
    if config.devices > jax.device_count():
        raise InputError(f"devices is {config.devices}, but JAX has {jax.device_count()}")
    if jax.process_count() > 1:
        return jax.device_count()
    heavy = devices.on_cpu() and network.parameters > devices.MOST_CPU_REPLICATED
    return config.devices or devices.worth_using(rows, 1 if heavy else jax.device_count())


def independent_accumulation(config: ConfigDict, rows: int, network: Network) -> int:
    """`config.accumulation`, or what is fastest where images do not interact."""
    if config.accumulation or not devices.on_cpu() or "batch_stats" in network.shapes:
        return config.accumulation or 1
    cores = device_count(config, rows, network)
    most = cores * max(1, _CPU_MICRO_BATCH // max(network.parameters, 1))
    sizes = [size for size in range(1, min(most, rows) + 1) if rows % size == 0]
    return rows // max(sizes, key=lambda size: (size / -(-size // cores), size))


def make_feed(config: ConfigDict, source: Source, variants: int, accumulation: int) -> Feed:
    if (rows := config.scenes * variants) % accumulation:
        raise InputError(f"accumulation ({accumulation}) must divide the {rows} images of a step")
    return Feed(source, config.scenes, variants, accumulation, config.seed)


class Job(abc.ABC):
    """Opening a job opens its data. Scoring a saved model needs no more than that."""

    title: ClassVar[str]
    description: dict[str, Any]  # of the data

    def __init__(self, config: ConfigDict):
        self.config = config
        self.earlier: dict[str, Model] = {}  # the models of finished stages, by name

    def stages(self) -> Stages:
        """Changes to the config, each trained in turn in place of this job. None by default."""
        return {}

    def model(self, name: str) -> Model:
        """An earlier stage's model, or a saved one."""
        return self.earlier[name] if name in self.earlier else saving.load(name)

    def method[Settings](self, settings: type[Settings]) -> Settings:
        """`config.method` as a dataclass whose every field has a default."""
        usual, given = vars(settings()), dict(flatten(self.config.method))
        for key in given.keys() - usual.keys():
            raise unknown("config key", f"method.{key}", [f"method.{name}" for name in usual])
        return settings(**{k: conformed(f"method.{k}", v, usual[k]) for k, v in given.items()})

    @functools.cached_property
    def start(self) -> Model | None:
        return self.model(self.config.init) if self.config.init else None

    @property
    def entry(self) -> Entry:
        return registry.entry(self.start.network.name if self.start else self.config.model.name)

    def build_network(self, usual: Contract, **changes: Any) -> Network:
        """The network to train, under its own contract or else the `usual` one, with `changes`."""
        options = self.config.model.to_dict()
        name, size = options.pop("name"), options.pop("size")
        if self.start:
            name, options = self.start.network.name, dict(self.start.network.options)
            contract = self.start.contract
            changes.pop("noise_input", None)  # its first layer is settled
        else:
            options = (dict(self.entry.small) if size == "small" else {}) | options
            contract = self.entry.contract or usual
        if contract.demosaics != usual.demosaics:
            kind = "a demosaicer" if contract.demosaics else "a denoiser"
            raise InputError(f"{name} is {kind}, which the {self.config.job} job cannot train")
        if changes.get("noise_input") and not contract.noise_input:
            changes["channels"] = contract.channels + 1
        return Network(name, options, dataclasses.replace(contract, **changes))

    def task_settings(self, network: Network) -> dict[str, Any]:
        """The arguments of `Supervised`."""
        config = self.config
        losses.check(config.losses.to_dict())
        return {
            "network": network,
            "start": self.start and self.start.variables,
            "optimiser": Optimiser(config.steps, **config.optimiser.to_dict()),
            "losses": config.losses.to_dict(),
            "bfloat16": config.precision == "mixed"
            or (config.precision == "auto" and not devices.on_cpu()),
            "remat": config.remat,
            "average": config.average,
        }

    def trained(self, network: Network, weights: Variables, provenance: dict[str, Any]) -> Model:
        """The model to save, from what the task's `weights` gave."""
        return Model(network, weights, provenance)

    @abc.abstractmethod
    def prepare(self) -> tuple[Network, Task, Feed]: ...

    @abc.abstractmethod
    def provenance(self) -> dict[str, Any]:
        """What the trained model records of this job, with its `system` name."""

    @abc.abstractmethod
    def validate(self, model: Model) -> tuple[Mapping[str, float], np.ndarray]:
        """PSNR by domain, and a picture."""

    @abc.abstractmethod
    def score(self, model: Model) -> Findings: ...

    @abc.abstractmethod
    def tables(self, findings: Findings) -> list[Section]:
        """The first is also printed."""

    @abc.abstractmethod
    def pictures(self, model: Model) -> list[Section]: ...


def system_name(model: Model) -> str:
    return model.provenance.get("system") or registry.entry(model.network.name).title
