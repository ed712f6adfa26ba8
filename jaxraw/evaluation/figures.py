"""Charts and grids of pictures, as PNG bytes."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Lines = Mapping[str, tuple[ArrayLike, ArrayLike]]
_STYLE: Any = {"font.size": 9, "text.parse_math": False}  # users' names stay text


@contextlib.contextmanager
def _drawing(png: io.BytesIO, width: float, height: float) -> Iterator["Figure"]:
    import matplotlib  # slow, and a run need not wait for it to start
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        figure = Figure((width, height), dpi=110, layout="constrained")
        yield figure
        figure.savefig(png, format="png")


def charts(panels: Sequence[tuple[str, str, Lines]], doubling: bool = False) -> bytes:
    """Side by side, each given as (x label, y label, lines). `doubling` spaces x by octaves."""
    png, columns = io.BytesIO(), min(len(panels), 3 if len(panels) != 4 else 2)
    rows = -(-len(panels) // columns)
    with _drawing(png, 4 * columns, 3 * rows) as figure:
        for place, (x_label, y_label, lines) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, place, xlabel=x_label, ylabel=y_label)
            for name, (x, y) in lines.items():
                axes.plot(x, y, marker="o" if np.size(x) <= 12 else "", markersize=3, label=name)
            if doubling:
                ticks = np.unique([x for x, _ in lines.values()])
                axes.set_xscale("log", base=2)
                axes.set_xticks(ticks, list(map(str, ticks)))
            axes.grid(alpha=0.3)
            if len(lines) > 1:
                axes.legend(fontsize=8)
    return png.getvalue()


def pictures(rows: Mapping[str, Sequence[ArrayLike]], columns: Sequence[str]) -> bytes:
    """A grid of (H, W, 3) pictures on [0, 1], enlarged without smoothing."""
    png = io.BytesIO()
    height, width, _ = np.shape(next(iter(rows.values()))[0])
    side = min(2.4, 11 / len(columns))
    with _drawing(
        png, side * len(columns) + 0.3, side * len(rows) * height / width + 0.4
    ) as figure:
        grid = figure.subplots(len(rows), len(columns), squeeze=False)
        for line, (name, images) in zip(grid, rows.items(), strict=True):
            line[0].set_ylabel(name)
            for axes, image in zip(line, images, strict=True):
                axes.imshow(np.clip(np.asarray(image), 0, 1), interpolation="nearest")
                axes.set(xticks=[], yticks=[])
        for axes, name in zip(grid[0], columns, strict=True):
            axes.set_title(name, fontsize=9)
    return png.getvalue()


def comparison(views: Mapping[str, np.ndarray], across: int = 8) -> bytes:
    """Some scenes, (N, H, W, 3) on [0, 1] by method: a column each, wrapped after `across`."""
    png, scenes = io.BytesIO(), len(next(iter(views.values())))
    bands = -(-len(views) // across)
    columns = -(-len(views) // bands)
    with _drawing(png, 1.4 * columns, (1.3 * scenes + 0.3) * bands) as figure:
        for place, (name, images) in enumerate(views.items(), 1):
            axes = figure.add_subplot(bands, columns, place, xticks=[], yticks=[])
            spaced = np.pad(images, [(0, 0), (0, 1), (0, 0), (0, 0)], constant_values=1)
            axes.imshow(np.concatenate(spaced)[:-1].clip(0, 1), interpolation="nearest")
            axes.set_title(name, fontsize=8)
    return png.getvalue()


def matrix(values: np.ndarray, names: Sequence[str]) -> bytes:
    png = io.BytesIO()
    with _drawing(png, 5.4, 4.4) as figure:
        axes = figure.add_subplot()
        figure.colorbar(axes.imshow(values, cmap="Blues"))
        axes.set_xticks(range(len(names)), names, rotation=30)
        axes.set_yticks(range(len(names)), names)
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if value > (values.min() + values.max()) / 2 else "black"
            axes.text(column, row, f"{value:.3f}", ha="center", va="center", color=ink)
    return png.getvalue()
