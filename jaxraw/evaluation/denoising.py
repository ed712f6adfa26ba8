"""Scoring a denoiser on each sensor, beside the noisy input and the best Gaussian blur."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np

from jaxraw.data.batches import Row, stack
from jaxraw.data.multi_sensor import MultiSensor, Pairs
from jaxraw.evaluation import protocols
from jaxraw.evaluation.scoring import Record, collect, summarise
from jaxraw.ops.devices import compiled
from jaxraw.ops.filters import gaussian, separable

SETTINGS = {"raw2raw": "MSSIDD Raw2Raw", "raw2rgb": "MSSIDD Raw2RGB"}
type Denoiser = Callable[[jax.Array], jax.Array]
type _System = Callable[[jax.Array, np.ndarray], jax.Array]  # of noisy planes and their sensors
_SIGMAS = np.geomspace(0.25, 3.0, 19)
_BLUR_RADIUS = 9


@compiled
def _blur(planes: jax.Array, sigmas: jax.Array) -> jax.Array:
    def one(image: jax.Array, sigma: jax.Array) -> jax.Array:
        return separable(image[None], gaussian(sigma, _BLUR_RADIUS), "symmetric")[0]

    return jax.vmap(one)(planes, sigmas)


@functools.partial(compiled, static_argnums=0)
def _pairs(data: MultiSensor, batch: Row) -> Pairs:
    return data.pairs(batch, jax.random.key(0))


@functools.partial(compiled, static_argnums=(0, 1))
def _score(setting: str, psnr_only: bool, restored: jax.Array, pairs: Pairs) -> protocols.Scores:
    """The protocol is compiled in here, so that figures which are not returned cost nothing."""
    if setting == "raw2rgb":
        scores = inspect.unwrap(protocols.raw2rgb)(restored, pairs.clean, pairs.awb, pairs.ccm)
    else:
        scores = inspect.unwrap(protocols.raw2raw)(restored, pairs.clean)
    return {"psnr": scores["psnr"]} if psnr_only else scores


@dataclasses.dataclass(frozen=True)
class Benchmark:
    data: MultiSensor
    setting: str
    batch_size: int

    def _run(
        self,
        systems: Mapping[str, _System],
        sensors: Sequence[int],
        scenes: int = 0,
        psnr_only: bool = False,
    ) -> dict[tuple[str, int], Record]:
        def measure(batch: Row) -> dict[str, protocols.Scores]:
            pairs = _pairs(self.data, batch)
            return {
                name: _score(self.setting, psnr_only, system(pairs.noisy, batch["sensor"]), pairs)
                for name, system in systems.items()
            }

        collected = collect(measure, self.data.validation(sensors, scenes), self.batch_size)
        return {
            (name, sensor): summarise(figures, slice(slot, None, len(sensors)))
            for name, figures in collected.items()
            for slot, sensor in enumerate(sensors)
        }

    def validate(self, denoise: Denoiser, sensors: Sequence[int], scenes: int) -> dict[str, float]:
        """PSNR by sensor."""
        scores = self._run({"": lambda noisy, _: denoise(noisy)}, sensors, scenes, psnr_only=True)
        return {self.data.sensors[sensor]: record["psnr"] for (_, sensor), record in scores.items()}

    def _best_sigmas(self, sensors: Sequence[int]) -> np.ndarray:
        """Chosen on the very images that are scored, which can only flatter the baseline."""

        def blur_by(sigma: float) -> _System:
            return lambda noisy, _: _blur(noisy, np.full(len(noisy), sigma, np.float32))

        scores = self._run(
            {str(sigma): blur_by(sigma) for sigma in _SIGMAS}, sensors, psnr_only=True
        )
        table = [[scores[str(sigma), sensor]["psnr"] for sigma in _SIGMAS] for sensor in sensors]
        return _SIGMAS[np.argmax(table, axis=1)].astype(np.float32)

    def score(self, name: str, denoise: Denoiser, held_out: Sequence[str]) -> list[Record]:
        sensors = range(len(self.data.sensors))
        sigmas, kinds = self._best_sigmas(sensors), self.data.description.get("sensors")
        systems: dict[str, _System] = {
            "noisy": lambda noisy, _: noisy,
            "blur": lambda noisy, sensor: _blur(noisy, sigmas[sensor]),
            name: lambda noisy, _: denoise(noisy),
        }
        return [
            {
                "system": system,
                "domain": self.data.sensors[sensor],
                "held_out": self.data.sensors[sensor] in held_out,
                **({"real": kinds[self.data.sensors[sensor]] == "real"} if kinds else {}),
                **record,
                **({"sigma": round(float(sigmas[sensor]), 2)} if system == "blur" else {}),
                "protocol": SETTINGS[self.setting],
            }
            for (system, sensor), record in self._run(systems, sensors).items()
        ]

    def examples(self, sensors: Sequence[int], scenes: int) -> Pairs:
        """Validation pairs, scene by scene."""
        return _pairs(self.data, stack(list(self.data.validation(sensors, scenes))))

    def similarity(self, features: Callable[[jax.Array], jax.Array], scenes: int) -> np.ndarray:
        """Figure 7: the mean cosine between two sensors' features, scene by scene."""
        count = len(self.data.sensors)

        def measure(batch: Row) -> dict[str, dict[str, jax.Array]]:
            return {"": {"features": features(_pairs(self.data, batch).noisy)}}

        rows = self.data.validation(range(count), scenes)
        found = collect(measure, rows, self.batch_size)[""]["features"]
        vectors = found.reshape(len(found) // count, count, -1)
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
        return np.einsum("sif,sjf->ij", vectors, vectors) / len(vectors)
