"""How a worker's memory allocator is set up. Only glibc has these calls, and others need none."""

import ctypes

from scrimmage.shared.runtime.settings import MB

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None)


def keep_freed_memory() -> None:
    """Have glibc reuse a batch's buffers, not return them and fault them in again at each step."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 16 * MB)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 32 * MB)


def use_one_heap() -> None:
    """Have all threads share one heap, since each heap keeps freed memory of its own."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    """Give the heap's free pages back to the system, including those between live blocks."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
