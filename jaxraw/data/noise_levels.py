"""The noise that the demosaicing job trains and scores at."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxraw.camera.calibration import fit_iso_curve, fit_noise
from jaxraw.camera.noise import Noise
from jaxraw.data import hdd

# The median of PixelShift200's noise, which the HDD paper finds close to its own at ISO 3200.
_STAND_IN_ISO, _STAND_IN = 3200, (1.10e-3, 1.17e-6)
_FIT_IMAGES, _FIT_PIXELS = 1000, 1000  # pixels of each image


@dataclasses.dataclass(frozen=True)
class Level:
    iso: int | None  # 0 is no noise at all
    origin: str  # where its figures come from
    noise: Noise | None  # None is PixelShift200's, drawn afresh for each patch
    stored: int | None = None  # which of a record's noisy images has it

    def draw(self, rng: np.random.Generator) -> Noise:
        if self.noise is not None:
            return self.noise
        log_shot = rng.uniform(np.log(1e-4), np.log(0.012))
        return Noise(np.exp(log_shot), np.exp(2.18 * log_shot + 1.20 + rng.normal(0, 0.26)))

    def describe(self) -> dict[str, Any]:
        figures = {} if self.noise is None else self.noise._asdict()
        return {"iso": self.iso, **figures, "origin": self.origin}


NO_NOISE = Level(0, "no noise", Noise(0.0, 0.0))
PIXELSHIFT = Level(None, "PixelShift200's noise model (TENet), drawn for each patch", None)


def stand_in(iso: int) -> Level:
    gain = iso / _STAND_IN_ISO
    noise = Noise(_STAND_IN[0] * gain, _STAND_IN[1] * gain**2)
    origin = "stand-in: PixelShift200's median as ISO 3200, scaled"
    return Level(iso, origin, noise) if iso else NO_NOISE


def fitted(train: Any, isos: Sequence[int]) -> list[Level]:
    """Levels from HDD's training pairs: its own images where it has them, else a fitted curve."""
    rng = np.random.default_rng(0)
    samples = []
    for index in rng.permutation(len(train))[:_FIT_IMAGES]:
        record = train[int(index)]
        pixels = np.concatenate([record["clean"][None], record["noisy"]]).reshape(5, -1, 3)
        samples.append(pixels[:, rng.integers(pixels.shape[1], size=_FIT_PIXELS)])
    clean, *noisy = np.concatenate(samples, 1) / hdd.WHITE
    measured = {iso: fit_noise(clean, each) for iso, each in zip(hdd.ISOS, noisy, strict=True)}
    curve = fit_iso_curve(measured)

    def level(iso: int) -> Level:
        if iso in measured:
            return Level(iso, "fitted to the training pairs", measured[iso], hdd.ISOS.index(iso))
        noise = Noise(*map(float, curve.at(iso)))
        return Level(iso, "extrapolated from the fits at ISO 400-3200", noise) if iso else NO_NOISE

    return [level(iso) for iso in isos]
