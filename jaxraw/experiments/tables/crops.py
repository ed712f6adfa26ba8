"""The crops that a cell keeps, so that tables can compare methods without running them again."""

import zipfile
from pathlib import Path

import numpy as np

from jaxraw import storage
from jaxraw.errors import InputError
from jaxraw.evaluation import demosaicing_report, denoising_report
from jaxraw.evaluation.demosaicing import System, interpolate
from jaxraw.experiments.hdd import HddJob
from jaxraw.experiments.job import Job
from jaxraw.experiments.mssidd import MssiddJob
from jaxraw.models.model import Model

type Crops = dict[str, np.ndarray]  # (N, H, W, 3) pictures by `name`
INPUT, CLEAN = "input", "clean"
_SHOWN, _SAMPLED_SCENES, _LARGEST = 4, 16, 128


def name(view: str, domain: str) -> str:
    """`view` is `INPUT`, `CLEAN` or a study."""
    return f"{view} {domain}"


def _denoised(job: MssiddJob, model: Model) -> Crops:
    crops, sensors = {}, job.data.sensors
    for sensor in job.held_out(model) or sensors:
        pairs = job.benchmark.examples([sensors.index(sensor)], _SAMPLED_SCENES)
        scenes = denoising_report.most_detailed(pairs, _SHOWN)
        views = denoising_report.views(pairs, model.denoise)
        for view, pictures in zip((INPUT, "scores", CLEAN), views.values(), strict=True):
            crops[name(view, sensor)] = pictures[scenes, :_LARGEST, :_LARGEST]
    return crops


def _demosaiced(job: HddJob, model: Model) -> Crops:
    benchmark, demosaic = job.benchmark, model.demosaic
    patches = next(iter(job.data.test.values()))()
    assert patches is not None
    batch = demosaicing_report.examples(benchmark, patches, job.data.levels[-1], _SHOWN)
    systems: dict[str, tuple[System, str]] = {}
    for family in job.families:
        systems[name(INPUT, family)] = benchmark.plain(interpolate), family
        systems[name("scores", family)] = benchmark.plain(demosaic), family
    for family in job.binned_families(model):
        systems[name("binning", family)] = benchmark.binned(demosaic), family
    crops = demosaicing_report.views(benchmark, batch, systems)
    clean = crops.pop("clean")
    return crops | {name(CLEAN, family): clean for family in job.families}


def save(job: Job, model: Model, path: Path) -> None:
    assert isinstance(job, MssiddJob | HddJob)
    crops = _denoised(job, model) if isinstance(job, MssiddJob) else _demosaiced(job, model)
    codes = {key: np.uint8(np.round(rgb.clip(0, 1) * 255)) for key, rgb in crops.items()}
    with storage.atomic(path, overwrite=True) as staged:
        np.savez_compressed(staged, allow_pickle=False, **codes)


def load(path: Path) -> Crops:
    if not path.is_file():
        return {}
    try:
        with np.load(path) as stored:
            return {key: codes / np.float32(255) for key, codes in stored.items()}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged; copy it again or remove it") from error
