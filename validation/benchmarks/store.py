"""Time and memory of fits that stream from a store. Linux only.

    python -m validation.benchmarks.store large [--gigabytes 8] [--n-boot 0]
    python -m validation.benchmarks.store paper [--rows 5000]
    python -m validation.benchmarks.store lesions FOLDER

Each step runs in a process of its own, whose peak resident size is reported.
"""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pandas as pd

import icon_stats

VOLUME = (50, 50, 80)
VOXELS = 200_000
PAPER_VOLUME = (100, 105, 100)
CONCEPTS = 50
IN_MEMORY_COLUMNS = 50_000


def measure(label: str, step: Callable[..., float], *arguments: Any) -> float:
    """Run a step, which returns its own seconds, in a fresh process."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        seconds, peak = pool.submit(_with_peak, step, *arguments).result()
    print(f"{label:34} {seconds:7.1f} s   peak {peak / 1e6:6,.0f} MB", flush=True)
    return seconds


def _with_peak(step: Callable[..., float], *arguments: Any) -> tuple[float, int]:
    return step(*arguments), _peak()


def _peak() -> int:
    return int(re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def lesions(folder: Path) -> float:
    start = time.perf_counter()
    store = icon_stats.read_nifti(folder / "Subject_*.nii.gz")
    read = time.perf_counter() - start
    result = icon_stats.fit(store, {"score": np.loadtxt(folder / "behavior.txt")}, "score")
    print(f"R² {result.rsquared.iloc[0]:.6f}; reading took {read:.1f} s")
    return time.perf_counter() - start


def write(path: Path, n_rows: int, volume: tuple[int, ...] = VOLUME) -> float:
    # Every image is another window on one run of noise, so the cohort itself takes no memory.
    voxels = int(np.prod(volume))
    noise = np.random.default_rng(0).standard_normal(voxels + 97 * n_rows, dtype=np.float32)
    kind: Any = nibabel.Nifti1Image
    images = [kind(noise[97 * row :][:voxels].reshape(volume), np.eye(4)) for row in range(n_rows)]
    start = time.perf_counter()
    icon_stats.read_nifti(images, out=path)
    return time.perf_counter() - start


def timed_fit(activations: Any, n_rows: int, n_boot: int, client: Any = None) -> float:
    random = np.random.default_rng(1)
    concepts = pd.DataFrame(random.normal(size=(n_rows, CONCEPTS))).add_prefix("c")
    icon_stats.fit(random.normal(size=(n_rows, 4)), concepts)  # imports are not what is timed
    start = time.perf_counter()
    icon_stats.fit(activations, concepts, n_boot=n_boot, seed=0, client=client)
    return time.perf_counter() - start


def on_two_workers(path: Path, n_rows: int, n_boot: int) -> float:
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        seconds = timed_fit(path, n_rows, n_boot, client)
        print("workers' peaks:", [f"{peak / 1e6:,.0f} MB" for peak in client.run(_peak).values()])
    return seconds


def in_memory(n_rows: int, n_boot: int) -> float:
    """The time for all the columns, from that for a quarter of them and for next to none."""
    layer = np.random.default_rng(2).random((n_rows, IN_MEMORY_COLUMNS), dtype=np.float32)
    fixed = timed_fit(layer[:, :CONCEPTS], n_rows, n_boot)
    return fixed + (timed_fit(layer, n_rows, n_boot) - fixed) * VOXELS / IN_MEMORY_COLUMNS


def read_plainly(path: Path) -> float:
    start, buffer = time.perf_counter(), bytearray(1 << 24)
    for file in path.iterdir():
        with file.open("rb", buffering=0) as handle:
            while handle.readinto(buffer):
                pass
    return time.perf_counter() - start


def evict(path: Path) -> None:
    """Drop the store from the page cache, so that the next step reads the disk."""
    for file in path.iterdir():
        with file.open("rb") as handle:
            os.posix_fadvise(handle.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def large(gigabytes: float, n_boot: int) -> None:
    n_rows = round(gigabytes * 1e9 / (4 * VOXELS))
    print(f"{n_rows:,} x {VOXELS:,} float32 values, {CONCEPTS} concepts, n_boot={n_boot}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "store"
        measure("write the store", write, path, n_rows)
        memory = measure("fit in memory, from a quarter", in_memory, n_rows, n_boot)
        cached = measure("fit the store, as just written", timed_fit, path, n_rows, n_boot)
        evict(path)
        cold = measure("fit the store, from the disk", timed_fit, path, n_rows, n_boot)
        evict(path)
        measure("only read its bytes from the disk", read_plainly, path)
    print(f"against memory: {cached / memory:.2f} as written, {cold / memory:.2f} from the disk")


def paper(n_rows: int) -> None:
    """The size of the paper's voxel layers. It needs 21 GB of disk."""
    print(f"{n_rows:,} x {np.prod(PAPER_VOLUME):,} float32 values, {CONCEPTS} concepts")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "store"
        measure("write the store", write, path, n_rows, PAPER_VOLUME)
        measure("fit", timed_fit, path, n_rows, 0)
        measure("1,000 replicates", timed_fit, path, n_rows, 1000)
        measure("the same on two Dask workers", on_two_workers, path, n_rows, 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("lesions").add_argument("folder", type=Path)
    commands.add_parser("paper").add_argument("--rows", type=int, default=5000)
    options = commands.add_parser("large")
    options.add_argument("--gigabytes", type=float, default=8)
    options.add_argument("--n-boot", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.command == "lesions":
        measure("read_nifti and fit, with imports", lesions, arguments.folder)
    elif arguments.command == "paper":
        paper(arguments.rows)
    else:
        large(arguments.gigabytes, arguments.n_boot)


if __name__ == "__main__":
    main()
