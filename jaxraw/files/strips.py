"""Bands of rows, so that no step needs a second copy of a whole image."""

from collections.abc import Iterator

_PIXELS = 1 << 17  # with three floats each, this stays in the cache


def strips(height: int, width: int) -> Iterator[slice]:
    rows = max(_PIXELS // width // 2, 1) * 2  # even, so that no strip of bytes needs padding
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))
