"""Measures bursts one at a time, darks first, and keeps only small results and one map."""

import collections
import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxraw.camera import estimation, flats
from jaxraw.camera.bursts import Dark, Lit, measure_dark, measure_lit
from jaxraw.camera.checker import fit_checker
from jaxraw.camera.flats import Look
from jaxraw.camera.hot_pixels import find_hot_pixels
from jaxraw.camera.profile import ANY_ISO, Light
from jaxraw.errors import InputError
from jaxraw.experiments.calibration.frames import (
    CHECKER,
    DARK,
    FLAT,
    SCENE,
    Frame,
    Source,
    describe,
    names,
)
from jaxraw.files import colour
from jaxraw.files.dead_maps import read_dead_map
from jaxraw.files.gain_maps import Shading

type Burst = Sequence[Frame]
ENOUGH_FRAMES = 4
_ROUGHEST_FLAT = {FLAT: 0.06, None: 0.02}  # by its label
_DIMMEST_FLAT, _BRIGHTEST_FLAT = 0.02, 0.9  # of the range
_CHECKER_SIDE = 500  # it is looked for in a picture of about this size
_POOR_CHECKER = 0.06
_MOST_DEAD = 0.2


class Row(NamedTuple):
    """One burst, as the summary shows it."""

    kind: str
    iso: float | None
    frames: int
    level: float  # of the range
    files: str


