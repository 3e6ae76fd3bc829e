"""The memory that a fit of a sparse layer of 23 MB takes beyond the layer. Linux only.

    python -m validation.benchmarks.sparse [--threads 2]

Each shape runs in a process of its own, whose peak resident size is reset just before the fit.
"""

import argparse
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

import icon_stats

SHAPES = [(5_000, 20_000), (20_000, 5_000), (100_000, 1_000)]
STORED_VALUES = 1_900_000
CONCEPTS = 5


def resident(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) * 1024 / 1e6


def measure(shape: tuple[int, int], threads: int) -> str:
    random = np.random.default_rng(0)
    places = [random.integers(size, size=STORED_VALUES, dtype=np.int32) for size in shape]
    layer = sparse.csr_array((random.random(STORED_VALUES), places), shape)
    concepts = pd.DataFrame(random.normal(size=(shape[0], CONCEPTS))).add_prefix("c")
    icon_stats.fit(random.normal(size=(100, 4)), concepts[:100])  # imports are not measured
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident("VmRSS"), time.process_time()
    with threadpool_limits(threads):
        icon_stats.fit(layer, concepts)
    size = sum(part.nbytes for part in (layer.data, layer.indices, layer.indptr)) / 1e6
    return (
        f"{shape[0]:>7,} x {shape[1]:<6,} {size:.0f} MB: {resident('VmHWM') - before:4.0f} MB "
        f"more, {time.process_time() - start:.2f} s of processor time"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    threads = parser.parse_args().threads
    for shape in SHAPES:
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            print(pool.submit(measure, shape, threads).result(), flush=True)


if __name__ == "__main__":
    main()
