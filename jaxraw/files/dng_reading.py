"""DNG files, read through tifffile.

LibRaw cannot decode JPEG XL, keeps only two columns of a Quad pattern, rounds floating-point
pixels, and hides black levels by row, opcodes and noise figures, so DNGs do not go through it.
"""

import contextlib
import itertools
import math
from pathlib import Path

import numpy as np
import tifffile
from tifffile import DATATYPE, PHOTOMETRIC

from jaxraw.camera.estimation import NoiseLevels
from jaxraw.camera.patterns import Pattern
from jaxraw.camera.profile import Light
from jaxraw.errors import InputError
from jaxraw.files import colour, opcodes
from jaxraw.files.gain_maps import Shading
from jaxraw.files.metadata import Metadata
from jaxraw.files.mosaic_arrays import decode_page
from jaxraw.files.opcodes import Kind, Opcode
from jaxraw.files.raw_record import Box, Stored, foreign_filter, no_mosaic, pattern_of
from jaxraw.files.strips import strips
from jaxraw.files.tiff_tags import Directory, Reader

# EXIF's light sources. One that is not listed counts as a fluorescent lamp.
_KELVIN = {1: 5500, 3: 2850, 4: 5500, 9: 5500, 10: 6500, 11: 7500, 12: 6400, 13: 5000, 17: 2856}
_KELVIN |= {18: 4874, 19: 6774, 20: 5503, 21: 6504, 22: 7504, 23: 5003, 24: 3200}
_FLUORESCENT, _D65 = 4200, 6504
_FILTER_COLOURS = dict(enumerate("RGBCMYW"))


def _raw_page(tiff: tifffile.TiffFile) -> tifffile.TiffPage:
    tops = [page.aspage() for page in tiff.pages]
    pages = tops + [child.aspage() for page in tops for child in page.pages or ()]
    for photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        for page in pages:
            if page.photometric == photometric and not page.is_reduced:
                if photometric == PHOTOMETRIC.LINEAR_RAW:
                    raise no_mosaic(page.samplesperpixel)
                return page
    raise InputError("the DNG holds no raw image; it may be truncated")


def _pattern(tags: Directory) -> Pattern:
    planes = np.array(tags.integers("CFAPlaneColor", (0, 1, 2)))
    tile = planes[tags.integers("CFAPattern")].reshape(tags.integers("CFARepeatPatternDim", (2, 2)))
    if planes.tolist() != [0, 1, 2] or tags.integers("CFALayout", 1) != [1]:
        letters = "".join(_FILTER_COLOURS.get(plane, "?") for plane in planes.tolist())
        raise foreign_filter("staggered" if letters == "RGB" else letters)
    return pattern_of(tile)


def _deinterleave(codes: np.ndarray, tags: Directory) -> np.ndarray:
    """Lossy DNGs store every second row, then the others, and likewise the columns."""
    for axis, name in enumerate(("RowInterleaveFactor", "ColumnInterleaveFactor")):
        (factor,) = tags.integers(name, 1)
        if factor > 1:
            stored_order = np.argsort(np.arange(codes.shape[axis]) % factor, kind="stable")
            codes = codes.take(np.argsort(stored_order), axis)
    return codes


def _linearise(codes: np.ndarray, tags: Directory) -> np.ndarray:
    table = tags.numbers("LinearizationTable").astype(np.uint16)
    if not table.size or codes.dtype.kind == "f":
        return codes
    linear = np.empty(codes.shape, np.uint16)
    for rows in strips(*codes.shape):
        linear[rows] = table.take(codes[rows], mode="clip")
    return linear


def _black(tags: Directory) -> tuple[np.ndarray, ...]:
    levels = tags.numbers("BlackLevel", 0)
    shape = tags.integers("BlackLevelRepeatDim", (1, 1)) if levels.size > 1 else [1, 1]
    by_row, by_column = tags.numbers("BlackLevelDeltaV"), tags.numbers("BlackLevelDeltaH")
    tiles = (levels[: math.prod(shape)].reshape(shape), by_row[:, None], by_column[None])
    return tuple(tile for tile in tiles if tile.size)


def _matrices(tags: Directory) -> list[tuple[int, np.ndarray]]:
    """Each illuminant's temperature, and XYZ to camera RGB under it."""
    found = []
    for n in (1, 2, 3):
        if (matrix := tags.numbers(f"ColorMatrix{n}")).any():
            (light,) = tags.integers(f"CalibrationIlluminant{n}", 0)
            calibration = tags.numbers(f"CameraCalibration{n}", np.eye(3)).reshape(3, 3)
            balance = np.diag(tags.numbers("AnalogBalance", np.ones(3)))
            kelvin = _KELVIN.get(light, _FLUORESCENT)
            found.append((kelvin, balance @ calibration @ matrix.reshape(3, 3)))
    return found


