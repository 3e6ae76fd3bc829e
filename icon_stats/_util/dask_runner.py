"""Running the block computation on a `dask.distributed` cluster."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from icon_stats._util.errors import IconError, InputError, require
from icon_stats._util.muting import muted
from icon_stats._util.threads import Job, Result, Runner, serial_blas
from icon_stats._version import __version__


@dataclass(frozen=True, eq=False, repr=False)
class _Parcel:
    """Keeps Dask from searching a value for keys and futures."""

    content: Any


def dask_runner(client: Any) -> Runner:
    """A `Runner` on the client's workers, whose results are those that threads would give."""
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
