"""Training batches. Each is a function of the seed and its step alone, so resuming needs no state.

A step holds `scenes` scenes, each seen in `variants` ways (sensors, or filter patterns), as one
row per image. Arrays are (micro-batch, row, ...), and every micro-batch is padded to a multiple
of the number of devices with rows that are not `valid`.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import grain
import jax
import numpy as np

type Row = dict[str, np.ndarray]
_ORDER, _DRAWS = range(2)  # separate random streams


@functools.lru_cache(maxsize=4)
def _permutation(count: int, seed: int, epoch: int) -> np.ndarray:
    # grain's own shuffle takes 0.1 s a batch on a handful of photographs.
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(count)


@dataclasses.dataclass(frozen=True)
class Source:
    """Scenes in a new order each epoch.

    Where a scene is costly to open, each `window` of them is gone through `repeats` times before
    the next, so that a cache of that size serves nearly every read.
    """

    count: int
    read: Callable[[int, np.random.Generator], list[Row]]  # a row for each variant
    window: int = 1
    repeats: int = 1

    def index_at(self, position: int, seed: int) -> int:
        epoch, offset = divmod(position, self.count * self.repeats)
        window, offset = divmod(offset, self.window * self.repeats)
        members = _permutation(self.count, seed, epoch)[window * self.window :][: self.window]
        return int(members[offset % len(members)])


@dataclasses.dataclass(frozen=True)
class Feed:
    source: Source
    scenes: int
    variants: int
    accumulation: int  # micro-batches in a step; divides `scenes * variants`
    seed: int

    @property
    def micro_rows(self) -> int:
        return self.scenes * self.variants // self.accumulation

    def batch(self, step: int, devices: int = 1, process: int = 0, processes: int = 1) -> Row:
        """One process's share of a step. Only the scenes in that share are read."""
        share = -(-self.micro_rows // devices) * devices // processes
        slots = np.arange(process * share, (process + 1) * share)
        starts = np.arange(self.accumulation)[:, None] * self.micro_rows
        scene, variant = np.divmod(starts + np.minimum(slots, self.micro_rows - 1), self.variants)

        @functools.cache
        def read(scene: int) -> list[Row]:
            position = step * self.scenes + scene
            rng = np.random.default_rng([self.seed, _DRAWS, position])
            return self.source.read(self.source.index_at(position, self.seed), rng)

        rows = [read(int(s))[v] for s, v in zip(scene.flat, variant.flat, strict=True)]
        return {
            key: value.reshape(*scene.shape, *value.shape[1:]) for key, value in stack(rows).items()
        } | {
            "scene": scene.astype(np.int32),
            "variant": variant.astype(np.int32),
            "valid": np.broadcast_to(slots < self.micro_rows, scene.shape),
        }

    def stream(
        self, start: int, stop: int, devices: int, process: int, processes: int
    ) -> grain.IterDataset:
        steps = grain.MapDataset.range(start, stop)
        batches = steps.map(lambda step: self.batch(step, devices, process, processes))
        return batches.to_iter_dataset(grain.ReadOptions(num_threads=4, prefetch_buffer_size=8))


def stack(rows: list[Row]) -> Row:
    return {key: np.stack([row[key] for row in rows]) for key in rows[0]}


def fixed_rows(
    read: Callable[[int, np.random.Generator], list[Row]], count: int, most: int = 0
) -> Iterator[Row]:
    """The same rows whatever the seed: of all `count` scenes, or of `most` spread among them."""
    chosen = min(most or count, count)
    for index in np.arange(chosen) * count // chosen:
        for row in read(int(index), np.random.default_rng(index)):
            yield row | {"scene": np.asarray(index, np.int32)}


def scene_keys(key: jax.Array, batch: Mapping[str, Any]) -> jax.Array:
    """A key for each row, which depends on its scene and not on its place in the batch."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, batch["scene"])


def turn(image: np.ndarray, symmetry: int) -> np.ndarray:
    """One of the eight flips and quarter turns of (..., H, W, C) pixels."""
    return np.rot90(image[..., ::-1, :] if symmetry >= 4 else image, symmetry, (-3, -2))
