"""The report: one HTML page that needs no other file."""

import base64
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jinja2

from jaxraw.evaluation.scoring import Record

_FORMATS = {"psnr": "{:.2f}", "ssim": "{:.4f}", "delta_e": "{:.3f}"}


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Sequence[Sequence[Any]] = ()  # its first row is the heading
    png: bytes = b""


def pivot(
    records: Sequence[Record],
    row: Callable[[Record], str],
    column: Callable[[Record], str],
    metrics: Sequence[str],
) -> list[list[str]]:
    """A table whose cells hold `metrics`, parted by slashes."""
    cells = {
        (row(record), column(record)): " / ".join(
            _FORMATS[metric.removesuffix("_wrapped")].format(record[metric]) for metric in metrics
        )
        for record in records
    }
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    return [["", *columns], *([r, *(cells.get((r, c), "") for c in columns)] for r in rows)]


def render(title: str, lead: str, sections: Sequence[Section]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return templates.get_template("report.html").render(title=title, lead=lead, sections=sections)
