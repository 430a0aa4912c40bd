"""Letting the allocator keep what one block has freed, for the next.

By default glibc hands a block's temporaries back to the kernel, which must then map and zero them again.
"""

import ctypes
import sys

TRIM_THRESHOLD, TOP_PAD, MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
LARGEST_KEPT = 32 << 20  # as high as glibc lets the threshold go
SPARE = 64 << 20


def keep_freed_memory(budget_of_a_job: int) -> None:
    """For a process of our own, and only where the budget can spare it: each thread has a heap."""
    if sys.platform == "linux" and budget_of_a_job >= 4 * SPARE and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(MMAP_THRESHOLD, LARGEST_KEPT)
        libc.mallopt(TRIM_THRESHOLD, 2 * SPARE)
        libc.mallopt(TOP_PAD, SPARE)
