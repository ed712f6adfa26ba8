"""From a config to a finished work directory."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from jaxraw import storage
from jaxraw.errors import InputError
from jaxraw.experiments import config as configs
from jaxraw.experiments import results as outputs
from jaxraw.experiments import workdir as workdirs
from jaxraw.experiments.default_model import DefaultModelJob
from jaxraw.experiments.hdd import HddJob
from jaxraw.experiments.job import Findings, Job, device_count
from jaxraw.experiments.mssidd import MssiddJob
from jaxraw.models import saving
from jaxraw.models.model import Model
from jaxraw.ops import devices
from jaxraw.training import loop
from jaxraw.training.monitor import History

_log = logging.getLogger(__name__)
_JOBS: dict[str, type[Job]] = {"mssidd": MssiddJob, "hdd": HddJob, "default_model": DefaultModelJob}
Config: TypeAlias = ConfigDict | Mapping[str, Any] | storage.PathLike


def open_job(config: Config) -> Job:
    if not isinstance(config, ConfigDict | Mapping):
        config = configs.load_config(config)
    checked = configs.checked(config)
    devices.prepare(large=checked.model.size == "paper")
    return _JOBS[checked.job](checked)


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
    )
    provenance = job.provenance() | ({"system": config.system} if config.system else {})
    if provenance["system"] in ("noisy", "blur", "bilinear"):
        raise InputError(f"'{provenance['system']}' names a reference system; set config.system")
    _log.info(job.description["summary"])
    _log.info(
        f"Training {provenance['system']} ({network.parameters:,} parameters) for {plan.steps} "
        f"steps on {plan.devices} device(s)."
    )
    outcome = loop.fit(task, feed, lambda w: job.validate(Model(network, w)), plan, folder)
    provenance |= {"trained_on": job.description["summary"], "step": outcome.step}
    model = Model(network, outcome.weights, provenance)
    saving.save(model, folder / "model", overwrite=True)
    return model, outcome.history


def _stages(config: ConfigDict) -> dict[str, ConfigDict]:
    """Each stage's own config. A stage holds changes, and `share`, its part of `steps`."""
    stages = {}
    for name, changes in config.stages.items():
        changes = dict(configs.flatten(changes))
        steps = max(1, round(changes.pop("share", 1) * config.steps))
        stages[name] = configs.checked(
            configs.changed(config, {"stages": {}, "steps": steps} | changes)
        )
    return stages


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


def train(config: Config, workdir: storage.PathLike) -> outputs.Results:
    """Trains, scores and reports, resuming whatever `workdir` holds. Returns `results.json`."""
    job, folder = open_job(config), Path(workdir).expanduser()
    stages = _stages(job.config)
    models, sections = [], []
    findings: Findings = {}
    with workdirs.claimed(folder, job.config, job.description["fingerprint"]):
        for name, stage in (stages or {"": job.config}).items():
            stage_job = open_job(stage) if name else job
            model, history = _fit(stage_job, folder / "stages" / name if name else folder)
            models.append(model)
            sections.append(outputs.curves(history, f"Training {name}".strip()))
            _log.info("Scoring.")
            for study, records in stage_job.score(model).items():
                known = findings.setdefault(study, [])  # stages repeat the reference systems
                known += [record for record in records if record not in known]
        if stages:
            saving.save(models[-1], folder / "model", overwrite=True)
        results = outputs.assemble(job, models, findings)
        outputs.write(folder, job, results, models[-1], sections)
    _print_scores(job, results)
    _log.info(f"Report: {folder / 'report.html'}")
    return storage.read_json(folder / "results.json")


def evaluate(
    model: Model | storage.PathLike, config: Config, output: storage.PathLike | None = None
) -> outputs.Results:
    """Scores a model on a config's test data. `output` is a new folder for results and report."""
    folder = None if output is None else Path(output).expanduser()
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
