"""The one evaluator: per-image figures over any rows, whatever the batch size."""

import collections
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxraw.data.batches import Row, stack
from jaxraw.errors import InputError
from jaxraw.ops import hosts

type Figures = dict[str, np.ndarray]  # by metric, one value per image
type Record = dict[str, Any]
_BATCH_VALUES = 1 << 20  # large images go fewer at a time


def batched(rows: Iterable[Row], batch_size: int) -> Iterator[tuple[Row, int]]:
    """Batches of one shape, padded with their last row, and how many of their rows count."""
    for shapes, alike in itertools.groupby(rows, lambda row: [v.shape for v in row.values()]):
        size = int(np.clip(_BATCH_VALUES // max(map(np.prod, shapes)), 1, batch_size))
        for chunk in itertools.batched(alike, size, strict=False):
            yield stack([*chunk, *chunk[-1:] * (size - len(chunk))]), len(chunk)


def collect[Key: Hashable](
    measure: Callable[[Row], Mapping[Key, Mapping[str, Any]]], rows: Iterable[Row], batch_size: int
) -> dict[Key, Figures]:
    """Joins what `measure` gives for each batch: figures by metric, under keys of its choice.

    Several processes take the batches in turn. Keys are texts, numbers or flat tuples of those.
    """
    numbered = enumerate(batched(rows, batch_size))
    own = itertools.islice(numbered, jax.process_index(), None, jax.process_count())
    measured = [
        (number, key, metric, values[:count].tolist())
        for number, (batch, count) in own
        for key, figures in measure(batch).items()
        for metric, values in jax.device_get(figures).items()
    ]
    parts: dict = collections.defaultdict(lambda: collections.defaultdict(list))
    everyones = itertools.chain.from_iterable(hosts.gather(measured))
    for _, key, metric, values in sorted(everyones, key=lambda entry: entry[0]):
        parts[tuple(key) if isinstance(key, list) else key][metric].append(values)
    return {
        key: {metric: np.concatenate(values) for metric, values in figures.items()}
        for key, figures in parts.items()
    }


def summarise(figures: Figures, among: np.ndarray | slice = slice(None)) -> Record:
    """The mean of each metric over some of the images."""
    means = {name: float(values[among].mean(dtype=np.float64)) for name, values in figures.items()}
    if not np.isfinite(list(means.values())).all():
        raise InputError("the model's output is not finite, so it cannot be scored")
    return means | {"images": len(figures["psnr"][among])}
