"""Compiled code is kept on disk, so that only the first run waits for it."""

import contextlib
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache

from jaxraw import storage

_MOST_BYTES = 1 << 30


class _Entries:
    """JAX's own cache writes in place, so two runs that start together would spoil it for good."""

    def __init__(self, folder: Path):
        self._path = folder  # the name that JAX reads

    def get(self, key: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return (self._path / key).read_bytes()
        return None

    def put(self, key: str, code: bytes) -> None:
        with storage.atomic(self._path / key, overwrite=True) as staged:
            staged.write_bytes(code)


def _use_entries(folder: Path) -> None:
    usual = compilation_cache.get_file_cache

    def opened(path: str) -> Any:
        return (_Entries(folder), path) if path == str(folder) else usual(path)

    compilation_cache.get_file_cache = opened


def _drop_oldest(folder: Path) -> None:
    """Once for each process. JAX's own limit reads every entry again for each that it adds."""
    files = {file: file.stat() for file in folder.iterdir() if file.is_file()}
    total = 0
    for file in sorted(files, key=lambda file: -files[file].st_mtime):
        total += files[file].st_size
        if total > _MOST_BYTES:
            file.unlink(missing_ok=True)


def keep_on_disk() -> None:
    """In the user's cache folder, unless JAX has been given another or that cannot be written."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = storage.cache_folder() / "compiled"
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)  # what lies there is run
        folder.touch()
        _use_entries(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
        compilation_cache.reset_cache()  # JAX may already have found that it had none
        _drop_oldest(folder)
