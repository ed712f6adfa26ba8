"""Real cameras as sensors of the MSSIDD job, alone or after the others (its section 5.4)."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from einops import rearrange

from jaxraw.camera.noise import LEVELS
from jaxraw.camera.patterns import Pattern
from jaxraw.data.batches import Row, Source
from jaxraw.data.captures import Capture
from jaxraw.data.multi_sensor import MultiSensor
from jaxraw.data.pair_folders import scene_label
from jaxraw.data.photos import Photo
from jaxraw.data.real_pairs import Camera, Pair, fingerprint
from jaxraw.errors import InputError

_BGGR_CORNER = {Pattern.of("bggr").shift(*corner): corner for corner in np.ndindex(2, 2)}
type _Views = dict[str, list[Pair]]  # a camera's noisy shots, by the clean capture that they share


def _labels(photo: Photo) -> set[str]:
    name = PurePosixPath(photo.name)
    return {scene_label(str(name.with_suffix(""))), scene_label(name.stem)}


def _tested(cameras: Sequence[Camera]) -> set[str]:
    return {label for camera in cameras for pair in camera.test for label in pair.labels}


def shows_test_scene(cameras: Sequence[Camera]) -> Callable[[Photo], bool]:
    tested = _tested(cameras)
    return lambda photo: bool(_labels(photo) & tested)


def _planes_shape(pair: Pair) -> np.ndarray:
    return np.subtract(pair.clean.shape, _BGGR_CORNER[pair.clean.cfa]) // 2


def _planes(capture: Capture, corner: np.ndarray, size: int) -> np.ndarray:
    """On the scale of the stored codes, but not rounded to them."""
    top, left = 2 * corner + _BGGR_CORNER[capture.cfa]
    mosaic = capture.mosaic(top, left, 2 * size, 2 * size)
    return rearrange(mosaic.clip(0, 1) * LEVELS, "(h y) (w x) -> h w (y x)", y=2, x=2)


def _crops(pairs: Sequence[Pair], size: int, rng: np.random.Generator) -> list[Row]:
    """At one position in all."""
    corner = rng.integers(np.min([_planes_shape(pair) for pair in pairs], axis=0) - size + 1)
    return [
        {
            "noisy": _planes(pair.noisy, corner, size),
            "clean": _planes(pair.clean, corner, size),
            "awb": np.diag(pair.clean.white_balance),
            "ccm": pair.clean.matrix.T,
        }
        for pair in pairs
    ]


def _completed(row: Row, size: int, photographs: bool) -> Row:
    """Rows of every origin get the same fields, types and order, so that they can be stacked."""
    blanks = dict.fromkeys(("noisy", "clean"), (size, size, 4)) | {"awb": (3, 3), "ccm": (3, 3)}
    fields: Row = {
        name: np.asarray(row[name], np.float32) if name in row else np.zeros(shape, np.float32)
        for name, shape in blanks.items()
    }
    fields |= {name: np.asarray(row.get(name, 0), np.int32) for name in ("sensor", "view")}
    if photographs:
        fields["stored"] = np.asarray("srgb" not in row)
        fields["srgb"] = row.get("srgb", np.zeros((2 * size, 2 * size, 3), np.uint16))
    return fields


def _check_room(pairs: Sequence[Pair], size: int, setting: str) -> None:
    for pair in pairs:
        if (side := min(_planes_shape(pair))) < size:
            raise InputError(f"{setting} is {size}, but {pair.clean.path}'s planes measure {side}")


def _check(cameras: Sequence[Camera], taken: Sequence[str], aligned: bool) -> None:
    first: dict[str, Capture] = {}
    for camera in cameras:
        if camera.name in taken:
            raise InputError(f"two sensors are called '{camera.name}'; rename the camera's folder")
        for pair in camera.pairs:
            clean, namesake = pair.clean, first.setdefault(pair.view, pair.clean)
            if clean.cfa not in _BGGR_CORNER:
                raise InputError(f"{clean.path} is {clean.cfa}, and this job needs Single-Bayer")
            if aligned and clean.shape != namesake.shape:
                raise InputError(
                    f"data.aligned is set, but {namesake.path} and {clean.path} differ in size"
                )
    if aligned and len(first) == sum(len({pair.view for pair in c.pairs}) for c in cameras):
        raise InputError("data.aligned is set, but no two cameras have a capture of one name")


def _draw(
    views: dict[int, _Views], size: int, aligned: bool, rng: np.random.Generator
) -> dict[int, Row]:
    """A crop for each sensor. Those of the same pixels get the same `view`, which is above 0."""

    def pick(choices: Sequence[Any]) -> Any:
        return choices[int(rng.integers(len(choices)))]

    rows: dict[int, Row] = {}
    while waiting := [sensor for sensor in views if sensor not in rows]:
        leader = pick(waiting)
        view = pick(list(views[leader]))
        group = [sensor for sensor in waiting if view in views[sensor]] if aligned else [leader]
        crops = _crops([pick(views[sensor][view]) for sensor in group], size, rng)
        for sensor, crop in zip(group, crops, strict=True):
            rows[sensor] = crop | {"sensor": np.asarray(sensor), "view": np.asarray(leader + 1)}
    return rows


def _describe(
    others: MultiSensor | None, cameras: Sequence[Camera], aligned: bool, scenes: int
) -> dict[str, Any]:
    kinds = {camera.name: "synthesised" if camera.simulated else "real" for camera in cameras}
    sources = [
        f"{kind} pairs from {', '.join(alike)}"
        for kind in ("real", "synthesised")
        if (alike := [name for name in kinds if kinds[name] == kind])
    ]
    name = " and ".join(sources)
    description: dict[str, Any] = {
        "name": name,
        "fingerprint": [camera.fingerprint for camera in cameras],
        "summary": f"Data: {name}, not MSSIDD.",
        "train": "random crops of each camera's pairs, except the scenes that any is tested on",
        "test": f"{scenes} fixed crops of each camera's test scenes",
    }
    if others:
        rest, names = others.description, ", ".join(others.sensors)
        known = rest["synthesised"] or rest["name"] == "MSSIDD"
        kinds = dict.fromkeys(others.sensors, "synthesised" if known else "unknown") | kinds
        description = rest | {
            "name": f"{name}, with {rest['name']}",
            "fingerprint": [*description["fingerprint"], rest["fingerprint"]],
            "summary": f"{description['summary']} Beside them, {names}. {rest['summary']}",
            **{key: f"{description[key]}; for {names}, {rest[key]}" for key in ("train", "test")},
        }
    return description | {
        "fingerprint": fingerprint(description["fingerprint"]),
        "synthesised": set(kinds.values()) == {"synthesised"},
        "sensors": kinds,
        "cameras_aligned": aligned,
        "cameras": [camera.describe() for camera in cameras],
    }


def with_cameras(
    others: MultiSensor | None,
    cameras: Sequence[Camera],
    crop: int,
    validation_crop: int,
    validation_scenes: int,
    aligned: bool = False,
) -> MultiSensor:
    """Sizes are those of the packed planes. With `others`, validation takes theirs instead."""
    names, tested, photographs = (others.sensors if others else ()), _tested(cameras), False
    if others:
        (sample,) = others.validation([0], 1)
        photographs, validation_scenes = "srgb" in sample, others.validation_scenes
        validation_crop = len(sample["srgb"]) // 2 if photographs else len(sample["clean"])
        tested = tested.union(*map(_labels, others.test_photos))
    _check(cameras, names, aligned)
    own = dict(enumerate(cameras, len(names)))
    for camera in cameras:
        stored = others and not photographs
        _check_room(camera.test, validation_crop, "the test crop" if stored else "evaluation.crop")

    def training_views(camera: Camera) -> _Views:
        pairs = [pair for pair in camera.train if not pair.labels & tested]
        if not pairs:
            raise InputError(f"every scene of {camera.name} is one that some sensor is tested on")
        _check_room(pairs, crop, "data.crop")
        views = collections.defaultdict(list)
        for pair in pairs:
            views[pair.view].append(pair)
        return dict(views)

    def train(chosen: Sequence[int]) -> Source:
        views = {sensor: training_views(own[sensor]) for sensor in chosen if sensor in own}
        rest = [sensor for sensor in chosen if sensor not in own]
        source = others.train(rest) if others and rest else Source(1, lambda index, rng: [])

        def read(index: int, rng: np.random.Generator) -> list[Row]:
            rows = dict(zip(rest, source.read(index, rng), strict=True))
            rows |= _draw(views, crop, aligned, rng)
            return [_completed(rows[sensor], crop, photographs and bool(rest)) for sensor in chosen]

        return dataclasses.replace(source, read=read)

    def test_row(index: int, sensor: int) -> Row:
        pairs, rng = own[sensor].test, np.random.default_rng(index)  # whoever else is scored
        (row,) = _crops([pairs[index * len(pairs) // validation_scenes]], validation_crop, rng)
        return row | {"sensor": np.asarray(sensor), "view": np.asarray(sensor + 1)}

    def read_validation(index: int, chosen: Sequence[int], rng: np.random.Generator) -> list[Row]:
        rows = {sensor: test_row(index, sensor) for sensor in chosen if sensor in own}
        if others and (rest := [sensor for sensor in chosen if sensor not in own]):
            rows |= zip(rest, others.read_validation(index, rest, rng), strict=True)
        return [_completed(rows[sensor], validation_crop, photographs) for sensor in chosen]

    mixed = MultiSensor(
        _describe(others, cameras, aligned, validation_scenes),
        (*names, *(camera.name for camera in cameras)),
        train,
        validation_scenes,
        read_validation,
        cameras=tuple(camera.name for camera in cameras),
    )
    if not others:
        return mixed
    return dataclasses.replace(mixed, presets=others.presets, iso_range=others.iso_range)
