"""TIFF directories, copied value for value.

DNG and EXIF are both made of these. tifffile cannot write an EXIF directory and Pillow changes
the types of the tags in one, so this module does both directions; pixels are tifffile's to decode.
"""

import struct
from collections.abc import Iterable
from fractions import Fraction
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from tifffile import DATATYPE, TIFF

HEADER_BYTES = 8
_FRACTIONS = (DATATYPE.RATIONAL, DATATYPE.SRATIONAL)
_BIG_TIFF = 43


class Tag(NamedTuple):
    kind: int
    values: np.ndarray  # flat; a fraction takes two


def _layout(kind: int) -> tuple[int, np.dtype]:
    """How many numbers make one value of this kind, and their little-endian type."""
    form = TIFF.DATA_FORMATS[kind]
    return int(form[0]), np.dtype("<" + form[1].replace("s", "B"))


class Directory(dict[int, Tag]):
    """Tags by code. The methods take the names that tifffile gives them."""

    def has(self, name: str) -> bool:
        return TIFF.TAGS[name] in self

    def numbers(self, name: str, default: ArrayLike = ()) -> np.ndarray:
        """The tag's values as float64. A fraction over zero, which means unknown, is 0."""
        if not self.has(name):
            return np.array(default, float, ndmin=1)
        kind, values = self[TIFF.TAGS[name]]
        if kind not in _FRACTIONS:
            return values.astype(float)
        above, below = values.reshape(-1, 2).T
        return np.divide(above, below, out=np.zeros(len(above)), where=below != 0)

    def integers(self, name: str, default: ArrayLike = ()) -> list[int]:
        return [round(number) for number in self.numbers(name, default)]

    def blob(self, name: str) -> bytes:
        return self[TIFF.TAGS[name]].values.tobytes() if self.has(name) else b""

    def text(self, name: str) -> str:
        return self.blob(name).split(b"\0")[0].decode(errors="replace").strip()

    def put(self, name: str, kind: int, values: ArrayLike) -> None:
        if isinstance(values, str):
            values = values.encode() + b"\0"
        if isinstance(values, bytes):
            values = np.frombuffer(values, np.uint8)
        if kind in _FRACTIONS:
            values = [
                Fraction(number).limit_denominator(int(1e7 / (1 + abs(number))) + 1)
                .as_integer_ratio()
                for number in np.ravel(values).tolist()
            ]  # fmt: skip
        self[TIFF.TAGS[name]] = Tag(kind, np.ravel(values).astype(_layout(kind)[1]))

    def only(self, names: Iterable[str]) -> "Directory":
        return Directory({code: self[code] for code in _codes(names) & self.keys()})

    def without(self, names: Iterable[str]) -> "Directory":
        return Directory({code: self[code] for code in self.keys() - _codes(names)})


def _codes(names: Iterable[str]) -> set[int]:
    return {TIFF.TAGS[name] for name in names}


class Reader:
    """The directories of a TIFF structure. Whatever points outside it is left out."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, 2)
        header = self._read(0, 16).ljust(16, b"\0")
        self.byte_order = header[:2]
        self._order = "<" if self.byte_order == b"II" else ">"
        big = struct.unpack_from(self._order + "H", header, 2)[0] == _BIG_TIFF
        self._count = struct.Struct(self._order + ("Q" if big else "H"))
        self._pointer = struct.Struct(self._order + ("Q" if big else "I"))
        self._entry = struct.Struct(self._order + ("HHQ8s" if big else "HHI4s"))
        self.positions: dict[int, int] = {}  # where each long value read so far lay, by code
        first = self._pointer.unpack_from(header, self._pointer.size)[0]
        self.first = self.directory(first) if self.byte_order in (b"II", b"MM") else Directory()

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(min(offset, self._size))
        return self._file.read(min(size, self._size))

    def directory(self, offset: int) -> Directory:
        found = Directory()
        if not 0 < offset <= self._size - self._count.size:
            return found
        (count,) = self._count.unpack(self._read(offset, self._count.size))
        table = self._read(offset + self._count.size, count * self._entry.size)
        if len(table) < count * self._entry.size:
            return found
        for code, kind, length, content in self._entry.iter_unpack(table):
            if kind not in TIFF.DATA_FORMATS or length == 0:
                continue
            numbers, dtype = _layout(kind)
            size = length * numbers * dtype.itemsize
            if size > len(content):
                (self.positions[code],) = self._pointer.unpack(content)
                if self.positions[code] + size > self._size:
                    continue
                content = self._read(self.positions[code], size)
            values = np.frombuffer(content[:size], self._order + dtype.str[1:])
            found[code] = Tag(kind, values.astype(dtype))
        return found

    def children(self, name: str) -> list[Directory]:
        """The directories that a tag of the first one points to."""
        return [self.directory(offset) for offset in self.first.integers(name)]


class Writer:
    """Makes a little-endian TIFF structure: add what is pointed to, then `finish`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.write(bytes(HEADER_BYTES))

    def add_bytes(self, content: bytes) -> int:
        """Returns where `content` starts, which TIFF wants to be even."""
        offset = self._file.tell()
        self._file.write(content)
        self._file.write(bytes(len(content) % 2))
        return offset

    def add_directory(self, directory: Directory) -> int:
        table = [struct.pack("<H", len(directory))]
        for code, (kind, values) in sorted(directory.items()):
            content = values.tobytes()
            if len(content) > 4:
                content = struct.pack("<I", self.add_bytes(content))
            table.append(
                struct.pack("<HHI4s", code, kind, values.size // _layout(kind)[0], content)
            )
        return self.add_bytes(b"".join([*table, bytes(4)]))

    def add_image(self, strips: Iterable[np.ndarray], photometric: int) -> Directory:
        """Stores (rows, W, samples) strips uncompressed, and returns the tags that locate them."""
        offsets, sizes, heights = [], [], []
        for strip in strips:
            offsets.append(self.add_bytes(strip.astype(strip.dtype.newbyteorder("<")).tobytes()))
            sizes.append(strip.nbytes)
            heights.append(len(strip))
        _, width, samples = strip.shape
        tags = Directory()
        tags.put("NewSubfileType", DATATYPE.LONG, 0)
        tags.put("ImageWidth", DATATYPE.LONG, width)
        tags.put("ImageLength", DATATYPE.LONG, sum(heights))
        tags.put("BitsPerSample", DATATYPE.SHORT, [8 * strip.itemsize] * samples)
        tags.put("Compression", DATATYPE.SHORT, 1)
        tags.put("PhotometricInterpretation", DATATYPE.SHORT, photometric)
        tags.put("StripOffsets", DATATYPE.LONG, offsets)
        tags.put("SamplesPerPixel", DATATYPE.SHORT, samples)
        tags.put("RowsPerStrip", DATATYPE.LONG, heights[0])
        tags.put("StripByteCounts", DATATYPE.LONG, sizes)
        tags.put("PlanarConfiguration", DATATYPE.SHORT, 1)
        return tags

    def finish(self, first: Directory) -> None:
        offset = self.add_directory(first)
        self._file.seek(0)
        self._file.write(struct.pack("<2sHI", b"II", 42, offset))
