"""Settings of a whole process, for the programs that we own: the commands and the service."""

import gc

_COLLECT_AFTER = 20_000  # new objects
_LARGEST_KEPT_BYTES = 30 << 20  # glibc learns from no block over 32 MB


def collect_seldom() -> None:
    """Most objects come from imports, and are never garbage."""
    gc.set_threshold(_COLLECT_AFTER)


def keep_freed_memory() -> None:
    """Spare each step's arrays their page faults, which can take a tenth of the time.

    glibc returns large blocks to the system at once, until it has seen a larger one freed.
    """
    bytes(_LARGEST_KEPT_BYTES)
