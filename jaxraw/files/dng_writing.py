"""A restored image as a DNG that a raw editor develops with the original's colours."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tifffile import DATATYPE, PHOTOMETRIC

from jaxraw.camera.patterns import Pattern
from jaxraw.files import opcodes
from jaxraw.files.raw_record import Raw
from jaxraw.files.rendering import to_srgb
from jaxraw.files.strips import strips
from jaxraw.files.tiff_tags import Directory, Writer

_PEAK = 65535
_MOSAIC_BLACK = 1024  # keeps what is below black. darktable ignores a LinearRaw file's black level
_MOST_HEADROOM = 16
_PREVIEW_SIDE = 1024
_VERSION = 0x01040000


def _white(raw: Raw, black: int) -> int:
    """Low enough that what gain maps lift above white is kept, for an editor to recover."""
    headroom = max(float(raw.mosaic.max()), 1.0) * (raw.shading.peak if raw.shading else 1.0)
    return black + round((_PEAK - black) / min(headroom, _MOST_HEADROOM))


def _single_bayer(cfa: Pattern) -> Pattern:
    """The 2x2 pattern with the same order of colours."""
    return Pattern.of("rggb" if cfa.family == "xtrans" else cfa.name.partition("+")[0][-4:])


def _codes(rgb: np.ndarray, cfa: Pattern | None, black: int, white: int) -> Iterator[np.ndarray]:
    for rows in strips(*rgb.shape[:2]):
        strip = rgb[rows]
        if cfa is not None:
            colours = cfa.shift(rows.start, 0).colours(*strip.shape[:2])
            strip = np.take_along_axis(strip, colours[..., None], axis=-1)
        scaled = strip * np.float32(white - black) + np.float32(black + 0.5)
        yield scaled.clip(0, _PEAK, out=scaled).astype(np.uint16)


def _preview(rgb: np.ndarray, raw: Raw) -> np.ndarray:
    shown = rgb[raw.crop.slices]
    step = min(math.ceil(max(shown.shape) / _PREVIEW_SIDE), *shown.shape[:2])
    height, width = shown.shape[0] // step, shown.shape[1] // step
    bands = sum(shown[row : height * step : step] for row in range(step))
    blocks = sum(np.asarray(bands)[:, column : width * step : step] for column in range(step))
    return to_srgb(np.asarray(blocks) / step**2, raw)


def _add_raw_image(writer: Writer, rgb: np.ndarray, raw: Raw, keep_mosaic: bool) -> int:
    cfa, black = (_single_bayer(raw.cfa), _MOSAIC_BLACK) if keep_mosaic else (None, 0)
    white, samples = _white(raw, black), 1 if keep_mosaic else 3
    photometric = PHOTOMETRIC.CFA if keep_mosaic else PHOTOMETRIC.LINEAR_RAW
    tags = writer.add_image(_codes(rgb, cfa, black, white), photometric)
    tags.update(raw.metadata.image)
    tags.put("BlackLevel", DATATYPE.LONG, [black] * samples)
    tags.put("WhiteLevel", DATATYPE.LONG, [white] * samples)
    tags.put("DefaultCropOrigin", DATATYPE.LONG, raw.crop[:2])
    tags.put("DefaultCropSize", DATATYPE.LONG, raw.crop[2:])
    if cfa is not None:
        tags.put("CFARepeatPatternDim", DATATYPE.SHORT, (2, 2))
        tags.put("CFAPattern", DATATYPE.BYTE, cfa.tile)
    return writer.add_directory(tags)


def _versions(raw: Raw) -> tuple[int, int]:
    """The DNG version that the file is written in, and the oldest that can read it."""
    pending = opcodes.parse(raw.metadata.image.blob("OpcodeList3"))
    oldest = max([_VERSION, *(opcode.version for opcode in pending if not opcode.optional)])
    from_1_6 = raw.metadata.main.has("ColorMatrix3") or raw.metadata.image.has(
        "ProfileGainTableMap"
    )
    newest = max(oldest, 0x01060000 if from_1_6 else 0, *(opcode.version for opcode in pending))
    return newest, oldest


def write_dng(path: Path, rgb: np.ndarray, raw: Raw, *, keep_mosaic: bool = False) -> None:
    """Writes (H, W, 3) camera RGB, with `raw`'s gain maps already applied, in 16 bits.

    The file is LinearRaw, or with `keep_mosaic` a Single-Bayer mosaic sampled from `rgb`.
    """
    with path.open("wb") as file:
        writer = Writer(file)
        tags = Directory(raw.metadata.main | raw.metadata.add_exif(writer))
        tags.update(writer.add_image([_preview(rgb, raw)], PHOTOMETRIC.RGB))
        tags.put("NewSubfileType", DATATYPE.LONG, 1)  # a preview
        tags.put("PreviewColorSpace", DATATYPE.LONG, 2)  # sRGB
        tags.put("SubIFDs", DATATYPE.LONG, _add_raw_image(writer, rgb, raw, keep_mosaic))
        tags.put("Orientation", DATATYPE.SHORT, raw.orientation)
        for name, version in zip(("DNGVersion", "DNGBackwardVersion"), _versions(raw), strict=True):
            tags.put(name, DATATYPE.BYTE, version.to_bytes(4, "big"))
        # Editors refuse a DNG that names no camera.
        names = {"Make": "Unknown", "Model": "Camera"}
        for name, text in (names | {"UniqueCameraModel": raw.metadata.camera or "Camera"}).items():
            if not tags.text(name):
                tags.put(name, DATATYPE.ASCII, text)
        writer.finish(tags)
