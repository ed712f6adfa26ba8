"""The tensors of a PyTorch or safetensors checkpoint. Nothing that a file names is run."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxraw.errors import InputError, import_extra, unknown
from jaxraw.models import legacy_checkpoints
from jaxraw.models.saving import read_tensors

_WRAPPERS = ("params", "params_ema", "state_dict", "net_state_dict", "stateDictEG")
_PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+")  # of DataParallel and torch.compile
_NOT_WEIGHTS = {
    b"version https://git-lfs": "a Git LFS pointer: fetch the file with `git lfs pull`",
    b"<!doctype html": "a web page: the download did not give the file",
    b"<html": "a web page: the download did not give the file",
}


class _Skipped:
    """Takes the place of the NumPy values in a training log, as their constructors are unsafe."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def _plain_dict(*_factory: object) -> dict:
    return {}


_STAND_INS = {
    **{
        f"numpy.{core}.multiarray.{name}": _Skipped
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    },
    **dict.fromkeys(("numpy.dtype", "numpy.ndarray"), _Skipped),
    **{f"builtins.{name}": _Skipped for name in ("dict", "list", "int", "float")},  # as factories
    "collections.defaultdict": _plain_dict,
}
_UNUSED_IN_LEGACY_FILES = dict.fromkeys(
    ("_codecs.encode", "builtins.bytes", "torch.device"), _Skipped
)


def check_file(path: Path) -> bytes:
    """Names the usual ways in which a download goes wrong. Returns the file's first bytes."""
    if not path.is_file():
        raise InputError(f"{path} is a folder" if path.is_dir() else f"{path} does not exist")
    with path.open("rb") as file:
        start = file.read(64)
    for mark, what in _NOT_WEIGHTS.items():
        if start.lstrip().lower().startswith(mark):
            raise InputError(f"{path} is {what}")
    return start


def _read_zip(path: Path) -> Any:
    torch = import_extra("torch", "torch")
    stand_ins = [(stand_in, name) for name, stand_in in _STAND_INS.items()]
    with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
        return torch.load(path, "cpu", weights_only=True, encoding="latin1")


def read_checkpoint(path: Path) -> Any:
    """Its format is told from its contents."""
    start = check_file(path)
    if start[4:9] == b"\0\0\0\0{" or path.suffix == ".safetensors":
        return read_tensors(path)
    try:
        if start.startswith(b"PK"):
            return _read_zip(path)
        return legacy_checkpoints.read(path, _STAND_INS | _UNUSED_IN_LEGACY_FILES)
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        if asked := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path} holds more than tensors and plain data ({asked[1]}), so it is not read; "
                "if you trust it, save its state dictionary alone"
            ) from error
        raise InputError(f"{path} is damaged, or is no PyTorch or safetensors file") from error


def _holds_tensors(part: Any) -> bool:
    return isinstance(part, Mapping) and any(getattr(item, "shape", ()) for item in part.values())


def _unwrapped(source: str, checkpoint: Mapping, key: str | None) -> Mapping:
    parts = {str(name): part for name, part in checkpoint.items() if _holds_tensors(part)}
    if key and key not in parts:
        raise unknown(f"part of {source}", key, parts)
    if key := key or next((name for name in _WRAPPERS if name in parts), None):
        return parts[key]
    if len(parts) == 1:
        return next(iter(parts.values()))
    if parts:
        raise InputError(f"{source} has several parts; choose with --key: {', '.join(parts)}")
    return checkpoint


def _float32(source: str, name: str, tensor: Any) -> np.ndarray:
    try:
        return np.asarray(tensor.detach().float() if hasattr(tensor, "detach") else tensor, "f4")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{source} has {name}, which is no dense array of numbers") from error


def state_dictionary(source: str, checkpoint: Any, key: str | None) -> dict[str, np.ndarray]:
    """The network's tensors in float32: those under `key`, or wherever authors keep them."""
    state = _unwrapped(source, checkpoint, key) if isinstance(checkpoint, Mapping) else None
    if state is None or not _holds_tensors(state):
        raise InputError(f"{source} is not a dictionary of tensors")
    return {
        _PREFIXES.sub("", str(name)): _float32(source, name, value)
        for name, value in state.items()
        if hasattr(value, "shape") and not str(name).endswith("num_batches_tracked")
    }
