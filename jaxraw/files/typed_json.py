"""JSON that people type and read: checked field by field, and written with lists on one line."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxraw.errors import InputError, unknown

_QUOTED = 40  # characters of a wrong value
_WIDTH = 100


def _spelling(name: str) -> str:
    return re.sub(r"[\s-]", "_", name.strip().lower())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen = set()
    for name, _ in pairs:
        if _spelling(name) in seen:
            raise InputError(f"the field '{name}' appears twice")
        seen.add(_spelling(name))
    return dict(pairs)


def parse(content: bytes) -> Any:
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from error


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_numeric, value))
    return isinstance(value, int | float) and not isinstance(value, bool)


class Fields:
    """One object, at the place `where`. Each getter returns None for a missing or null field."""

    def __init__(self, content: Any, known: Iterable[str], where: str = "") -> None:
        if not isinstance(content, dict):
            raise InputError(f"{where or 'the file'} must be an object, {{...}}")
        self._prefix = f"{where}." if where else ""
        spellings = {_spelling(name): name for name in known}
        self._values = {}
        for name, value in content.items():
            if _spelling(name) not in spellings:
                raise unknown(f"field of {where}" if where else "field", name, spellings.values())
            self._values[spellings[_spelling(name)]] = value

    def __getitem__(self, name: str) -> Any:
        return self._values.get(name)

    def place(self, name: str) -> str:
        return self._prefix + name

    def wrong(self, name: str, meaning: str) -> InputError:
        if self[name] is None:
            return InputError(f"{self.place(name)} is missing; it must be {meaning}")
        value = json.dumps(self[name], ensure_ascii=False)
        value = value if len(value) <= _QUOTED else value[:_QUOTED] + "..."
        return InputError(f"{self.place(name)} must be {meaning}, not {value}")

    def converted[T](self, name: str, convert: Callable[[Any], T]) -> T | None:
        """`convert` of the value, with the field's name put before its complaint."""
        try:
            return None if self[name] is None else convert(self[name])
        except InputError as error:
            raise InputError(f"{self.place(name)}: {error}") from error

    def text(self, name: str, choices: tuple[str, ...] = ()) -> str | None:
        value = self[name]
        if value is None:
            return None
        if not isinstance(value, str) or not value.strip():
            raise self.wrong(name, " or ".join(map(json.dumps, choices)) or "text in quotes")
        if choices and _spelling(value) not in choices:
            raise self.wrong(name, " or ".join(map(json.dumps, choices)))
        return _spelling(value) if choices else value.strip()

    def array(
        self, name: str, meaning: str, fits: Callable[[np.ndarray], Any], required: bool = False
    ) -> np.ndarray | None:
        """Finite numbers, nested evenly, for which all of `fits(numbers)` is true."""
        if self[name] is None and not required:
            return None
        try:
            numbers = np.array(self[name] if _is_numeric(self[name]) else np.nan, float)
        except (ValueError, OverflowError):
            raise self.wrong(name, meaning) from None
        if not (np.isfinite(numbers).all() and np.all(fits(numbers))):
            raise self.wrong(name, meaning)
        return numbers

    def number(self, name: str, meaning: str, fits: Callable[[float], Any]) -> float | None:
        value = self.array(name, meaning, lambda value: value.ndim == 0 and fits(float(value)))
        return None if value is None else float(value)


def _plain(value: Any) -> Any:
    """Lists and numbers of six digits, without the fields that hold nothing."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        items = ((name, _plain(one)) for name, one in value.items())
        return {name: one for name, one in items if one not in (None, [], {})}
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.6g}")
    return value


def _lay_out(value: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{json.dumps(name)}: {_lay_out(one, inner)}" for name, one in value.items()]
        return "{\n" + ",\n".join(inner + line for line in lines) + f"\n{indent}}}"
    if not isinstance(value, list) or not any(isinstance(one, list | dict | str) for one in value):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    lines = []
    for one in value:
        text = _lay_out(one, inner)
        is_pair = isinstance(one, list) and len(one) == 2 < len(value)
        if is_pair and lines and len(inner + lines[-1] + text) + 3 <= _WIDTH:
            lines[-1] += ", " + text
        else:
            lines.append(text)
    return "[\n" + ",\n".join(inner + line for line in lines) + f"\n{indent}]"


def readable(value: Any) -> str:
    return _lay_out(_plain(value), "") + "\n"
