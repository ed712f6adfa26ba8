"""The HDD job's tables and figures."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from jaxraw.camera import isp
from jaxraw.data.batches import Row, stack
from jaxraw.data.full_colour import Images
from jaxraw.data.noise_levels import Level
from jaxraw.evaluation import figures
from jaxraw.evaluation.demosaicing import DEAD_SHARE, Benchmark, System
from jaxraw.evaluation.report import Section, pivot
from jaxraw.evaluation.scoring import Record
from jaxraw.ops.devices import compiled

_render = compiled(isp.process)


def noise_name(iso: int | None) -> str:
    return "mixed noise" if iso is None else f"ISO {iso}" if iso else "no noise"


def _table(records: Sequence[Record], metrics: Sequence[str]) -> list[list[str]]:
    return pivot(
        sorted(records, key=lambda record: record["iso"] or 0),
        lambda record: f"{noise_name(record['iso'])}, {record['system']}",
        lambda record: record["domain"],
        metrics,
    )


def _by_subset(records: Sequence[Record]) -> dict[str, list[Record]]:
    groups = collections.defaultdict(list)
    for record in records:
        groups[record["subset"]].append(record)
    return groups


def _binning_section(scores: Sequence[Record], binned: Sequence[Record]) -> Section:
    panels, cells = [], []
    for subset, records in _by_subset(binned).items():
        systems = {record["system"] for record in records}
        full = [r for r in _by_subset(scores)[subset] if r["system"] in systems]
        both = [*full, *(record | {"domain": f"{record['domain']} binned"} for record in records)]
        cells += [record | {"system": f"{record['system']}, {subset}"} for record in both]
        last = [r for r in both if r["system"] == records[-1]["system"] and r["iso"]]
        lines = {
            domain: np.array([(r["iso"], r["psnr"]) for r in last if r["domain"] == domain]).T
            for domain in dict.fromkeys(record["domain"] for record in last)
        }
        if any(line.shape[1] > 1 for line in lines.values()):
            points = {name: (x.astype(int), y) for name, (x, y) in lines.items()}
            panels.append(("ISO", f"PSNR on {subset} (dB)", points))
    return Section(
        "Binning",
        "PSNR in dB. Each cell's charge is summed and read once; the resulting Single-Bayer mosaic "
        "is restored and enlarged bicubically. Binning trades detail for less noise.",
        _table(cells, ("psnr",)),
        figures.charts(panels, doubling=True) if panels else b"",
    )


def tables(findings: Mapping[str, Sequence[Record]]) -> list[Section]:
    sections = [
        Section(
            f"Scores on {subset}",
            f"PSNR in dB / SSIM / CIEDE2000 by the HDD protocol, over {records[0]['images']} "
            "images. The paper's Delta E columns are on another scale, and do not compare.",
            _table(records, ("psnr", "ssim", "delta_e")),
        )
        for subset, records in _by_subset(findings["scores"]).items()
    ]
    text = (
        f"PSNR in dB on the patches with {DEAD_SHARE:.0%} of the pixels dead, either interpolated "
        "first with a 7x7 Gaussian or, for a model trained with maskout, masked."
    )
    dead = [r | {"system": f"{r['system']}, {r['repair']}"} for r in findings["dead_pixels"]]
    sections.append(Section("Dead pixels", text, _table(dead, ("psnr",))))
    if findings["binning"]:
        sections.append(_binning_section(findings["scores"], findings["binning"]))
    return sections


def examples(benchmark: Benchmark, images: Images, level: Level, count: int) -> Row:
    """The most varied of some patches."""
    rows = list(benchmark.data.rows(images, level, 8 * count))
    rows.sort(key=lambda row: -np.abs(np.diff(np.sqrt(row["clean"]), axis=0)).mean())
    return stack(rows[:count])


def views(
    benchmark: Benchmark, batch: Row, systems: Mapping[str, tuple[System, str]]
) -> dict[str, np.ndarray]:
    """A batch rendered as each (system, family) restores it, and clean."""
    linear = {name: system(batch, family) for name, (system, family) in systems.items()}
    both = {**linear, "clean": batch["clean"] / np.float32(benchmark.data.white)}
    return {name: np.asarray(_render(rgb, benchmark.colour)) for name, rgb in both.items()}


def crops(title: str, text: str, rendered: Mapping[str, np.ndarray]) -> Section:
    by_patch = zip(*rendered.values(), strict=True)
    rows = {f"patch {number}": images for number, images in enumerate(by_patch, 1)}
    return Section(title, text, png=figures.pictures(rows, list(rendered)))
