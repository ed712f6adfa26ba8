"""PyTorch's format from before 1.6, in which many authors' weights were released.

PyTorch itself no longer reads it safely. A file is five pickles and then its tensors' storages.
"""

import collections
import math
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import jax.numpy as jnp
import numpy as np

_MARK = 0x1950A86A20F9469CFC6C
_ELEMENTS: dict[str, Any] = {
    **{"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": jnp.bfloat16},
    **{"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"},
}


class _Storage(NamedTuple):
    data: np.ndarray  # bytes
    element: np.dtype


def _tensor(
    storage: _Storage, offset: int, shape: Sequence[int], strides: Sequence[int], *_: object
) -> np.ndarray:
    """A view, which NumPy checks against the storage's bounds."""
    if not isinstance(storage, _Storage):  # a lookalike could turn the file's bytes into pointers
        raise pickle.UnpicklingError("a tensor has no storage")
    size = storage.element.itemsize
    if math.prod(shape) * size > len(storage.data):
        raise pickle.UnpicklingError("a tensor is larger than its storage")
    steps = [size * stride for stride in strides]
    return np.ndarray(shape, storage.element, storage.data, size * offset, steps)


def _parameter(tensor: np.ndarray, *_: object) -> np.ndarray:
    return tensor


_ADMITTED = {
    **{f"torch{on}.{name}Storage": name for name in _ELEMENTS for on in ("", ".cuda")},
    **dict.fromkeys(("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"), _tensor),
    "torch._utils._rebuild_parameter": _parameter,
    "torch.Size": tuple,
    "builtins.set": set,
    "collections.Counter": collections.Counter,
    "collections.OrderedDict": collections.OrderedDict,
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, admitted: Mapping[str, Any], room: int = 0):
        super().__init__(file, encoding="latin1")
        self._admitted, self._room = admitted, room
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        today = f"{module}.{name}".replace("__builtin__", "builtins").replace(".long", ".int")
        if today not in self._admitted:
            # In PyTorch's words, which `read_checkpoint` looks for.
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name} is not allowed")
        return self._admitted[today]

    def persistent_load(self, description: Any) -> _Storage:
        """An empty storage, which is filled once all the pickles have been read."""
        _, name, key, _, count, part = description
        element = np.dtype(_ELEMENTS[name])
        if key not in self.storages:
            self._room -= int(count) * element.itemsize
            if self._room < 0:
                raise pickle.UnpicklingError("the storages are larger than the file")
            self.storages[key] = _Storage(np.zeros(count, element).view("u1"), element)
        start = int(part[1]) * element.itemsize if part else 0
        return _Storage(self.storages[key].data[start:], element)


def read(path: Path, stand_ins: Mapping[str, Any]) -> Any:
    """With NumPy arrays as tensors. `stand_ins` take the place of further things that it names."""
    with path.open("rb") as file:
        mark, _version, _machine = (_Unpickler(file, {}).load() for _ in range(3))
        if mark != _MARK:
            raise pickle.UnpicklingError("it is another kind of pickle")
        unpickler = _Unpickler(file, {**stand_ins, **_ADMITTED}, path.stat().st_size)
        contents = unpickler.load()
        for key in _Unpickler(file, {}).load():
            data, element = unpickler.storages.pop(key)
            count = int.from_bytes(file.read(8), "little")
            if not count * element.itemsize == file.readinto(data.data) == len(data):
                raise pickle.UnpicklingError("a storage is cut short")
    if unpickler.storages:
        raise pickle.UnpicklingError("a storage is missing")
    return contents
