"""Tunes glibc's allocator for the whole process. With another C library, nothing happens."""

import ctypes
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -3, -4, -8
_HUGE_PAGE_SPAN = 2**31
_keeps_large_blocks = False


def keep_freed_memory(large_blocks: bool = False) -> None:
    """Reuses freed memory. By default, each step faults all of its pages in anew.

    Keeping blocks over 32 MB too is faster still, but one that gets split up is then held twice.
    """
    global _keeps_large_blocks
    _keeps_large_blocks = large_blocks
    _tune({_M_TRIM_THRESHOLD: -1, _M_TOP_PAD: 2**24, _M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 2**25})
    _tune({_M_MMAP_MAX: 0 if large_blocks else 2**16})


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """The part of `keep_freed_memory` that can be undone, for the library."""
    if any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ):
        yield
        return
    # A limit on arenas could not be undone. Instead, a pad of a whole heap keeps each thread's.
    _tune({_M_TRIM_THRESHOLD: -1, _M_TOP_PAD: 2**26, _M_MMAP_THRESHOLD: 2**25, _M_MMAP_MAX: 0})
    try:
        yield
    finally:  # where glibc's own tuning ends up in a process that frees large blocks
        _tune({_M_TRIM_THRESHOLD: 2**26, _M_TOP_PAD: 2**17, _M_MMAP_MAX: 2**16})
        release_freed_memory()


def avoid_memory_pool() -> None:
    """On Intel's processors TensorFlow uses oneDNN, whose pool never hands memory back.

    Evaluation's peak would then come on top of training's. Call this before TensorFlow loads.
    """
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def release_freed_memory() -> None:
    """Hands freed memory back, so that one phase's leftovers do not add to the next one's peak."""
    with suppress(AttributeError, OSError):
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)
        if _keeps_large_blocks:
            _ask_for_huge_pages(libc)


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """Marks the addresses that the next large blocks will get. Until then they take no memory."""
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(_HUGE_PAGE_SPAN)):
        page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(page, ctypes.c_size_t(_HUGE_PAGE_SPAN), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))


def _tune(options: dict[int, int]) -> None:
    with suppress(AttributeError, OSError):
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
