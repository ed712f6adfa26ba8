"""Colour filter patterns.

    rggb     quad_rggb    nona_rggb
    R G      R R G G      R R R G G G
    G B      R R G G      R R R G G G
             G G B B      R R R G G G
             G G B B      G G G B B B  (and two more such rows)

This module needs only NumPy, so that reading a file's header does not load JAX.
"""

import dataclasses
import functools
import itertools

import numpy as np

from jaxraw.errors import unknown

RED, GREEN, BLUE = range(3)
_PHASES = ("rggb", "bggr", "grbg", "gbrg")
_CELLS = {"": 1, "quad_": 2, "nona_": 3}
_XTRANS = ("ggrggb", "ggbggr", "brgrbg", "ggbggr", "ggrggb", "rbgbrg")


@dataclasses.dataclass(frozen=True)
class Pattern:
    """A square tile of colours (0 red, 1 green, 2 blue) that repeats from the top left pixel."""

    tile: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, name: "str | Pattern") -> "Pattern":
        """The pattern called `name`. `quad_rggb+1+0` is `quad_rggb` without its first row."""
        if isinstance(name, Pattern):
            return name
        key = str(name).strip().lower().replace("-", "_").replace("x_trans", "xtrans")
        if key not in _every_phase():
            raise unknown("filter pattern", name, NAMES)
        return _every_phase()[key]

    @classmethod
    def from_array(cls, tile: np.ndarray) -> "Pattern":
        return cls(tuple(map(tuple, np.asarray(tile).tolist())))

    @property
    def name(self) -> str:
        """The shortest name that `of` turns into this pattern, or else its rows of letters."""
        rows = "/".join("".join("rgb"[colour] for colour in row) for row in self.tile)
        return next((name for name, known in _every_phase().items() if known == self), rows)

    @property
    def family(self) -> str:
        """`single`, `quad`, `nona` or `xtrans`, whatever the phase; `other` for any other tile."""
        if self.name not in _every_phase():
            return "other"
        return next((f for f in ("quad", "nona", "xtrans") if self.name.startswith(f)), "single")

    @property
    def period(self) -> int:
        return len(self.tile)

    def shift(self, rows: int, columns: int) -> "Pattern":
        """The pattern of a crop that starts at (`rows`, `columns`)."""
        return Pattern.from_array(np.roll(self.tile, (-rows, -columns), axis=(0, 1)))

    def phases(self) -> tuple["Pattern", ...]:
        """Every distinct shift of this pattern, itself first."""
        offsets = itertools.product(range(self.period), repeat=2)
        return tuple(dict.fromkeys(self.shift(*offset) for offset in offsets))

    def colours(self, height: int, width: int) -> np.ndarray:
        """(height, width) uint8: the colour that each pixel samples."""
        repeats = (-(-height // self.period), -(-width // self.period))
        return np.tile(np.array(self.tile, np.uint8), repeats)[:height, :width]

    def __str__(self) -> str:
        return self.name


def _from_letters(rows: tuple[str, ...], cell: int = 1) -> Pattern:
    tile = np.array([["rgb".index(letter) for letter in row] for row in rows])
    return Pattern.from_array(tile.repeat(cell, 0).repeat(cell, 1))


_NAMED = {
    prefix + phase: _from_letters((phase[:2], phase[2:]), cell)
    for prefix, cell in _CELLS.items()
    for phase in _PHASES
} | {"xtrans": _from_letters(_XTRANS)}
NAMES = tuple(_NAMED)

# The three layouts of the HDD paper.
FAMILIES = {"single": _NAMED["rggb"], "quad": _NAMED["quad_rggb"], "nona": _NAMED["nona_rggb"]}


@functools.cache
def _every_phase() -> dict[str, Pattern]:
    return _NAMED | {
        f"{name}+{rows}+{columns}": pattern.shift(rows, columns)
        for name, pattern in _NAMED.items()
        for rows, columns in itertools.product(range(pattern.period), repeat=2)
    }
