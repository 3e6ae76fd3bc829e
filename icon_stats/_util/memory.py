"""Refusing a packed file that would not fit in memory, before it is unpacked."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from icon_stats._util.errors import InputError


def memory_limit() -> float:
    """The bytes of the machine, the container or the process, whichever are fewest."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def refuse_beyond_memory(path: Path, n_bytes: float, way_out: str) -> None:
    """Refuse a file whose content would take `n_bytes`, if that is more than there is."""
    if n_bytes > (limit := memory_limit()):
        raise InputError(
            f"{path} would unpack to about {n_bytes / 1e9:,.1f} GB, and the limit is the "
            f"{limit / 1e9:,.1f} GB of memory. {way_out}"
        )
