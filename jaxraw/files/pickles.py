"""Pickles from strangers: plain containers, numbers, text and NumPy arrays of those, nothing else.

NumPy's own constructors are never handed to a file, because an array of objects built over a
buffer turns the file's bytes into pointers. Stand-ins check the element type first.
"""

import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from jaxraw.errors import InputError

_PLAIN_KINDS = "biufU"


class _ElementType:
    def __init__(self, code: str, *_flags: object) -> None:
        self.checked = np.dtype(code)
        if self.checked.kind not in _PLAIN_KINDS:
            raise pickle.UnpicklingError(f"it holds an array of {self.checked}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.checked = self.checked.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, element, fortran, data = state
        super().__setstate__((version, shape, element.checked, fortran, data))


def _empty_array(*_ignored: object) -> _Array:
    return _Array((0,), np.uint8)


def _from_buffer(data: bytes, element: _ElementType, shape: tuple[int, ...], order: Any) -> _Array:
    return np.frombuffer(data, element.checked).reshape(shape, order=order).view(_Array)


def _scalar(element: _ElementType, data: bytes) -> Any:
    return np.frombuffer(data, element.checked).item()


def _bytes(text: str = "", _codec: str = "latin1") -> bytes:
    """How protocols before 3 spell bytes."""
    return text.encode("latin1")


_ADMITTED = {
    "_codecs.encode": _bytes,
    "builtins.bytes": _bytes,
    "builtins.frozenset": frozenset,
    "builtins.set": set,
    "collections.OrderedDict": collections.OrderedDict,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "numpy.dtype": _ElementType,
    "numpy.ndarray": None,  # only ever an argument of `_reconstruct`
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        today = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if f"{today}.{name}" not in _ADMITTED:
            raise pickle.UnpicklingError(f"it is unsafe, since it asks for {module}.{name}")
        return _ADMITTED[f"{today}.{name}"]


def read_pickle(path: Path) -> Any:
    """The file's value. No code that the file names is imported or run."""
    try:
        with path.open("rb") as file:
            return _Unpickler(file).load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path} cannot be read as a pickle of plain data: {reason}") from error
