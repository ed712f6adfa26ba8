"""What the TFDS builders share: streaming a folder's examples into ArrayRecord files.

TFDS's own writers hold a gigabyte or a whole shard in memory, and one of them reorders the
examples. Here each example goes straight to its file, in the order in which it was made.
"""

import abc
import dataclasses
import functools
import hashlib
import itertools
import logging
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from jaxraw.errors import InputError

_log = logging.getLogger(__name__)

FORMAT = 1  # the major version of every built data set
_SECONDS_BETWEEN_REPORTS = 30

type Example = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Contents:
    splits: Mapping[str, Iterable[Example]]  # lazy, and read in this order
    notes: Mapping[str, Any]  # JSON, kept beside the records


def tensor(shape: tuple[int | None, ...], dtype: type = np.uint16) -> Any:
    """A TFDS feature that stores an array exactly."""
    return tfds.features.Tensor(shape=shape, dtype=dtype, encoding="bytes")


class FolderBuilder(tfds.core.dataset_builder.FileReaderBuilder):
    """Builds a data set from a folder that the user downloaded. It never uses the network."""

    VERSION = tfds.core.Version(f"{FORMAT}.0.0")
    FAMILY: str  # the same for every data set of one layout, whatever its TFDS name

    @abc.abstractmethod
    def features(self) -> dict[str, Any]:
        """The TFDS feature of each key of an example."""

    @abc.abstractmethod
    def files(self, folder: Path) -> Iterable[Path]:
        """Every file that the build depends on, in a fixed order."""

    @abc.abstractmethod
    def contents(self, folder: Path, scratch: Path) -> Contents:
        """The examples. `scratch` is an empty folder that lasts until they have been read."""

    def name_for(self, folder: Path) -> str:
        """The TFDS name under which `folder` is built."""
        return self.FAMILY

    def settings(self) -> str:
        """Whatever decides the records besides the files."""
        return f"{self.FAMILY} {self.builder_config_name} {self.VERSION}"

    def __init__(self, *, file_format: Any = "array_record", **kwargs: Any) -> None:
        if tfds.core.FileFormat(file_format) != tfds.core.FileFormat.ARRAY_RECORD:
            raise InputError(f"jaxraw builds array_record files, not {file_format}")
        super().__init__(file_format=file_format, **kwargs)

    @functools.cached_property
    def info(self) -> Any:
        """Unlike TFDS's cache, this one can be dropped when the builder takes another name."""
        return self._info()

    def _info(self) -> Any:
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(self.features()),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def stamp(self, folder: Path) -> str:
        """Changes when a file is added, removed, moved or rewritten, without reading any."""
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. {self.MANUAL_DOWNLOAD_INSTRUCTIONS}")
        digest = hashlib.sha256(self.settings().encode())
        for path in self.files(folder.resolve()):
            status = path.stat()
            digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}\n"))
        return digest.hexdigest()[:16]

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        if download_config is None or download_config.manual_dir is None:
            raise InputError(f"--manual_dir is required. {self.MANUAL_DOWNLOAD_INSTRUCTIONS}")
        folder = Path(download_config.manual_dir)
        stamp = self.stamp(folder)
        self._rename(self.name_for(folder))
        kept = self.data_path.exists() and not download_config.download_mode.overwrite_dataset
        if kept and self.info.metadata.get("stamp") != stamp:
            raise InputError(
                f"{self.data_dir} was built from other files than those now in {folder}; "
                "choose another --data_dir, or pass --overwrite"
            )
        if not kept:
            self.info.metadata.clear()
            self.info.metadata.update(stamp=stamp)
        offline = dataclasses.replace(download_config, try_download_gcs=False)
        super().download_and_prepare(download_config=offline, **kwargs)

    def _rename(self, name: str) -> None:
        """TFDS names a builder before it says which folder to build, so start again."""
        if name != self.info.name:
            self.name = name
            del self.info
            FolderBuilder.__init__(self, **self._original_state)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        digest = hashlib.sha256()
        limit = download_config.max_examples_per_split
        with tempfile.TemporaryDirectory(dir=self.data_dir) as scratch:
            contents = self.contents(Path(download_config.manual_dir), Path(scratch))
            splits = [
                self._write_split(name, itertools.islice(examples, limit), digest)
                for name, examples in contents.splits.items()
            ]
        self.info.set_splits(tfds.core.SplitDict(splits))
        self.info.metadata.update(
            contents.notes,
            format=FORMAT,
            family=self.FAMILY,
            subset=self.builder_config_name,
            fingerprint=digest.hexdigest()[:12],
            cut_short=limit is not None,
        )

    def _write_split(self, name: str, examples: Iterable[Example], digest: Any) -> Any:
        count = 0

        def records() -> Iterator[tuple[int, bytes]]:
            nonlocal count
            reported = time.monotonic()
            for count, example in enumerate(examples, 1):
                for key in sorted(example):
                    value = np.ascontiguousarray(example[key])
                    digest.update(f"{name} {key} {value.shape}".encode())
                    digest.update(value.data)
                yield count, self.info.features.serialize_example(example)
                if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                    reported = time.monotonic()
                    _log.info("Built %d %s examples so far", count, name)

        template = self._get_filename_template(split_name=name)
        path = template.sharded_filepath(shard_index=0, num_shards=1)
        tfds.core.file_adapters.ArrayRecordFileAdapter.write_examples(path, records())
        return tfds.core.SplitInfo(
            name=name,
            shard_lengths=[count],
            num_bytes=Path(path).stat().st_size,
            filename_template=template,
        )
