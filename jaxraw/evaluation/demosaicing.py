"""Scoring a demosaicer on each pattern and ISO: plainly, with dead pixels, and binned."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxraw.camera import binning, defects, isp
from jaxraw.camera.interpolation import bilinear
from jaxraw.camera.mosaics import Mosaics, colour_maps, sample
from jaxraw.camera.noise import Noise
from jaxraw.camera.patterns import FAMILIES
from jaxraw.data.batches import Row, scene_keys
from jaxraw.data.full_colour import FullColour, Images
from jaxraw.evaluation import protocols
from jaxraw.evaluation.scoring import Record, collect, summarise
from jaxraw.ops.devices import compiled

DEAD_SHARE = 0.01
type Demosaicer = Callable[[Mosaics], jax.Array]
# Restores a batch as one family of patterns records it.
type System = Callable[[Row, str], jax.Array]
_NOISE, _DEAD, _BINNED = range(3)  # seeds


def _through(batch: Row, family: str) -> Row:
    return batch | {"layout": np.full_like(batch["scene"], list(FAMILIES).index(family))}


@functools.partial(compiled, static_argnums=(0, 2))
def _capture(data: FullColour, batch: Row, dead_share: float = 0.0) -> Mosaics:
    mosaics, _ = data.capture(batch, jax.random.key(_NOISE))
    if not dead_share:
        return mosaics
    shape = mosaics.values.shape[1:]
    keys = scene_keys(jax.random.key(_DEAD), batch)
    dead = jax.vmap(lambda key: defects.dead_pixels(key, shape, dead_share))(keys)
    return mosaics._replace(values=mosaics.values * ~dead, dead=dead)


@functools.partial(compiled, static_argnums=(0, 2))
def _capture_binned(data: FullColour, batch: Row, cell: int) -> Mosaics:
    full, clean = data.capture(batch, jax.random.key(_NOISE))
    noise = Noise(*batch["noise"].T)
    read_out = jax.vmap(functools.partial(binning.bin_cells, cell=cell))
    keys = scene_keys(jax.random.key(_BINNED), batch)
    values = read_out(keys, sample(clean, full.colours), noise)
    single = jnp.zeros_like(full.layout)
    colours = colour_maps([FAMILIES["single"]], single, values.shape[1:])
    live = jnp.zeros(values.shape, bool)
    return Mosaics(
        values, colours, live, binning.binned_noise(full.noise, cell), full.gains, single
    )


@compiled
def interpolate(mosaics: Mosaics) -> jax.Array:
    return bilinear(mosaics.values, mosaics.colours)


_fill_dead = compiled(defects.interpolate_dead)
_enlarge = compiled(binning.enlarge, static_argnums=(1, 2))


@dataclasses.dataclass(frozen=True)
class Benchmark:
    data: FullColour
    colour: isp.Colour  # renders images for Delta E
    batch_size: int

    def plain(self, demosaic: Demosaicer) -> System:
        return lambda batch, family: demosaic(_capture(self.data, _through(batch, family)))

    def with_dead_pixels(self, demosaic: Demosaicer, interpolated: bool) -> System:
        def system(batch: Row, family: str) -> jax.Array:
            mosaics = _capture(self.data, _through(batch, family), DEAD_SHARE)
            return demosaic(_fill_dead(mosaics) if interpolated else mosaics)

        return system

    def binned(self, demosaic: Demosaicer) -> System:
        def system(batch: Row, family: str) -> jax.Array:
            cell = FAMILIES[family].period // 2
            small = demosaic(_capture_binned(self.data, _through(batch, family), cell))
            return _enlarge(small, cell, batch["clean"].shape[1:3])

        return system

    def score(
        self, systems: Mapping[str, System], images: Images, families: Sequence[str], most: int = 0
    ) -> list[Record]:
        """A record for each noise level, system and family. Images are always restored whole."""

        def measure(batch: Row) -> dict[tuple[str, str], protocols.Scores]:
            return {
                (name, family): protocols.hdd(
                    system(batch, family), batch["clean"], self.data.white, self.colour
                )
                for name, system in systems.items()
                for family in families
            }

        return [
            {"system": name, "domain": family, "iso": level.iso, **summarise(figures)}
            for level in self.data.levels
            for (name, family), figures in collect(
                measure, self.data.rows(images, level, most), self.batch_size
            ).items()
        ]
