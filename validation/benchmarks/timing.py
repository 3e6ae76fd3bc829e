"""Timing and memory, as the benchmarks measure them."""

import time
import tracemalloc
from collections.abc import Callable


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest of several runs, which is the one least disturbed by other programs."""
    times = []
    for _ in range(repeats):
        time.sleep(0.2)  # idle BLAS threads spin for a moment after a product
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most memory that Python and NumPy held at once, beyond what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
