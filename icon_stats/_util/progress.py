"""Progress bars for long work."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

from icon_stats._util.threads import Job, Result, Runner

T = TypeVar("T")

_QUIET_SECONDS = 3.0
_NOTEBOOKS = ("ipykernel", "marimo")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Iterate with a bar on stderr that appears only once the work proves slow.

    A log file or a pipe gets none. The environment variable ``TQDM_DISABLE=1`` turns it off.
    """
    if not _is_watched(sys.stderr):
        return items
    bar: Iterable[T] = tqdm(
        items, desc=label, total=total, delay=_QUIET_SECONDS, mininterval=0.5, leave=False
    )
    return bar


def _is_watched(stream: object) -> bool:
    """Whether the stream leads to a terminal or to a notebook's cell."""
    if type(stream).__module__.startswith(_NOTEBOOKS):
        return True
    return not getattr(stream, "closed", False) and getattr(stream, "isatty", bool)()


def with_progress(runner: Runner, label: str) -> Runner:
    """A runner that shows how many of its jobs are done."""

    def run(work: Callable[[Job], Result], jobs: Sequence[Job], /) -> Iterator[Result]:
        return iter(progress(runner(work, jobs), label, len(jobs)))

    return run
