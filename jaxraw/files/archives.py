"""Tar archives, whole or cut into parts by `split`, unpacked as a stream."""

import contextlib
import glob
import gzip
import io
import itertools
import shutil
import string
import tarfile
import zlib
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from jaxraw.errors import InputError

_BLOCK = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"


def find_parts(archive: Path) -> list[Path]:
    """`archive` if it exists, or else its parts `.aa`, `.ab`... in order; empty if neither."""
    if archive.is_file():
        return [archive]
    parts = sorted(archive.parent.glob(f"{glob.escape(archive.name)}.[a-z][a-z]"))
    suffixes = map("".join, itertools.product(string.ascii_lowercase, repeat=2))
    for part, suffix in zip(parts, suffixes, strict=False):
        if part.suffix != f".{suffix}":
            raise InputError(f"the archive part {archive}.{suffix} is missing")
    return parts


def _blocks(parts: Sequence[Path]) -> Generator[bytes]:
    for part in parts:
        with part.open("rb") as file:
            while block := file.read(_BLOCK):
                yield block


class _Joined(io.RawIOBase):
    """Several files, read as one."""

    def __init__(self, parts: Sequence[Path]) -> None:
        self._blocks = _blocks(parts)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count

    def close(self) -> None:
        self._blocks.close()
        super().close()


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    target = (folder / member.name).resolve()
    if not target.is_relative_to(folder.resolve()):
        raise tarfile.TarError(f"its entry {member.name!r} points outside the archive's folder")
    if member.isdir():
        return
    if not member.isfile() or (content := archive.extractfile(member)) is None:
        raise tarfile.TarError(f"its entry {member.name!r} is a link or a device, not a file")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(content, file)


def unpack(parts: Sequence[Path], folder: Path) -> None:
    """Writes the archive's regular files below `folder`. Links and escaping names are refused."""
    label = str(parts[0]) if len(parts) == 1 else f"{parts[0]} to {parts[-1].name}"
    try:
        with contextlib.ExitStack() as stack:
            joined = stack.enter_context(io.BufferedReader(_Joined(parts)))
            # tarfile's own decompression would not verify the checksum.
            zipped = joined.peek(2).startswith(_GZIP_MAGIC)
            stream: Any = stack.enter_context(gzip.GzipFile(fileobj=joined)) if zipped else joined
            archive = stack.enter_context(tarfile.open(fileobj=stream, mode="r|"))
            while member := archive.next():
                _extract(archive, member, folder)
                vars(archive)["members"].clear()  # it would remember every entry
            while stream.read(_BLOCK):  # the checksum comes last
                pass
    except EOFError as error:
        raise InputError(f"{label} ends early: it is truncated, or a part is missing") from error
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{label} cannot be unpacked: {error}") from error
