"""Decoded photographs in bounded memory."""

import functools
import threading
from collections.abc import Callable, Sequence

import numpy as np

from jaxraw.data.batches import Row, Source
from jaxraw.data.photos import Photo

CACHE_PIXELS = 160_000_000  # about 1 GB
_CROPS_PER_DECODE = 64


class Pool:
    """Photographs by index. The most recently used stay decoded."""

    def __init__(self, photos: Sequence[Photo], decode: Callable[[Photo], np.ndarray] = Photo.read):
        self.photos = photos
        largest_first = np.cumsum(sorted((photo.pixels for photo in photos), reverse=True))
        self._capacity = max(2, int(np.searchsorted(largest_first, CACHE_PIXELS, "right")))
        self._cached = functools.lru_cache(self._capacity)(lambda index: decode(photos[index]))
        self._locks = [threading.Lock() for _ in photos]  # so threads never decode one twice

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> np.ndarray:
        with self._locks[index]:
            return self._cached(index)

    def source(self, read: Callable[[int, np.random.Generator], list[Row]]) -> Source:
        """Draws every photograph equally often, in an order that the cache can serve."""
        if self._capacity >= len(self):
            return Source(len(self), read)
        # Half the cache, as threads read ahead into the next window.
        return Source(len(self), read, max(2, self._capacity // 2), _CROPS_PER_DECODE)