def _lights(matrices: list[tuple[int, np.ndarray]]) -> tuple[Light, ...]:
    lights = []
    for kelvin, matrix in matrices:
        with contextlib.suppress(InputError):  # restoring may have no need of a faulty one
            lights.append(colour.light_of(kelvin, matrix))
    return tuple(lights)


def _white_balance(tags: Directory, matrix: np.ndarray | None) -> np.ndarray | None:
    neutral = tags.numbers("AsShotNeutral")
    if not neutral.size and tags.has("AsShotWhiteXY") and matrix is not None:
        x, y = tags.numbers("AsShotWhiteXY")
        neutral = matrix @ (x, y, 1 - x - y)
    return 1 / neutral if neutral.size == 3 and (neutral > 0).all() else None


def _noise(pairs: np.ndarray) -> NoiseLevels | None:
    """Some phones write zeros or NaNs, which mean that they do not know."""
    if pairs.size not in (2, 6, 8) or not np.isfinite(pairs).all() or (pairs[::2] <= 0).any():
        return None
    shot, read = pairs.reshape(-1, 2).clip(0).T
    if pairs.size == 6:
        return shot, read
    return float(shot.mean()), float(read.mean())


def _opcode_lists(tags: Directory) -> tuple[list[Opcode], ...]:
    """The three lists: for the stored pixels, the linear mosaic and the demosaiced image."""
    lists = tuple(opcodes.parse(tags.blob(f"OpcodeList{n}")) for n in (1, 2, 3))
    for_mosaic = opcodes.BAD_PIXELS | opcodes.POINTWISE | opcodes.LENS | {Kind.GAIN_MAP}
    for n, understood in ((1, opcodes.BAD_PIXELS), (2, for_mosaic)):
        for opcode in lists[n - 1]:
            if opcode.kind not in understood and not opcode.optional:
                raise InputError(
                    f"OpcodeList{n} demands opcode {opcode.kind}, which jaxraw cannot apply; "
                    "restore the camera's own raw file instead"
                )
    return lists


def read_dng(path: Path, reader: Reader) -> Stored:
    with tifffile.TiffFile(path) as tiff:
        page = _raw_page(tiff)
        tags = reader.directory(page.offset)
        cfa = _pattern(tags)
        on_stored, on_mosaic, on_rgb = _opcode_lists(tags)
        codes = _deinterleave(decode_page(page), tags)
    top, left, bottom, right = tags.integers("ActiveArea", (0, 0, *codes.shape))
    active = Box(left, top, right - left, bottom - top)
    if not active.fits(*codes.shape):
        raise InputError("the DNG's active area lies outside its image")

    dead = np.zeros(codes.shape, bool)
    for opcode in on_stored:
        if opcode.kind in opcodes.BAD_PIXELS:
            opcodes.mark_bad_pixels(opcode, codes, dead)
    codes, dead = _linearise(codes[active.slices], tags), dead[active.slices]
    for opcode in on_mosaic:
        if opcode.kind in opcodes.BAD_PIXELS:
            opcodes.mark_bad_pixels(opcode, codes, dead)

    mosaic_gains = [opcode for opcode in on_mosaic if opcode.kind == Kind.GAIN_MAP]
    # A gain map that follows a warp is in the warped image's coordinates, so it stays with it.
    rgb_gains = list(itertools.takewhile(lambda opcode: opcode.kind == Kind.GAIN_MAP, on_rgb))
    pending = [one for one in on_mosaic if one.kind in opcodes.LENS] + on_rgb[len(rgb_gains) :]
    shading = Shading(mosaic_gains, rgb_gains, cfa, (active.height, active.width))
    metadata = Metadata.of(reader, tags)
    if pending:
        metadata.image.put("OpcodeList3", DATATYPE.UNDEFINED, opcodes.serialise(pending))

    matrices = _matrices(reader.first)
    # The one nearest to D65 is the one that LibRaw and darktable use.
    matrix = min(matrices, key=lambda one: abs(one[0] - _D65))[1] if matrices else None
    full_scale = 1 if codes.dtype.kind == "f" else 2**page.bitspersample - 1
    origin = tags.integers("DefaultCropOrigin", (0, 0))
    return Stored(
        kind="DNG",
        codes=codes,
        cfa=cfa,
        black=_black(tags),
        white=tags.numbers("WhiteLevel", full_scale)[0],
        white_balance=_white_balance(reader.first, matrix),
        matrix=matrix,
        lights=_lights(matrices),
        noise=_noise(tags.numbers("NoiseProfile", reader.first.numbers("NoiseProfile"))),
        dead=dead if dead.any() else None,
        corrections=tuple(opcode for opcode in on_mosaic if opcode.kind in opcodes.POINTWISE),
        shading=shading if shading.count else None,
        orientation=reader.first.integers("Orientation", 1)[0],
        crop=Box(*origin, *tags.integers("DefaultCropSize", active[2:])),
        metadata=metadata,
    )
