"""DNG opcode lists (DNG 1.7, chapter 7). They are big-endian whatever the file is."""

import enum
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxraw.files.strips import strips


class Kind(enum.IntEnum):
    WARP_RECTILINEAR = 1
    WARP_FISHEYE = 2
    FIX_VIGNETTE_RADIAL = 3
    FIX_BAD_PIXELS_CONSTANT = 4
    FIX_BAD_PIXELS_LIST = 5
    TRIM_BOUNDS = 6
    MAP_TABLE = 7
    MAP_POLYNOMIAL = 8
    GAIN_MAP = 9
    DELTA_PER_ROW = 10
    DELTA_PER_COLUMN = 11
    SCALE_PER_ROW = 12
    SCALE_PER_COLUMN = 13
    WARP_RECTILINEAR_2 = 14


LENS = {Kind.WARP_RECTILINEAR, Kind.WARP_RECTILINEAR_2, Kind.WARP_FISHEYE, Kind.FIX_VIGNETTE_RADIAL}
BAD_PIXELS = {Kind.FIX_BAD_PIXELS_CONSTANT, Kind.FIX_BAD_PIXELS_LIST}
_PER_ROW = {Kind.DELTA_PER_ROW, Kind.SCALE_PER_ROW}
_DELTAS = {Kind.DELTA_PER_ROW, Kind.DELTA_PER_COLUMN}
POINTWISE = {Kind.MAP_TABLE, Kind.MAP_POLYNOMIAL, Kind.SCALE_PER_COLUMN, *_PER_ROW, *_DELTAS}
_HEAD = struct.Struct(">4I")
_AREA = struct.Struct(">4i4I")
_TABLE_PEAK = 65535


class Opcode(NamedTuple):
    kind: int
    version: int
    flags: int
    parameters: bytes

    @property
    def optional(self) -> bool:
        return bool(self.flags & 1)


class Area(NamedTuple):
    """The pixels that an opcode changes."""

    rows: range
    columns: range
    planes: range


def parse(content: bytes) -> list[Opcode]:
    opcodes, position = [], 4
    for _ in range(int.from_bytes(content[:4], "big")):
        kind, version, flags, size = _HEAD.unpack_from(content, position)
        (parameters,) = struct.unpack_from(f"{size}s", content, position + _HEAD.size)
        opcodes.append(Opcode(kind, version, flags, parameters))
        position += _HEAD.size + size
    return opcodes


def serialise(opcodes: Sequence[Opcode]) -> bytes:
    parts = [_HEAD.pack(*one[:3], len(one.parameters)) + one.parameters for one in opcodes]
    return struct.pack(">I", len(opcodes)) + b"".join(parts)


def split_area(opcode: Opcode, height: int, width: int) -> tuple[Area, bytes]:
    """The area that the opcode's parameters start with, and the rest of them."""
    top, left, bottom, right, plane, planes, down, across = _AREA.unpack_from(opcode.parameters)
    if bottom <= top or right <= left:  # an empty rectangle stands for the whole image
        top, left, bottom, right = 0, 0, height, width
    rows = range(max(top, 0), min(bottom, height), down)
    columns = range(max(left, 0), min(right, width), across)
    return Area(rows, columns, range(plane, plane + planes)), opcode.parameters[_AREA.size :]


def mark_bad_pixels(opcode: Opcode, codes: np.ndarray, dead: np.ndarray) -> None:
    """Sets in `dead` the pixels of `codes` that the opcode calls bad."""
    numbers = np.frombuffer(opcode.parameters, ">i4")
    if opcode.kind == Kind.FIX_BAD_PIXELS_CONSTANT:
        dead |= codes == numbers[0]
        return
    _, points, rectangles = numbers[:3]
    places = numbers[3 : 3 + 2 * points].reshape(points, 2)
    dead[tuple(places[((places >= 0) & (places < dead.shape)).all(axis=1)].T)] = True
    for top, left, bottom, right in numbers[3 + 2 * points :].reshape(rectangles, 4).clip(0):
        dead[top:bottom, left:right] = True


def apply_pointwise(opcode: Opcode, mosaic: np.ndarray) -> None:
    """Applies a table, a polynomial, or row or column terms to a mosaic on [0, 1], in place."""
    area, rest = split_area(opcode, *mosaic.shape)
    if not all(area) or 0 not in area.planes:
        return
    pixels = mosaic[tuple(slice(axis.start, axis.stop, axis.step) for axis in area[:2])]
    if opcode.kind == Kind.MAP_TABLE:
        table = np.frombuffer(rest, ">u2", offset=4) / _TABLE_PEAK
        for rows in strips(*pixels.shape):
            pixels[rows] = table.take(np.rint(pixels[rows] * _TABLE_PEAK).astype(int), mode="clip")
    elif opcode.kind == Kind.MAP_POLYNOMIAL:
        coefficients = np.frombuffer(rest, ">f8", offset=4)
        for rows in strips(*pixels.shape):
            pixels[rows] = np.polyval(coefficients[::-1], pixels[rows])
    else:
        lines = pixels.T if opcode.kind in _PER_ROW else pixels
        terms = np.frombuffer(rest, ">f4", lines.shape[1], offset=4)
        (np.add if opcode.kind in _DELTAS else np.multiply)(lines, terms, out=lines)