@dataclasses.dataclass(eq=False)
class Measurements:
    sensor: Source
    note: Callable[[str], None]
    corners: np.ndarray | None = None  # of the checker, in the mosaic
    rows: list[Row] = dataclasses.field(default_factory=list)
    darks: dict[float, list[tuple[int, Dark]]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )
    lit: dict[float, list[tuple[Burst, Lit]]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )
    light: np.ndarray | None = None  # the flat fields' grids, weighted and added up
    checkers: list[tuple[float, Light]] = dataclasses.field(default_factory=list)  # with errors

    def __post_init__(self) -> None:
        self.dead = np.zeros(self.sensor.size[::-1], bool)
        if (path := self.sensor.options.dead_pixels) is not None:
            self.dead |= read_dead_map(Path(path), self.dead.shape)
        if (places := self.sensor.profile.dead_pixels) is not None:
            self.dead[places[:, 1], places[:, 0]] = True

    def take(self, bursts: Sequence[Burst], on_burst: Callable[[int], None]) -> None:
        """Darks give the black level that flats need, and flats the shading that a checker does."""
        darkest = min(burst[0].look.level for burst in bursts)
        darks = [burst for burst in bursts if self._is_dark(burst, darkest)]
        for burst in darks:
            self._take_dark(burst)
            on_burst(len(burst))
        others = [burst for burst in bursts if burst not in darks]
        for burst in sorted(others, key=lambda b: (b[0].label != FLAT, b[0].label == CHECKER)):
            self._take_lit(burst)
            on_burst(len(burst))
        if self.dead.mean() > _MOST_DEAD:
            raise InputError(f"{self.dead.mean():.0%} of the pixels seem bad; check --cfa")

    def dark(self, iso: float) -> Dark | None:
        """All the dark bursts at this ISO together."""
        if iso not in self.darks:
            return None
        counts, darks = zip(*self.darks[iso], strict=True)
        black, read, share = (np.average(part, 0, counts) for part in zip(*darks, strict=True))
        return Dark(black, read, float(share))

    def black(self, frame: Frame) -> np.ndarray:
        """From darks at its ISO; or else a camera's own, the nearest darks' or the given one."""
        iso = frame.iso or ANY_ISO
        if iso not in self.darks and self.darks and not self.sensor.from_camera:
            iso = min(self.darks, key=lambda other: abs(np.log((other + 1) / (iso + 1))))
        if dark := self.dark(iso):
            return dark.black
        if frame.black is None:
            raise InputError(
                "the black level is not known: add two or more dark frames, or give --black"
            )
        return frame.black

    def _is_dark(self, burst: Burst, darkest: float) -> bool:
        first = burst[0]
        look, span = first.look, first.white
        blank = (
            look.is_blank(span, 0.02 if first.label == DARK else 0.004) and look.level < span / 3
        )
        if first.label == DARK and not blank:
            self.note(f"{describe(burst)}: named as dark, but there is light in it")
        if first.label is not None:
            return blank and first.label == DARK
        black = min(darkest, span / 6) if first.black is None else first.black.mean()
        return blank and look.level < black + 0.5 * look.grain + 0.001 * span

    def _mean(self, burst: Burst) -> np.ndarray:
        total = np.zeros(self.dead.shape, np.float32)
        for codes in self.sensor.read(burst):
            total += codes
        total /= len(burst)
        return total

    def _has_pairs(self, burst: Burst) -> bool:
        if len(burst) == 1:
            self.note(f"{describe(burst)}: too few frames; noise takes at least 2 that are alike")
        elif len(burst) < ENOUGH_FRAMES:
            self.note(
                f"{describe(burst)}: too few frames ({len(burst)}) to be sure of the noise or of "
                f"which one moved; take at least {ENOUGH_FRAMES}"
            )
        return len(burst) > 1

    def _take_dark(self, burst: Burst) -> None:
        first, cfa = burst[0], self.sensor.cfa
        level = np.full((cfa.period, cfa.period), first.look.level)
        span = first.white - first.look.level
        self.dead |= flats.repair_defects(self._mean(burst), level, span, lit=False)
        self.rows.append(Row(DARK, first.iso, len(burst), 0.0, describe(burst)))
        if not self._has_pairs(burst):
            return
        if (dark := measure_dark(self.sensor.read(burst), ~self.dead, cfa)) is None:
            self.note(f"{describe(burst)}: nearly all pixels hold one value, so it tells nothing")
            return
        self.darks[first.iso or ANY_ISO].append((len(burst) - 1, dark))
        if first.black is not None and abs(dark.black.mean() - first.black.mean()) > 0.002 * span:
            self.note(
                f"{describe(burst)}: black is {dark.black.mean():.4g}, "
                f"not the stated {first.black.mean():.4g}"
            )

    def _is_flat(self, burst: Burst, look: Look, black: float) -> bool:
        label, light = burst[0].label, look.level - black
        if label not in _ROUGHEST_FLAT:
            return False
        smooth = look.unevenness(black) < _ROUGHEST_FLAT[label]
        if label == FLAT:
            if not smooth:
                self.note(f"{describe(burst)}: named as flat, but not smooth; used as a scene")
            return smooth
        if len(burst) == 1:
            return False
        # Averaging removes noise from the grain and leaves texture.
        texture = (len(burst) * look.grain**2 - burst[0].look.grain ** 2) / (len(burst) - 1)
        return smooth and texture < (0.04 * light) ** 2 and look.lopsidedness() < 0.08 * light

    def _take_flat(self, burst: Burst, mean: np.ndarray, look: Look, black: np.ndarray) -> bool:
        """Returns whether it was exposed well enough to show the shading."""
        span = burst[0].white - black.max()
        repaired = mean.copy()
        self.dead |= flats.repair_defects(repaired, black, span, lit=True)
        light, grain = look.picture - black.mean(), burst[0].look.grain
        dimmest = np.quantile(light, 0.02)
        if light.max() + 2 * grain > _BRIGHTEST_FLAT * span or dimmest < _DIMMEST_FLAT * span:
            return False
        weight = light.mean() / (look.grain**2 + (1e-3 * light.mean()) ** 2)
        grids = weight * flats.fit_light(repaired, black)
        self.light = grids if self.light is None else self.light + grids
        return True

    def _take_lit(self, burst: Burst) -> None:
        first, cfa, mean = burst[0], self.sensor.cfa, self._mean(burst)
        black, look = self.black(first), Look.of(mean, cfa)
        span = first.white - black.max()
        kind, live = CHECKER if first.label == CHECKER else SCENE, ~self.dead
        if self._is_flat(burst, look, black.mean()):
            usable = self._take_flat(burst, mean, look, black)
            kind, live = FLAT if usable else "flat, for noise only", ~self.dead
        elif len(burst) > 1:
            # A stuck pixel has no noise. Whatever may be one is left out, but not put on the map.
            mosaic = (mean - np.float32(black.mean())) / np.float32(span)
            live &= ~find_hot_pixels(mosaic, cfa, estimation.estimate_noise(mosaic, cfa))
            del mosaic
        # One frame is all that a checker or the shading needs.
        if (len(burst) > 1 or kind not in (CHECKER, FLAT)) and self._has_pairs(burst):
            frames = self.sensor.read(burst)
            lit = measure_lit(frames, mean, len(burst), live, cfa, black, first.white)
            still = [frame for place, frame in enumerate(burst) if place not in lit.moved]
            if not still:
                self.note(f"{describe(burst)}: the scene moved between all frames; left out")
                kind = "moved"
            elif lit.moved:
                moved = ", ".join(str(burst[place].path) for place in lit.moved)
                self.note(f"{moved}: moved against the rest of the burst; left out")
                if not kind.startswith(FLAT):
                    del mean, live
                    return self._take_lit(still)
            for place in lit.jumps:
                self.note(f"{burst[place].path}: the scene moved just before this frame")
            if still and not any(points.samples.size for points in lit.points):
                self.note(f"{describe(burst)}: clipped nearly everywhere, so it tells no noise")
            self.lit[first.iso or ANY_ISO].append((burst, lit))
        if kind == CHECKER:
            self._take_checker(burst, mean, black)
        level = (look.level - black.mean()) / span
        self.rows.append(Row(kind, first.iso, len(burst), level, describe(burst)))

    def shading_and_gains(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        if self.light is None:
            return self.sensor.profile.shading, self.sensor.profile.position_gains
        return flats.shading_and_gains(self.light, self.sensor.cfa)

    def _take_checker(self, burst: Burst, mean: np.ndarray, black: np.ndarray) -> None:
        cfa, white = self.sensor.cfa, burst[0].white
        side = cfa.period * -(-max(mean.shape) // (cfa.period * _CHECKER_SIDE))
        height, width = (size // side for size in mean.shape)
        blocks, live = (
            image[: height * side, : width * side].reshape(height, side, width, side).swapaxes(1, 2)
            for image in (mean, ~self.dead)
        )
        rgb = np.empty((height, width, 3))
        for plane in range(3):
            own = cfa.colours(side, side) == plane
            light = blocks[:, :, own] - black[np.array(cfa.tile) == plane].mean()
            rgb[..., plane] = (light * live[:, :, own]).sum(-1) / live[:, :, own].sum(-1).clip(1)
        clipped = rgb.max(axis=-1) > 0.95 * (white - black.max())
        grids, shading = self.shading_and_gains()[0], self.sensor.own_shading(burst[0])
        if grids is not None:
            shading = Shading.of_grids(grids, cfa, self.sensor.size[::-1])
        if shading is not None:
            for row in range(height):
                gains = np.ones((1, mean.shape[1], 3))
                shading.apply(gains, top=row * side + side // 2)
                rgb[row] *= gains[0, side // 2 :: side][:width]
        fit = fit_checker(rgb, clipped, None if self.corners is None else self.corners / side)
        if fit is None:
            self.note(
                f"{describe(burst)}: no unclipped 24-patch colour checker was found"
                + ("; say where it is with --corners" if self.corners is None else " at --corners")
            )
            return
        if fit.error > _POOR_CHECKER:
            self.note(f"{describe(burst)}: the checker's colours fit poorly; is it lit evenly?")
        named = re.search(r"(?<!\d)([1-9]\d{3}|[1-4]\d{4}) ?k\b", " / ".join(names(burst[0].path)))
        kelvin = float(named[1]) if named else None
        self.checkers.append((fit.error, colour.light(kelvin, fit.white_balance, fit.matrix)))
