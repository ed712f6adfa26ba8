"""One raw file, from its mosaic to the written result. The restoring function is handed in."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxraw.camera.hot_pixels import find_hot_pixels
from jaxraw.errors import InputError, unknown
from jaxraw.files import rendering
from jaxraw.files.dng_writing import write_dng
from jaxraw.files.raw_record import Box, Raw
from jaxraw.inference import comparison
from jaxraw.storage import atomic

# (mosaic, cfa, noise, white_balance, *, dead) to camera RGB, as `jaxraw.restore` does.
type Restorer = Callable[..., np.ndarray]

SUFFIXES = (".dng", *rendering.SUFFIXES)
_MOST_STOPS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Each is the command-line option of that name."""

    keep_mosaic: bool = False
    keep_hot_pixels: bool = False
    crop: comparison.Crop | None = None
    exposure: float = 0.0
    overwrite: bool = False

    def check(self, output: Path) -> None:
        """Refuses settings that an output of this kind could not honour."""
        suffix = output.suffix.lower()
        if suffix not in SUFFIXES:
            raise unknown("kind of output", suffix, SUFFIXES)
        if self.keep_mosaic and suffix != ".dng":
            raise InputError(f"--keep-mosaic writes a DNG, not a {suffix} picture")
        if suffix == ".dng" and (self.crop or self.exposure):
            raise InputError("--crop and --exposure are for pictures: .png, .jpg or .tif")
        if not math.fabs(self.exposure) <= _MOST_STOPS:
            raise InputError(f"--exposure is in stops, from -{_MOST_STOPS} to {_MOST_STOPS}")


def _restore_area(raw: Raw, area: Box, restore: Restorer, settings: Settings) -> np.ndarray:
    mosaic, cfa = raw.mosaic[area.slices], raw.cfa.shift(area.top, area.left)
    if settings.keep_hot_pixels:
        dead = np.zeros(mosaic.shape, bool)
    else:
        dead = find_hot_pixels(mosaic, cfa, raw.noise)
    if raw.dead is not None:
        dead |= raw.dead[area.slices]
    # A copy only if the array is read-only, as JAX's are: the gain maps are applied in place.
    rgb = np.require(restore(mosaic, cfa, raw.noise, raw.white_balance, dead=dead), np.float32, "W")
    if raw.shading:
        raw.shading.apply(rgb, area.top, area.left)
    return rgb


def _compare(raw: Raw, box: Box, restore: Restorer, settings: Settings, suffix: str) -> np.ndarray:
    area = comparison.with_context(box, *raw.mosaic.shape)
    before = comparison.interpolate(raw.mosaic[area.slices], raw.cfa.shift(area.top, area.left))
    if raw.shading:
        raw.shading.apply(before, area.top, area.left)
    after = _restore_area(raw, area, restore, settings)
    inside = box._replace(left=box.left - area.left, top=box.top - area.top).slices
    halves = (
        rendering.develop(rgb[inside], raw, suffix, settings.exposure) for rgb in (before, after)
    )
    return comparison.side_by_side(*halves)


def restore_raw(raw: Raw, output: Path, restore: Restorer, settings: Settings) -> None:
    """Writes `raw`, restored, as the DNG or the picture that `output` names."""
    settings.check(output)
    height, width = raw.mosaic.shape
    whole = Box(0, 0, width, height)
    # Entered first, so that an output which cannot be written is refused before the long wait.
    with atomic(output, overwrite=settings.overwrite) as staged:
        if settings.crop:
            box = comparison.on_sensor(settings.crop, raw)
            pixels = _compare(raw, box, restore, settings, output.suffix)
        elif output.suffix.lower() == ".dng":
            rgb = _restore_area(raw, whole, restore, settings)
            write_dng(staged, rgb, raw, keep_mosaic=settings.keep_mosaic)
            return
        else:
            rgb = _restore_area(raw, whole, restore, settings)
            pixels = rendering.develop(rgb[raw.crop.slices], raw, output.suffix, settings.exposure)
            del rgb  # the encoder makes copies of its own
        rendering.write_picture(staged, pixels, raw.metadata)
