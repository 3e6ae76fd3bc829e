"""Running jobs side by side, with results that do not depend on the number of threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

# Each thread holds a block of the layer, so their number bounds the memory.
_MAX_THREADS = 16


class Runner(Protocol):
    """Applies `work` to each job, on threads or on a cluster, and yields results in job order."""

    def __call__(
        self, work: Callable[[Job], Result], jobs: Sequence[Job], /
    ) -> Iterator[Result]: ...


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any caller needs that, however their calls overlap."""

    def __init__(self) -> None:
        self._lock, self._holders, self._threads = Lock(), 0, 1
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[int]:
        with self._lock:
            if not self._holders:
                allowed = [library["num_threads"] for library in _blas().info()]
                self._threads = min(allowed, default=1)
                self._limit = _blas().limit(limits=1)
            self._holders += 1
        try:
            yield min(self._threads, _MAX_THREADS)
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()
"""A context in which BLAS, whose rounding depends on its thread count, uses one thread.

It yields the number of threads that BLAS was allowed, which is the number we may use.
"""


def run_on_threads(work: Callable[[Job], Result], jobs: Sequence[Job], /) -> Iterator[Result]:
    """The default `Runner`. Only a few results wait at any time."""
    with serial_blas() as threads:
        if threads == 1 or len(jobs) == 1:
            yield from map(work, jobs)
            return
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[Result]] = deque()
            for job in jobs:
                pending.append(pool.submit(work, job))
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
