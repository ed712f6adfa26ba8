"""Exporting a model: converted, run, compared with JAX, and only then written."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxraw import storage
from jaxraw.data.photos import Photo, open_photos, split_by_scene
from jaxraw.errors import InputError, unknown
from jaxraw.evaluation.photo_test import CLEAN, NOISY, NOISY_DEAD
from jaxraw.inference.export import litert_file, onnx_file, samples, shrinking
from jaxraw.inference.export.graph import LEAST_SIDE, OUTPUT, Graph, Inputs, rounded_up
from jaxraw.models import saving
from jaxraw.models.model import Model

FORMAT = 1  # of the description in the file
PRECISIONS = ("float32", "float16", "int8")
TOLERANCE = 1e-4  # of float32, where white is 1
MOST_COST = 2.0  # dB of PSNR that a smaller type may lose
LEAST_AGREEMENT = 30.0  # dB of PSNR against JAX's result, which also guards models that score badly
_TILE = 384
_USUAL_OVERLAP = 64  # for networks that pool over the image
_ONNX_SIZES = ((77, 101), (192, 96))
_CALIBRATION_SIDE, _CALIBRATION_CROPS, _SCORED_CROPS = 96, 48, 8
_HELD_OUT = 0.4
type _Runner = Callable[[Inputs], np.ndarray]


class Cost(NamedTuple):
    condition: str  # of the photo test
    in_jax: float  # mean PSNR
    exported: float
    agreement: float  # mean PSNR of one result against the other


@dataclasses.dataclass(frozen=True)
class Exported:
    path: Path
    description: dict[str, Any]  # as in the file
    runtime: str
    sizes: tuple[tuple[int, int], ...]  # at which it was run
    difference: float  # the largest between JAX and the float32 graph
    costs: list[Cost]  # of a smaller type
    photos: str  # that those were measured on


def describe(graph: Graph, precision: str = "float32", tile: int | None = None) -> dict[str, Any]:
    """All that a program needs to know to use the file."""
    model = graph.model
    sides = (tile, tile) if tile else ("height", "width")
    return {
        "format": FORMAT,
        "network": model.network.name,
        "kind": graph.kind,
        "space": model.contract.space,
        "precision": precision,
        "inputs": {name: list(each.shape) for name, each in graph.shapes(*sides).items()},
        "output": OUTPUT,
        "patterns": {pattern.name: pattern.tile for pattern in graph.patterns},
        "tile": tile,
        "least_side": tile or LEAST_SIDE,
        "alignment": graph.alignment,
        "overlap": _overlap(graph),
        "tiles_agree": graph.reach is not None,
        "provenance": dict(model.provenance),
    }


def _overlap(graph: Graph) -> int:
    return rounded_up(_USUAL_OVERLAP if graph.reach is None else graph.reach, graph.alignment)


def _tile(graph: Graph, wanted: int | None) -> int:
    least = rounded_up(max(2 * _overlap(graph) + 1, LEAST_SIDE), graph.alignment)
    if wanted is None:
        return rounded_up(max(_TILE, 4 * _overlap(graph)), graph.alignment)
    if wanted < least or wanted % graph.alignment:
        raise InputError(
            f"this model's tile must be a multiple of {graph.alignment} and at least {least}, "
            f"not {wanted}"
        )
    return wanted


@contextlib.contextmanager
def _refusing(name: str, path: Path) -> Iterator[None]:
    """The converters and runtimes raise errors of every type, some of them pages long."""
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise InputError(f"{name} cannot be exported as {path.name}: {cause}") from error


class _Check:
    """Test captures, and what JAX makes of them."""

    def __init__(self, graph: Graph, photos: Sequence[Photo], sizes: Sequence, count: int):
        conditions = {"demosaicer": (CLEAN, NOISY_DEAD), "denoiser": (NOISY_DEAD,)}
        self._cases = {
            condition.name: [
                (sample, np.asarray(graph.in_jax(sample.inputs)))
                for size in sizes
                for sample in samples.for_checking(graph, photos, condition, size, count)
            ]
            for condition in conditions.get(graph.kind, (NOISY,))
        }

    def difference(self, run: _Runner) -> float:
        gaps = []
        for cases in self._cases.values():
            for sample, expected in cases:
                if (result := run(sample.inputs)).shape != expected.shape:
                    raise ValueError(f"it returns {result.shape}, where JAX has {expected.shape}")
                gaps.append(np.abs(result - expected).max())
        if not (gap := float(np.max(gaps))) <= TOLERANCE:  # NaN fails too
            raise ValueError(f"it differs from JAX by {gap:.1e}, and {TOLERANCE:.0e} is allowed")
        return gap

    def costs(self, run: _Runner, precision: str) -> list[Cost]:
        costs = []
        for condition, cases in self._cases.items():
            scores = []
            for sample, expected in cases:
                result = run(sample.inputs)
                pairs = ((expected, sample.truth), (result, sample.truth), (result, expected))
                scores.append([sample.psnr(*pair) for pair in pairs])
            cost = Cost(condition, *np.mean(scores, 0).tolist())
            lost = cost.in_jax - cost.exported
            if not (lost <= MOST_COST and cost.agreement >= LEAST_AGREEMENT):
                raise ValueError(
                    f"{precision} loses {lost:.2f} dB and agrees with JAX to {cost.agreement:.1f} "
                    f"dB, where the limits are {MOST_COST:g} and {LEAST_AGREEMENT:g}; "
                    "choose a larger type"
                )
            costs.append(cost)
        return costs


def _shrunk(graph: Graph, content: bytes, precision: str, photos: Sequence[Photo]) -> bytes:
    if precision == "float16":
        return shrinking.to_float16(content)
    # Many small crops show more cameras than a few tiles, and need less memory.
    side = rounded_up(_CALIBRATION_SIDE, graph.alignment)
    crops = samples.for_calibration(graph, photos, side, _CALIBRATION_CROPS)
    ranges = shrinking.ranges(litert_file.convert(graph, side), [crop.inputs for crop in crops])
    return shrinking.to_int8(content, ranges)


def _check_request(
    path: Path, precision: str, tile: int | None, photos: object, overwrite: bool
) -> None:
    if path.suffix.lower() not in (".onnx", ".tflite"):
        raise InputError(f"{path} must end in .onnx or .tflite")
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if path.suffix.lower() == ".onnx" and (precision != "float32" or tile is not None):
        raise InputError("an ONNX file is float32 and takes any size; write a .tflite file instead")
    if photos is not None and precision == "float32":
        raise InputError("photos are for calibrating int8 and scoring float16, not for float32")
    if os.path.lexists(path) and not (overwrite and path.is_file()):
        raise InputError(f"{path} already exists; --overwrite replaces a file")


def export(
    model: Model | storage.PathLike,
    path: storage.PathLike,
    *,
    precision: str = "float32",
    tile: int | None = None,
    photos: storage.PathLike | None = None,
    overwrite: bool = False,
) -> Exported:
    """Writes `model` as ONNX or LiteRT, by the suffix of `path`, unless the result is wrong.

    A LiteRT file takes square tiles of side `tile`, and may be float16 or int8. Those are scored,
    and int8 is calibrated, on different scenes of the folder `photos`, or of scikit-image's.
    """
    path = Path(path).expanduser()
    _check_request(path, precision, tile, photos, overwrite)
    graph = Graph(model if isinstance(model, Model) else saving.load(model))
    found, about = open_photos(None if photos is None else Path(photos).expanduser())
    calibrating, held_out = split_by_scene(found, _HELD_OUT)
    target: Any = onnx_file if path.suffix.lower() == ".onnx" else litert_file
    target.libraries()

    with _refusing(graph.model.network.name, path):
        side = None if target is onnx_file else _tile(graph, tile)
        description = describe(graph, precision, side)
        content = litert_file.convert(graph, side) if side else onnx_file.convert(graph)
        sizes = ((side, side),) if side else _ONNX_SIZES
        count = max(len(graph.patterns), 1 if precision == "float32" else _SCORED_CROPS)
        check, costs = _Check(graph, held_out, sizes, count), []
        content = target.described(content, json.dumps(description))
        difference = check.difference(target.runner(content))
        if precision != "float32":
            content = _shrunk(graph, content, precision, calibrating)
            costs = check.costs(target.runner(content), precision)
    with storage.atomic(path, overwrite=overwrite) as staged:
        staged.write_bytes(content)
    scored = f"{count} crops of {min(count, len(held_out))} of the {about['name']}"
    return Exported(path, description, target.RUNTIME, sizes, difference, costs, scored)
