"""From a config to a finished work directory."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from jaxraw import storage
from jaxraw.errors import InputError
from jaxraw.experiments import config as configs
from jaxraw.experiments import results as outputs
from jaxraw.experiments import workdir as workdirs
from jaxraw.experiments.adaptation import AdaptationJob
from jaxraw.experiments.adversarial import AdversarialJob
from jaxraw.experiments.default_model import DefaultModelJob
from jaxraw.experiments.hdd import HddJob
from jaxraw.experiments.job import Findings, Job, device_count
from jaxraw.experiments.klap import KlapJob
from jaxraw.experiments.mssidd import MssiddJob
from jaxraw.experiments.remosaic import RemosaicJob
from jaxraw.models import saving
from jaxraw.models.model import Model
from jaxraw.ops import devices, hosts
from jaxraw.training import loop
from jaxraw.training.monitor import History

_log = logging.getLogger(__name__)
_JOBS: dict[str, type[Job]] = {
    "mssidd": MssiddJob,
    "hdd": HddJob,
    "default_model": DefaultModelJob,
    "adapt": AdaptationJob,
}
_OWN_TRAINING: dict[tuple[str, str], type[Job]] = {  # by job and network
    ("hdd", "bjdd"): AdversarialJob,
    ("hdd", "sagan"): AdversarialJob,
    ("hdd", "klap"): KlapJob,
    ("hdd", "drunet"): RemosaicJob,
    ("hdd", "drunet_jdndm"): RemosaicJob,
}
type Config = ConfigDict | Mapping[str, Any] | storage.PathLike


class _Trained(NamedTuple):
    name: str
    job: Job
    model: Model
    history: History
    scored: bool


def open_job(config: Config, earlier: Mapping[str, Model] | None = None) -> Job:
    if not isinstance(config, ConfigDict | Mapping):
        config = configs.load_config(config)
    checked = configs.checked(config)
    devices.prepare()
    known = dict(earlier or {})
    if checked.init:
        known[checked.init] = known.get(checked.init) or saving.load(checked.init)
    name = known[checked.init].network.name if checked.init else checked.model.name
    job = _OWN_TRAINING.get((checked.job, name), _JOBS[checked.job])(checked)
    job.earlier |= known
    return job


def _save(model: Model, folder: Path) -> None:
    hosts.on_first(lambda: saving.save(model, folder / "model", overwrite=True))


def _fit(job: Job, folder: Path) -> tuple[Model, History]:
    config = job.config
    network, task, feed = job.prepare()
    plan = loop.Plan(
        config.steps,
        config.seed,
        device_count(config, feed.micro_rows, network),
        config.checkpoint_every,
        config.validate_every,
        config.log_every,
        config.keep == "best",
        config.shard,
    )
    provenance = job.provenance() | ({"system": config.system} if config.system else {})
    if provenance["system"] in ("noisy", "blur", "bilinear"):
        raise InputError(f"'{provenance['system']}' names a reference system; set config.system")
    if not network.parameters:  # a classical method
        model = Model(network, {}, {"system": provenance["system"]})
        _save(model, folder)
        return model, {}
    _log.info(job.description["summary"])
    _log.info(
        f"Training {provenance['system']} ({network.parameters:,} parameters) for {plan.steps} "
        f"steps on {plan.devices} device(s)."
    )
    outcome = loop.fit(task, feed, lambda w: job.validate(Model(network, w)), plan, folder)
    provenance |= {"trained_on": job.description["summary"], "step": outcome.step}
    model = job.trained(network, outcome.weights, provenance)
    _save(model, folder)
    return model, outcome.history


def stages(job: Job) -> dict[str, tuple[ConfigDict, bool]]:
    """Each stage's config, and whether it is scored. The user's come before the job's own."""
    config, found = job.config, {}
    given = {name: dict(configs.flatten(changes)) for name, changes in config.stages.items()}
    for name, changes in (given or job.stages()).items():
        steps = max(1, round(changes.pop("share", 1) * config.steps))
        scored = changes.pop("scored", True)
        own = configs.changed(config, {"stages": {}, "steps": steps} | changes)
        found[name] = configs.checked(own), scored
    return found


def _train(job: Job, folder: Path, name: str = "", scored: bool = True) -> Iterator[_Trained]:
    """The job's model, or that of each of its stages. `folder` keeps the last."""
    if not (parts := stages(job)):
        yield _Trained(name, job, *_fit(job, folder), scored)
        return
    earlier = dict(job.earlier)
    for stage, (config, wanted) in parts.items():
        inner, title = open_job(config, earlier), f"{name} {stage}".strip()
        for trained in _train(inner, folder / "stages" / stage, title, scored and wanted):
            yield trained
        earlier[stage] = trained.model
    _save(trained.model, folder)


def _print_scores(job: Job, results: outputs.Results) -> None:
    if not _log.isEnabledFor(logging.INFO):
        return
    section = job.tables(results)[0]
    heading, *rows = ([Text(cell) for cell in row] for row in section.table)
    table = Table(*map(Column, heading), box=None)
    for row in rows:
        table.add_row(*row)
    console = Console(width=None if Console().is_terminal else 120)
    console.print(Text(f"{job.description['summary']} {section.text}"), table)


def train(
    config: Config, workdir: storage.PathLike, given: Mapping[str, Model] | None = None
) -> outputs.Results:
    """Trains, scores and reports, resuming whatever `workdir` holds. Returns `results.json`.

    `config.init` may name one of the `given` models.
    """
    job, folder = open_job(config, given), storage.locate(workdir)
    stages(job)  # their mistakes are found before anything is written
    models, sections = [], []
    findings: Findings = {}
    with workdirs.claimed(folder, job):
        for name, stage_job, model, history, scored in _train(job, folder):
            if history:
                sections.append(outputs.curves(history, f"Training {name}".strip()))
            if scored:
                _log.info("Scoring.")
                models.append(model)
                for study, records in stage_job.score(model).items():
                    known = findings.setdefault(study, [])  # stages repeat the reference systems
                    known += [record for record in records if record not in known]
        results = outputs.assemble(job, models, findings)
        outputs.write(folder, job, results, model, sections)
    _print_scores(job, results)
    _log.info(f"Report: {folder / 'report.html'}")
    return storage.read_json(folder / "results.json")


def evaluate(
    model: Model | storage.PathLike, config: Config, output: storage.PathLike | None = None
) -> outputs.Results:
    """Scores a model on a config's test data. `output` is a new folder for results and report."""
    folder = None if output is None else storage.locate(output)
    if folder is not None:
        for name in ("results.json", "report.html"):
            storage.refuse_existing(folder / name)
    job = open_job(config)
    model = model if isinstance(model, Model) else saving.load(model)
    results = outputs.assemble(job, [model], job.score(model))
    if folder is not None:
        outputs.write(folder, job, results, model)
    _print_scores(job, results)
    return results
