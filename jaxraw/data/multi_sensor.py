"""Scenes seen through several sensors: stored pairs, or photographs to synthesise them from."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxraw.camera import sensors as camera
from jaxraw.camera.noise import dequantise
from jaxraw.camera.presets import PRESETS
from jaxraw.data import photos as photo_folders
from jaxraw.data.batches import Row, Source, fixed_rows, scene_keys
from jaxraw.data.mssidd import Scenes, open_mssidd
from jaxraw.data.pool import Pool
from jaxraw.errors import InputError

_VALIDATION_SHARE = 0.25
type _Reader = Callable[[int, Sequence[int], np.random.Generator], list[Row]]


class Pairs(NamedTuple):
    noisy: jax.Array  # (N, H, W, 4) on [0, 1]
    clean: jax.Array
    awb: jax.Array  # (N, 3, 3)
    ccm: jax.Array


@dataclasses.dataclass(frozen=True, eq=False)
class MultiSensor:
    description: dict[str, Any]  # for results.json
    sensors: tuple[str, ...]
    train: Callable[[Sequence[int]], Source]  # through the sensors with these indices
    validation_scenes: int
    read_validation: _Reader
    presets: Sequence[camera.Sensor] = ()  # the first sensors' calibrations, where they are known
    iso_range: tuple[float, float] = camera.ISO_RANGE
    test_photos: Sequence[photo_folders.Photo] = ()
    cameras: tuple[str, ...] = ()  # the last sensors, which have pairs and scenes of their own

    def validation(self, sensors: Sequence[int], scenes: int = 0) -> Iterator[Row]:
        """The rows of all scenes, or of at most `scenes`."""
        return fixed_rows(
            lambda at, rng: self.read_validation(at, sensors, rng), self.validation_scenes, scenes
        )

    def pictures(self, batch: dict[str, Any]) -> jax.Array:
        """A number for each row, equal where rows show the same pixels."""
        return batch["scene"] * (len(self.sensors) + 1) + batch.get("view", 0)

    def pairs(self, batch: dict[str, Any], key: jax.Array) -> Pairs:
        """A batch of rows as floats. Photographs are captured here, on the device."""
        if "srgb" not in batch:
            fields = [batch[name] for name in Pairs._fields]
        else:
            fields = self._capture(batch, key)
        if "stored" in batch:  # which rows are not photographs
            choose = jax.vmap(jnp.where)
            fields = [
                choose(batch["stored"], batch[name], captured)
                for name, captured in zip(Pairs._fields, fields, strict=True)
            ]
        noisy, clean, awb, ccm = fields
        return Pairs(dequantise(noisy), dequantise(clean), awb, ccm)

    def _capture(self, batch: dict[str, Any], key: jax.Array) -> list[jax.Array]:
        bank = camera.Bank.of(self.presets)

        def capture(scene_key: jax.Array, srgb: jax.Array, sensor: jax.Array) -> camera.Capture:
            own_key = jax.random.fold_in(scene_key, sensor)
            return camera.capture(own_key, srgb, bank, sensor, self.iso_range)

        shot = jax.vmap(capture)(scene_keys(key, batch), batch["srgb"], batch["sensor"])
        return [shot.noisy, shot.clean, *shot.colour[:2]]


def from_photos(
    folder: Path | None,
    sensors: Sequence[camera.Sensor],
    iso_range: tuple[float, float],
    crop: int,
    validation_crop: int,
    validation_scenes: int,
    tested_elsewhere: Callable[[photo_folders.Photo], bool] = lambda photo: False,
) -> MultiSensor:
    """Crop sizes are those of the packed planes. Without a folder, scikit-image's photographs."""
    photos, description = photo_folders.open_photos(folder)
    free, kept = photo_folders.split_by_scene(photos, _VALIDATION_SHARE)
    barred = {photo.scene for photo in free if tested_elsewhere(photo)}
    train, validation = Pool([photo for photo in free if photo.scene not in barred]), Pool(kept)
    if not len(train):
        raise InputError("every photograph shows a scene that some sensor is tested on")

    def rows(image: np.ndarray, size: int, chosen: Sequence[int], rng: Any) -> list[Row]:
        srgb = photo_folders.random_crop(image, 2 * size, rng)
        return [{"srgb": srgb, "sensor": np.asarray(sensor, np.int32)} for sensor in chosen]

    def read_validation(index: int, chosen: Sequence[int], rng: np.random.Generator) -> list[Row]:
        photo = validation[index * len(validation) // validation_scenes]
        return rows(photo, validation_crop, chosen, rng)

    low, high = iso_range
    return MultiSensor(
        description
        | {
            "summary": f"Synthesised data, not MSSIDD: {description['name']} through "
            f"{len(sensors)} simulated sensors at ISO {low:g}-{high:g}.",
            "train": f"random crops of {len(train)} photographs",
            "test": f"{validation_scenes} fixed crops of {len(validation)} other photographs",
            "test_photographs": [photo.name for photo in validation.photos],
        },
        tuple(sensor.name for sensor in sensors),
        lambda chosen: train.source(lambda index, rng: rows(train[index], crop, chosen, rng)),
        validation_scenes,
        read_validation,
        sensors,
        iso_range,
        kept,
    )


def _stored_rows(scenes: Scenes, crop: int | None) -> _Reader:
    def read(index: int, chosen: Sequence[int], rng: np.random.Generator) -> list[Row]:
        scene = scenes.read(index, chosen)
        if crop is not None:  # at one position for all the sensors
            if crop > (size := min(scene["clean"].shape[1:3])):
                raise InputError(f"data.crop is {crop}, but the training images measure {size}")
            top, left = rng.integers(size - crop + 1, size=2)
            for name in ("noisy", "clean"):
                scene[name] = scene[name][:, top : top + crop, left : left + crop]
        return [
            {name: scene[name][slot] for name in Pairs._fields}
            | {"sensor": np.asarray(sensor, np.int32)}
            for slot, sensor in enumerate(chosen)
        ]

    return read


def from_data_set(path: Path, crop: int) -> MultiSensor:
    data = open_mssidd(path)
    read = _stored_rows(data.train, crop)
    known = data.synthesised and all(name in PRESETS for name in data.sensors)
    return MultiSensor(
        {
            "name": data.name,
            "fingerprint": data.fingerprint,
            "synthesised": data.synthesised,
            "summary": f"Data: {data.name}.",
            "train": f"{len(data.train)} training scenes",
            "test": f"{len(data.validation)} validation scenes",
        },
        data.sensors,
        lambda chosen: Source(len(data.train), lambda index, rng: read(index, chosen, rng)),
        len(data.validation),
        _stored_rows(data.validation, None),
        [PRESETS[name] for name in data.sensors] if known else (),
    )
