"""The sensors of an adaptation, new and old, each as one model sees it through `restore`."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxraw.camera import profiled
from jaxraw.camera.mosaics import Mosaics
from jaxraw.camera.noise import Noise
from jaxraw.camera.patterns import Pattern
from jaxraw.camera.presets import PRESETS
from jaxraw.camera.profile import ANY_ISO, IsoNoise, Profile
from jaxraw.camera.profiled import ProfiledCamera
from jaxraw.camera.sensors import ISO_RANGE
from jaxraw.data import pair_patches, photos
from jaxraw.data.batches import Row, Source, fixed_rows, scene_keys
from jaxraw.data.pool import Pool
from jaxraw.data.real_pairs import Camera, Pair
from jaxraw.evaluation.photo_test import CLEAN, NOISY
from jaxraw.evaluation.sensor_test import Trial
from jaxraw.files import profiles
from jaxraw.inference import mosaics as restoring
from jaxraw.models.model import Model
from jaxraw.ops.devices import compiled
from jaxraw.tasks.supervised import Batch

type Capture = Callable[[Batch, jax.Array], tuple[Mosaics, jax.Array]]
type Isos = tuple[float, float]
_UNMEASURED_ISOS = (100.0, ISO_RANGE[1])
_SINGLE = Pattern.of("rggb")


def _capture(camera: ProfiledCamera, batch: Any, key: jax.Array) -> tuple[Mosaics, jax.Array]:
    one = functools.partial(profiled.capture, camera)
    return jax.vmap(one)(scene_keys(key, batch), batch["srgb"])


_test_capture = compiled(lambda camera, batch: _capture(camera, batch, jax.random.key(0)))


@dataclasses.dataclass(frozen=True)
class Simulated:
    profile: Profile  # with a pattern and noise
    isos: Isos

    @classmethod
    def of(cls, profile: Profile, isos: Isos = (0, 0)) -> "Simulated":
        """By default it is Single-Bayer, and works over the ISOs that were measured."""
        measured = [iso for iso in profile.by_iso if iso != ANY_ISO]
        if not any(isos):
            isos = (min(measured), max(measured)) if measured else _UNMEASURED_ISOS
        return cls(dataclasses.replace(profile, cfa=profile.cfa or _SINGLE), isos)

    @property
    def name(self) -> str:
        return self.profile.name

    def without_row_noise(self) -> "Simulated | None":
        """A twin with as much noise, but all of it independent. None if this one's already is."""
        profile = self.profile
        if not any(map(profile.row_share_at, profile.by_iso or self.isos)):
            return None
        by_iso = {iso: dataclasses.replace(one, row=None) for iso, one in profile.by_iso.items()}
        name = f"{self.name} without row noise"
        twin = dataclasses.replace(profile, name=name, by_iso=by_iso, row_share=0.0)
        return Simulated(twin, self.isos)

    def _camera(self, model: Model) -> ProfiledCamera:
        assert self.profile.cfa is not None
        _, lead = restoring.alignment(model, self.profile.cfa)
        return ProfiledCamera.of(self.profile, self.isos, lead)

    def capture(self, model: Model) -> Capture:
        return functools.partial(_capture, self._camera(model))

    def trial(self, model: Model, crops: Sequence[Row]) -> Trial:
        return Trial(self.name, crops, functools.partial(_test_capture, self._camera(model)))


def photo_crops(pictures: Sequence[photos.Photo], size: int, count: int) -> list[Row]:
    """The same whatever the seed, and spread over the photographs."""
    pool = Pool(pictures)

    def read(index: int, rng: np.random.Generator) -> list[Row]:
        return [{"srgb": photos.random_crop(pool[index * len(pool) // count], size, rng).copy()}]

    return list(fixed_rows(read, count))


def _steady(name: str, cfa: Pattern, noise: Sequence[Any], **colour: Any) -> Profile:
    shot, read = (np.full(3, figure, float).clip(0, 1) for figure in noise)
    return Profile(name=name, cfa=cfa, by_iso={ANY_ISO: IsoNoise(shot=shot, read=read)}, **colour)


def _like_its_training(model: Model) -> Iterator[Simulated]:
    """Stand-ins for the sensors that the model's own weights were trained on."""
    contract, provenance = model.contract, model.provenance
    if not contract.demosaics:
        names = [name for name in provenance.get("sensors", ()) if name in PRESETS]
        yield from (Simulated.of(profiles.load(name), ISO_RANGE) for name in names or PRESETS)
        return
    levels = [level for level in provenance.get("noise", ()) if "shot" in level]
    noise = (NOISY if contract.noise_input else CLEAN).noise
    if levels:
        noise = levels[len(levels) // 2]["shot"], levels[len(levels) // 2]["read"]
    for family, cfa in {cfa.family: cfa for cfa in map(Pattern.of, contract.patterns)}.items():
        yield Simulated.of(_steady(f"generic {family}", cfa, noise))


def earlier_sensors(model: Model, new: str) -> list[Simulated]:
    """Those that the model was trained on, then those of its adapters."""
    adapted = [
        Simulated(profiles.from_content(adapter.profile, name), adapter.isos)
        for name, adapter in model.adapters.items()
    ]
    by_name = {one.name: one for one in itertools.chain(_like_its_training(model), adapted)}
    return [one for name, one in by_name.items() if name != new]


@dataclasses.dataclass(frozen=True)
class Paired:
    camera: Camera

    def stand_in(self) -> Profile:
        """A typical pair's figures, by which later adaptations simulate this camera."""
        pairs = sorted(self.camera.train, key=lambda pair: np.mean(pair.noisy.noise[0]))
        pair = pairs[len(pairs) // 2]
        colour = {"white_balance": pair.clean.white_balance, "matrix": pair.clean.matrix}
        return _steady(self.camera.name, pair.clean.cfa, pair.noisy.noise, **colour)

    def _source(self, model: Model, pairs: Sequence[Pair], size: int) -> Source:
        return pair_patches.source(pairs, size, lambda cfa: restoring.alignment(model, cfa)[0])

    def source(self, model: Model, size: int) -> Source:
        return self._source(model, self.camera.train, size)

    def capture(self, model: Model) -> Capture:
        """A demosaicer's target is the clean mosaic, filled in by the shipped model."""
        filler = restoring.shipped() if model.contract.demosaics else None

        def capture(batch: Mapping[str, Any], key: jax.Array) -> tuple[Mosaics, jax.Array]:
            mosaics, clean = pair_patches.as_mosaics(batch)
            if filler is None:
                return mosaics, clean
            quiet = Noise(*(0 * figures for figures in mosaics.noise))
            return mosaics, filler.demosaic(mosaics._replace(values=clean[..., 0], noise=quiet))

        return capture

    def trial(self, model: Model, name: str, size: int, count: int) -> Trial:
        crops = list(fixed_rows(self._source(model, self.camera.test, size).read, count))
        return Trial(name, crops, pair_patches.as_mosaics, paired=True)
