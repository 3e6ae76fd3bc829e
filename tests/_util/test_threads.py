import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from icon_stats._util import threads
from icon_stats._util.threads import run_on_threads, serial_blas


class Blas:
    """A limit for each thread, as MKL and OpenMP builds have, or one for the process."""

    def __init__(self, per_thread):
        self.state = threading.local() if per_thread else SimpleNamespace()

    def get_num_threads(self):
        return getattr(self.state, "count", 4)

    def set_num_threads(self, count):
        self.state.count = count


def install(monkeypatch, *libraries):
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=libraries))


def overlap(read):
    """The first caller leaves before the second: what the second then reads, and both after."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        one, other = serial_blas(), serial_blas()
        first.submit(one.__enter__).result()
        second.submit(other.__enter__).result()
        first.submit(one.__exit__, None, None, None).result()
        inside = second.submit(read).result()
        second.submit(other.__exit__, None, None, None).result()
        return inside, first.submit(read).result(), second.submit(read).result()


@pytest.mark.parametrize("per_thread", [True, False])
def test_the_limit_reaches_every_thread_and_is_given_back(per_thread, monkeypatch):
    install(monkeypatch, blas := Blas(per_thread))
    assert set(run_on_threads(lambda _: blas.get_num_threads(), range(20))) == {1}
    assert blas.get_num_threads() == 4
    assert overlap(blas.get_num_threads) == (1, 4, 4)


def test_overlapping_callers_give_the_real_blas_back():
    def counts():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    with serial_blas():
        before = counts()
    with ThreadPoolExecutor(1) as pool:  # Its thread ends, and leaves the limit to others.
        limits = pool.submit(threadpool_limits, 3, "blas").result()
    try:
        outside = counts()
        inside, *after = overlap(counts)
        assert inside == before <= {1} and after == [outside, outside]
    finally:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(limits.restore_original_limits).result()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, 6), ({"OMP_NUM_THREADS": "2"}, 2), ({"VECLIB_MAXIMUM_THREADS": "3"}, 3)],
)
def test_a_blas_that_cannot_be_seen_leaves_every_core(variables, expected, monkeypatch):
    install(monkeypatch)
    monkeypatch.setattr("os.cpu_count", lambda: 6)
    for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        monkeypatch.setenv(name, variables.get(name, ""))
    with serial_blas() as allowed:
        assert allowed == expected
