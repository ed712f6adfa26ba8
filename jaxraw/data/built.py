"""Opening a built data set, after building it in the cache if the user has only the download."""

import contextlib
import dataclasses
import fcntl
import io
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
import tensorflow_datasets as tfds

from jaxraw import storage
from jaxraw.data.builder import FORMAT, FolderBuilder
from jaxraw.errors import InputError

_log = logging.getLogger(__name__)

_VERSION = "[0-9]*.[0-9]*.[0-9]*"
_NOTES = "metadata.json"


@dataclasses.dataclass(frozen=True)
class Records:
    """One split, for random access from any thread. Its arrays are read-only."""

    source: Any
    keys: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: SupportsIndex) -> dict[str, np.ndarray]:
        record = self.source[range(len(self))[index]]
        return {key: record[key] for key in self.keys}


@dataclasses.dataclass(frozen=True)
class Splits:
    name: str  # the published name only for the whole of the published data
    fingerprint: str  # changes with the content, not with the location
    train: Records
    validation: Records
    test: Records


@dataclasses.dataclass(frozen=True)
class Built:
    """A TFDS version folder."""

    folder: Path
    notes: Mapping[str, Any]

    @property
    def published(self) -> bool:
        """Whether it has the published data set's counts."""
        return self.notes["published"] and not self.notes["cut_short"]

    def records(self, split: str, keys: Sequence[str]) -> Records:
        try:
            source = tfds.builder_from_directory(self.folder).as_data_source(split)
            records = Records(source, tuple(keys))
            records[-1]  # files open lazily, and a damaged one should not wait for training
        except (OSError, RuntimeError, ValueError, IndexError, KeyError) as error:
            reason = " ".join(str(error).split())
            raise InputError(
                f"the {split} split in {self.folder} is damaged; remove that folder and build "
                f"it again ({reason})"
            ) from error
        return records

    def splits(self, name: str, stand_in: str, keys: Sequence[str]) -> Splits:
        """Train, validation and test, called `name` if published and `stand_in` otherwise."""
        parts = [self.records(split, keys) for split in ("train", "validation", "test")]
        counts = "/".join(str(len(part)) for part in parts)
        label = name if self.published else f"{stand_in} ({counts})"
        return Splits(label, self.notes["fingerprint"], *parts)


def _find_built(path: Path, family: str, subset: str | None) -> Built | None:
    """`path` is a version folder, or any folder above one as far as TFDS's data_dir."""
    version = f"{subset}/{_VERSION}" if subset else _VERSION
    found = {}
    for folder in {path, *path.glob(_VERSION), *path.glob(version), *path.glob(f"*/{version}")}:
        if (folder / "dataset_info.json").is_file() and (folder / _NOTES).is_file():
            notes = storage.read_json(folder / _NOTES)
            kind = (notes.get("family"), notes.get("subset")) if isinstance(notes, dict) else None
            if kind == (family, subset):
                found[folder] = notes
    if len(found) > 1:
        choices = ", ".join(sorted(map(str, found)))
        raise InputError(f"{path} holds several built data sets; name one of {choices}")
    for folder, notes in found.items():
        storage.check_format(folder, notes.get("format"), FORMAT)
        return Built(folder.resolve(), notes)
    return None


def _build(builder: FolderBuilder, path: Path, home: Path) -> Built:
    _log.info("Building %s once, in %s", path, home)
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS would announce a download
            config = tfds.download.DownloadConfig(manual_dir=path)
            builder.download_and_prepare(download_config=config)
    except BaseException:
        shutil.rmtree(home, ignore_errors=True)
        raise
    return Built(Path(builder.data_dir), dict(builder.info.metadata))


def open_built(make_builder: Callable[..., FolderBuilder], path: Path) -> Built:
    """The data set built at `path`, or else the cache's build of the files at `path`."""
    path = Path(path).expanduser()
    cache = storage.cache_folder().resolve() / "datasets"
    builder = make_builder(data_dir=cache)
    kind = builder.FAMILY, builder.builder_config_name
    if built := _find_built(path, *kind):
        return built
    home = cache / f"{builder.FAMILY}-{builder.stamp(path)}"
    cache.mkdir(parents=True, exist_ok=True)
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # of several processes, one builds and the rest wait
        if built := _find_built(home, *kind):
            return built
        shutil.rmtree(home, ignore_errors=True)  # what a killed build left
        return _build(make_builder(data_dir=home), path, home)
