"""A sensor's calibration, and captures of a photograph through it (MSSIDD, section 3.2)."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxraw.camera import isp
from jaxraw.camera.noise import IsoCurve, add_noise, quantise

ISO_RANGE = (2400.0, 12800.0)
_INVERSE_GAIN_MEAN, _INVERSE_GAIN_DEVIATION = 0.65, 0.2
_INVERSE_GAIN_CUT = 2.75  # deviations, so 0.1 to 1.2: never zero, and the mean is kept


@dataclasses.dataclass(frozen=True)
class Light:
    """A sensor's colour under one illuminant."""

    kelvin: float
    gains: tuple[float, float]  # red and blue, with green at 1
    matrix: tuple[float, ...]  # row by row: balanced camera RGB, as a column, to linear sRGB


@dataclasses.dataclass(frozen=True)
class Sensor:
    name: str
    curve: IsoCurve
    lights: tuple[Light, ...]
    provenance: str  # which figures were measured, and which assumed


class Bank(NamedTuple):
    """Several sensors as arrays, so that a traced index can choose among them."""

    curves: np.ndarray  # (sensors, 5)
    awb: np.ndarray  # (sensors, lights, 3, 3)
    ccm: np.ndarray  # (sensors, lights, 3, 3), for row vectors
    lights: np.ndarray  # (sensors,), how many of each sensor's entries are its own

    @classmethod
    def of(cls, sensors: Sequence[Sensor]) -> "Bank":
        most = max(len(sensor.lights) for sensor in sensors)
        lights = [(sensor.lights * most)[:most] for sensor in sensors]
        awb = [[np.diag([one.gains[0], 1, one.gains[1]]) for one in row] for row in lights]
        ccm = [[np.reshape(one.matrix, (3, 3)).T for one in row] for row in lights]
        return cls(
            np.array([sensor.curve for sensor in sensors], np.float32),
            np.array(awb, np.float32),
            np.array(ccm, np.float32),
            np.array([len(sensor.lights) for sensor in sensors], np.int32),
        )


class Capture(NamedTuple):
    noisy: jax.Array  # (H/2, W/2, 4) uint16 codes, planes B, G, G, R
    clean: jax.Array
    colour: isp.Colour
    iso: jax.Array


def draw_colour(key: jax.Array, bank: Bank, sensor: ArrayLike) -> isp.Colour:
    """A random blend of two of the sensor's illuminants, and a random digital gain."""
    light_key, gain_key = jax.random.split(key)
    count = jnp.asarray(bank.lights)[sensor]
    first_draw, second_draw, weight = jax.random.uniform(light_key, (3,))
    first = (first_draw * count).astype(jnp.int32)
    second = (first + 1 + (second_draw * (count - 1)).astype(jnp.int32)) % count

    def blend(matrices: np.ndarray) -> jax.Array:
        own = jnp.asarray(matrices)[sensor]
        return weight * own[first] + (1 - weight) * own[second]

    deviations = jax.random.truncated_normal(gain_key, -_INVERSE_GAIN_CUT, _INVERSE_GAIN_CUT)
    inverse_gain = _INVERSE_GAIN_MEAN + _INVERSE_GAIN_DEVIATION * deviations
    return isp.Colour(blend(bank.awb), blend(bank.ccm), 1 / inverse_gain)


def capture(
    key: jax.Array,
    srgb: jax.Array,
    bank: Bank,
    sensor: ArrayLike,
    iso_range: tuple[float, float] = ISO_RANGE,
) -> Capture:
    """One (H, W, 3) photograph, of integers or on [0, 1], as `bank`'s `sensor` would record it."""
    chex.assert_shape(srgb, (None, None, 3))
    colour_key, iso_key, noise_key = jax.random.split(key, 3)
    colour = draw_colour(colour_key, bank, sensor)
    clean = isp.to_planes(isp.unprocess(isp.to_unit(srgb), colour))
    iso = jax.random.uniform(iso_key, minval=iso_range[0], maxval=iso_range[1])
    noise = IsoCurve(*jnp.asarray(bank.curves)[sensor]).at(iso)
    return Capture(quantise(add_noise(noise_key, clean, noise)), quantise(clean), colour, iso)
