"""The speed and memory of `fit` and its resampling, on float32 layers.

python -m validation.benchmarks.fit [fit] [scaling] [plain] [resampling] [concepts] [--released DIR]

DIR holds another version to compare with, as ``pip install --no-deps --target DIR`` leaves it. The
last three parts count processor time on one thread.
"""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cross_decomposition import PLSSVD

import icon_stats
from validation.benchmarks import timed_fit
from validation.benchmarks.timed_fit import cohort
from validation.benchmarks.timing import fastest, peak_megabytes, seconds

_HERE = Path(icon_stats.__file__).parents[1]


def timed(version: Path, shape: tuple[int, ...], repeats: int, **options: int) -> dict[str, float]:
    """What `timed_fit` measures of the package that lies in the folder `version`."""
    command = [sys.executable, "-P", timed_fit.__file__, json.dumps([shape, options, repeats])]
    environment = os.environ | {"PYTHONPATH": str(version), "TQDM_DISABLE": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


def compare(
    released: Path | None, shape: tuple[int, ...], repeats: int = 1, turns: int = 1, **options: int
) -> None:
    """Print a call's time against a plain fit or a product, and against the other version's.

    The versions take turns, so that a machine's slow spells fall on both. The best times count.
    """
    shared = {name: value for name, value in options.items() if name != "select"}
    runs, others = [], []
    for _ in range(turns):
        runs.append(timed(_HERE, shape, repeats, **options))
        if released:
            others.append(timed(released, shape, repeats, **shared)["call"])
    ours = {name: min(run[name] for run in runs) for name in runs[0]}
    unit = "fit" if "fit" in ours else "product"
    line = f"{shape} {options}: {ours['call']:.3f} s, {ours['call'] / ours[unit]:.1f} {unit}s"
    if others:
        theirs = min(others)
        line += f", {theirs / ours['call']:.2f} times as fast as the other's {theirs:.3f} s"
    print(line, flush=True)


def fit() -> None:
    for n, p in [(5000, 16_384), (1000, 200_000)]:
        layer, concepts = cohort(n, p)
        columns = concepts.to_numpy(np.float32)
        run = partial(icon_stats.fit, layer, concepts)
        ours, product = fastest(run, partial(np.matmul, columns.T, layer))
        theirs = seconds(partial(PLSSVD(n_components=50).fit_transform, columns, layer))
        exact = icon_stats.fit(layer.astype(np.float64), concepts).importance
        print(
            f"{n:,} x {p:,}: {ours:.2f} s, {theirs / ours:.1f} times faster than PLSSVD, "
            f"{ours / product:.1f} times X.T @ H, {peak_megabytes(run):.0f} MB, "
            f"float32 within {(run().importance - exact).abs().max(axis=None):.0e}"
        )


def scaling() -> None:
    shapes = [(2000, 16_384), (20_000, 16_384), (1000, 20_000), (1000, 200_000)]
    times = fastest(*(partial(icon_stats.fit, *cohort(*shape)) for shape in shapes), repeats=3)
    print(f"Ten times the rows ({shapes[1]}): {times[1] / times[0]:.1f} times the time")
    print(f"Ten times the columns ({shapes[3]}): {times[3] / times[2]:.1f} times the time")


def plain(released: Path | None) -> None:
    for shape in [(5000, 16_384, 8), (50_000, 1024, 50), (2000, 512, 8), (500, 512, 50)]:
        compare(released, shape, repeats=5, turns=3)


def resampling(released: Path | None) -> None:
    for options in ({"n_boot": 1000}, {"n_perm": 999}):
        compare(None, (50_000, 1024, 50), **options)
    run = partial(icon_stats.fit, *cohort(50_000, 1024), n_boot=1000, n_perm=999)
    print(f"Both hold at most {peak_megabytes(run):.0f} MB beyond the layer")
    for shape in [(2000, 20_000, 50), (500, 512, 50)]:
        compare(released, shape, turns=4, n_boot=1000)
    for levels in (20, 200):
        compare(released, (2000, 512, 5, 5, levels), n_boot=50)


def concepts(released: Path | None) -> None:
    compare(released, (5000, 1024, 100, 10))
    compare(None, (5000, 1024, 600, 10))
    compare(released, (5000, 1024, 600, 10), select=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--released", type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    if options.released and not (options.released / "icon_stats").is_dir():
        parser.error(f"There is no icon_stats in {options.released}.")
    parts = {"fit": fit, "scaling": scaling} | {
        part.__name__: partial(part, options.released) for part in (plain, resampling, concepts)
    }
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
