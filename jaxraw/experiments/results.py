"""`results.json` and `report.html`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxraw import storage
from jaxraw.evaluation import figures, report
from jaxraw.evaluation.report import Section
from jaxraw.experiments.job import Findings, Job, system_name
from jaxraw.models.model import Model
from jaxraw.ops import hosts
from jaxraw.training.monitor import History

FORMAT = 1
type Results = dict[str, Any]


def describe(model: Model) -> dict[str, Any]:
    network = model.network
    return {
        **model.provenance,
        "system": system_name(model),
        "network": network.name,
        "options": dict(network.options),
        "parameters": network.parameters,
    }


def curves(history: History, title: str = "Training") -> Section:
    lines = {
        name: ([step for step, _ in points], [value for _, value in points])
        for name, points in history.items()
    }

    def group(prefix: str, *names: str) -> figures.Lines:
        chosen = {n.removeprefix(prefix): line for n, line in lines.items() if n.startswith(prefix)}
        return {name: line for name, line in chosen.items() if not names or name in names}

    panels = [
        ("step", "loss", group("train/", "loss", "reconstruction", "colour")),
        ("step", "validation PSNR (dB)", group("validation/")),
        ("step", "learning rate", group("train/", "learning_rate")),
        ("step", "consistency losses", group("train/", "intra", "inter")),
        ("step", "sensor classifier", group("train/", "adversarial", "sensor_accuracy")),
        ("step", "adversarial losses", group("train/", "generator", "discriminator")),
    ]
    return Section(title, png=figures.charts([panel for panel in panels if panel[2]]))


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ("; " if value and isinstance(value[0], Mapping) else ", ").join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _facts(title: str, facts: Mapping[str, Any]) -> Section:
    rows = [(key.replace("_", " "), _text(value)) for key, value in facts.items()]
    return Section(title, table=[("", ""), *rows])


def assemble(job: Job, models: Sequence[Model], findings: Findings) -> Results:
    return {
        "format": FORMAT,
        "job": job.config.job,
        "data": job.description,
        "models": [describe(model) for model in models],
        **findings,
    }


def write(
    folder: Path, job: Job, results: Results, model: Model, training: Sequence[Section] = ()
) -> None:
    """The report's pictures are made with `model`."""
    data = dict(job.description)
    lead = data.pop("summary")
    sections = [
        *job.tables(results),
        *training,
        *job.pictures(model),
        _facts("Data", data),
        *(_facts(f"Model: {each['system']}", each) for each in results["models"]),
    ]

    def store() -> None:
        with storage.atomic(folder / "report.html", overwrite=True) as staged:
            staged.write_text(report.render(job.title, lead, sections), "utf-8", "replace")
        storage.write_json(folder / "results.json", results, overwrite=True)

    hosts.on_first(store)
