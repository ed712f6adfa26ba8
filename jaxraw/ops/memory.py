"""Settings of glibc's allocator, from which XLA takes its scratch memory anew for every call."""

import ctypes
import functools
import mmap
import os
import platform
from typing import Any
from xml.etree import ElementTree

import jax

_GLIBC = platform.libc_ver()[0] == "glibc"
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = 1, -1, -4, -8
_HUGE_BYTES = 4 << 30  # of addresses, which take no memory until they are used
_MIDDLING, _OVERHEAD = range(4000, 500_000), 17  # bytes of a hole, and what glibc adds to a request
_HARMLESS_HOLES = 2000
_BIG_LOWERING = 0.05  # seconds
_fillings: list[int] = []


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.open_memstream.restype = ctypes.c_void_p
    return libc


def _advise_huge_pages(libc: ctypes.CDLL) -> None:
    """Marks a stretch of the heap, as glibc itself can be asked to only when a process starts."""
    if not (start := libc.malloc(ctypes.c_size_t(_HUGE_BYTES))):
        return
    libc.malloc(64 << 20)  # never freed or touched; it keeps the stretch from being given back
    page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
    libc.madvise(page, ctypes.c_size_t(_HUGE_BYTES), mmap.MADV_HUGEPAGE)
    libc.free(ctypes.c_void_p(start))


def _hole_sizes(libc: ctypes.CDLL) -> list[int]:
    """For each of the heap's holes of a middling size, a request that fits it. Largest first."""
    text, length = ctypes.c_char_p(), ctypes.c_size_t()
    stream = ctypes.c_void_p(libc.open_memstream(ctypes.byref(text), ctypes.byref(length)))
    libc.malloc_info(0, stream)
    libc.fclose(stream)
    bins = ElementTree.fromstring(text.value or b"").iter("size")
    libc.free(text)
    sizes = [(int(each.attrib["from"]) - _OVERHEAD, int(each.attrib["count"])) for each in bins]
    return [size for size, count in reversed(sizes) if size in _MIDDLING for _ in range(count)]


def _open_holes() -> None:
    while _fillings:
        _libc().free(ctypes.c_void_p(_fillings.pop()))


def _around_compiling(event: str, duration_secs: float, **_: Any) -> None:
    """Keeps the holes that a big compilation leaves in the heap filled, until the next.

    There can be 100,000. glibc would sort every freed block in among them, which doubles the time
    of a step.
    """
    if event.endswith("jaxpr_to_mlir_module_duration") and duration_secs > _BIG_LOWERING:
        _open_holes()
    elif event.endswith("backend_compile_duration") and not _fillings:
        sizes = _hole_sizes(_libc())
        if len(sizes) > _HARMLESS_HOLES:
            _libc().malloc_trim(0)
            _fillings.extend(map(_libc().malloc, sizes))


def keep_freed() -> None:
    """Has freed memory used again, in huge pages, and not faulted in anew."""
    chosen = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if _GLIBC and not chosen:
        libc = _libc()
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # never; a step's scratch can exceed any other value
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_MXFAST, 0)  # or the offcuts of an aligned block keep it from being reused
        libc.mallopt(_M_ARENA_MAX, 1)  # only the main heap keeps blocks over 64 MB
        _advise_huge_pages(libc)
        jax.monitoring.register_event_duration_secs_listener(_around_compiling)


def release_freed(arrays: Any) -> Any:
    """Waits for `arrays`, then returns kept memory to the system: for around a huge job."""
    jax.block_until_ready(arrays)
    if _GLIBC:
        _open_holes()
        _libc().malloc_trim(0)
    return arrays
