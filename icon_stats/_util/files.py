"""Files: writing one whole or not at all, and refusing one that would not fit in memory."""

import math
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLock

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import IconError, InputError

_DRAFT = ".icon-unfinished-"


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` only on success.

    The temporary name ends as `path` does, for libraries that choose a format by the suffix.
    What a killed process left in the folder is removed: a draft's lock names its writer.
    """
    target = check_path("The file to write", path).resolve()
    if target.exists() and not target.is_file():
        raise IconError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    stem = f"{_DRAFT}{uuid.uuid4().hex[:12]}"
    draft = target.with_name(f"{stem}-part{''.join(target.suffixes[-2:])}")
    try:
        for lock in target.parent.glob(f"{_DRAFT}*.lock"):
            # Its writer is still at work, or is another user.
            with suppress(OSError), SoftFileLock(lock, timeout=0.01, poll_interval=0.001):
                for abandoned in target.parent.glob(f"{lock.stem}-part*"):
                    abandoned.unlink()
        target.parent.stat()  # The lock would make a folder that is not there.
        with SoftFileLock(target.with_name(f"{stem}.lock")):
            yield draft
            with draft.open("rb+") as handle:
                os.fsync(handle.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise IconError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    """Write UTF-8 text, leaving any earlier file whole on failure."""
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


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
