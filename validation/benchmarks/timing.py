"""Timing and memory, as the benchmarks measure them."""

import time
import tracemalloc
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    """The time of one run."""
    time.sleep(0.2)  # idle BLAS threads spin for a moment after a product
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def fastest(*calls: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each call's best time. They take turns, so that a busy moment slows all alike."""
    rounds = [[seconds(call) for call in calls] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most memory that Python and NumPy held at once, beyond what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
