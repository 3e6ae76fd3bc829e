"""Running jobs on threads or on a Dask cluster, with results that depend on neither."""

import os
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from threading import Lock, Thread
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from icon_stats._util.errors import IconError, InputError, muted, require
from icon_stats._version import __version__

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


def _limit() -> dict[Any, int]:
    """Set each BLAS to one thread, and give the counts that this replaced."""
    counts = {library: library.get_num_threads() or 1 for library in _blas().lib_controllers}
    replaced = {library: count for library, count in counts.items() if count > 1}
    _set(dict.fromkeys(replaced, 1))
    return replaced


def _set(counts: dict[Any, int]) -> None:
    for library, count in counts.items():
        library.set_num_threads(count)


def _on_a_new_thread(action: Callable[[], object]) -> None:
    thread = Thread(target=action)
    thread.start()
    thread.join()


def _allowed_threads() -> int:
    if libraries := _blas().lib_controllers:
        return int(min(library.get_num_threads() or 1 for library in libraries))
    # threadpoolctl cannot see Apple's Accelerate.
    limits = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
    return next((int(text) for text in limits if text.isdecimal()), 0) or os.cpu_count() or 1


class _SerialBlas:
    """Holds BLAS to one thread while any caller needs that, however their calls overlap.

    OpenBLAS usually has one limit for the process, which the first caller sets and the last
    restores. MKL and OpenMP builds have one for each thread, which is each caller's own affair.
    A short-lived thread tells the two apart: only the first kind of limit outlasts it.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._threads = Lock(), 0, 1
        self._shared: dict[Any, int] = {}

    @contextmanager
    def __call__(self) -> Iterator[int]:
        with self._lock:
            if not self._holders:
                self._threads, self._shared = _allowed_threads(), {}
                if self._threads > 1:
                    _on_a_new_thread(lambda: self._shared.update(_limit()))
            own = _limit()
            self._holders += 1
        try:
            yield min(self._threads, _MAX_THREADS)
        finally:
            with self._lock:
                self._holders -= 1
                _set(own)
                if self._shared and not self._holders:
                    _on_a_new_thread(lambda: _set(self._shared))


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
        with ThreadPoolExecutor(threads, initializer=_limit) as pool:
            pending: deque[Future[Result]] = deque()
            for job in jobs:
                pending.append(pool.submit(work, job))
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


@dataclass(frozen=True, eq=False, repr=False)
class _Parcel:
    """Keeps Dask from searching a value for keys and futures."""

    content: Any


def runner_for(client: Any) -> Runner:
    """Threads, or else a Dask client's workers, whose results are those that threads would give."""
    if client is None:
        return run_on_threads
    distributed = require("distributed", "dask")
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise InputError(
            f"client must be a dask.distributed.Client that is not asynchronous, and a "
            f"{type(client).__name__} was given. For a cluster, pass Client(cluster)."
        )
    if client.status != "running":
        raise InputError(f"The Dask client is {client.status}. Connect a new one.")

    def run(work: Callable[[Job], Result], jobs: Sequence[Job], /) -> Iterator[Result]:
        try:
            yield from _run(client, work, jobs)
        except distributed.KilledWorker as error:
            raise IconError(
                "Several Dask workers died on the same block, most likely for lack of memory. "
                "Give each worker more memory or fewer threads, and pass a store, not an array."
            ) from error
        except CancelledError as error:
            raise IconError(
                "The Dask cluster was closed, restarted or lost before the work was done. "
                "Connect again and repeat the call."
            ) from error

    return run


def _run(client: Any, work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    token = uuid.uuid4().hex
    with muted("Sending large graph"):
        # A task, unlike the scattered data that Dask advises here, survives the death of the
        # workers that hold its result, and makes an adaptive cluster start.
        shared = client.submit(_receive, _Parcel(work), __version__, key=f"icon-work-{token}")
    pending: deque[Any] = deque()
    window = 0
    try:
        for number, job in enumerate(jobs):
            if number % 16 == 0:  # Enough to keep every thread busy, as workers come and go.
                window = 2 * sum(client.nthreads().values()) + 4
            key = (f"icon-block-{token}", number)
            pending.append(client.submit(_apply, shared, _Parcel(job), key=key))
            if len(pending) > window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # A traceback would keep these alive, and the cluster at work on them.
        for future in (*pending, shared):
            with suppress(Exception):
                future.release()


def _receive(work: _Parcel, version: str) -> _Parcel:
    if version != __version__:
        raise IconError(
            f"A Dask worker has icon_stats {__version__} and the client has {version}. Install "
            "the same version on both."
        )
    return work


def _apply(work: _Parcel, job: _Parcel) -> Any:
    with serial_blas():
        return work.content(job.content)
