"""Photographs through simulated cameras, as an exported graph's inputs."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxraw.camera import varied
from jaxraw.camera.isp import GAMMA
from jaxraw.camera.patterns import GREEN
from jaxraw.data.photos import Photo, at_least, middle, random_crop
from jaxraw.evaluation.photo_test import Condition
from jaxraw.inference.export.graph import PERIOD, Graph
from jaxraw.models.planes import COLOURS

_BLACK, _WHITE = 64.0, 1023.0  # a 10-bit sensor's
_capture = jax.jit(varied.capture)


class _Scene(NamedTuple):
    light: np.ndarray  # (H, W, 3) clean camera RGB
    noise: np.ndarray  # (2, 3) shot and read
    levels: np.ndarray  # (3,) the camera's response to white
    dead: np.ndarray  # (H, W)


class Sample(NamedTuple):
    inputs: dict[str, np.ndarray]
    truth: np.ndarray
    levels: np.ndarray  # that white has in `truth`
    gamma: float  # that encodes it for scoring

    def psnr(self, restored: np.ndarray, reference: np.ndarray) -> float:
        """With both white-balanced, clipped and gamma-encoded."""
        pair = (restored, reference)
        ours, theirs = ((each / self.levels).clip(0, 1) ** (1 / self.gamma) for each in pair)
        return float(-10 * np.log10(np.mean(np.square(ours - theirs), dtype=float) + 1e-12))


def _sample(graph: Graph, scene: _Scene, index: int) -> Sample:
    shapes = graph.shapes(*scene.dead.shape)
    contract, inputs = graph.model.contract, {}
    if graph.kind == "image":
        channels = shapes["image"].shape[-1]
        colours = np.array({1: [GREEN], 4: COLOURS}.get(channels, np.arange(channels) % 3))
        clean = scene.light[..., colours]
    else:
        pattern = graph.patterns[index % len(graph.patterns)]
        colours = pattern.colours(*scene.dead.shape)
        clean = np.take_along_axis(scene.light, colours[..., None], -1)[..., 0]
        inputs["pattern"] = pattern.colours(PERIOD, PERIOD)
    levels, (shot, read), gamma = scene.levels[colours], scene.noise[:, colours], GAMMA
    if graph.kind == "image" and contract.space == "srgb":
        clean, levels, gamma = (clean / levels).clip(0, 1) ** (1 / GAMMA), np.ones(1), 1.0
    variance = shot * clean.clip(0) + read
    noisy = clean + np.sqrt(variance) * np.random.default_rng(index).standard_normal(clean.shape)
    counts = _BLACK + (_WHITE - _BLACK) * np.minimum(noisy, 1)
    inputs |= {
        "image": counts,
        "mosaic": counts,
        "dead": scene.dead,
        "levels": np.array([_BLACK, _WHITE]),
        "noise": scene.noise,
        "white_balance": 1 / scene.levels,
        "sigma": np.sqrt(variance.mean()),
    }
    inputs = {
        name: np.broadcast_to(inputs[name], each.shape).astype(np.float32, order="C")
        for name, each in shapes.items()
    }
    if graph.kind == "demosaicer":
        return Sample(inputs, scene.light, scene.levels, gamma)
    return Sample(inputs, clean, levels, gamma)


def for_checking(
    graph: Graph, photos: Sequence[Photo], condition: Condition, size: tuple[int, int], count: int
) -> list[Sample]:
    """Central crops under one condition of the photo test, taking the model's patterns in turn."""
    levels, samples = np.array(condition.levels), []
    noise = np.broadcast_to(np.array(condition.noise)[:, None], (2, 3))
    for index, photo in zip(range(count), itertools.cycle(photos)):
        light = (middle(at_least(photo.read(), max(size)), *size) / 65535) ** GAMMA * levels
        dead = np.random.default_rng([index, 1]).random(size) < condition.dead
        samples.append(_sample(graph, _Scene(light, noise, levels, dead), index))
    return samples


def for_calibration(graph: Graph, photos: Sequence[Photo], side: int, count: int) -> list[Sample]:
    """Random crops, each with the exposure, colours, noise and defects of another camera."""
    rng, samples = np.random.default_rng(0), []
    drawn = np.sort(np.resize(rng.permutation(len(photos)), count)).tolist()
    for which, places in itertools.groupby(range(count), drawn.__getitem__):
        pixels = photos[which].read()
        for index in places:
            crop = random_crop(pixels, side, rng)
            mosaics, light = jax.device_get(_capture(jax.random.key(index), crop))
            scene = _Scene(light, np.array(mosaics.noise), 1 / mosaics.gains, mosaics.dead)
            samples.append(_sample(graph, scene, index))
    return samples
