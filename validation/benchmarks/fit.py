"""The speed and memory of `fit` and its bootstrap, with 50 concept columns and float32 layers.

python -m validation.benchmarks.fit [fit] [scaling] [bootstrap] [bootstrap_size] [concepts]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSSVD

import icon_stats
from validation.benchmarks.timing import fastest, peak_megabytes, seconds


def cohort(n: int, p: int, q: int = 50) -> tuple[np.ndarray, pd.DataFrame]:
    """Numeric concepts, each correlated with the next, of which five drive the layer."""
    random = np.random.default_rng(0)
    concepts = random.normal(size=(n, q))
    concepts[:, 1:] += 0.5 * concepts[:, :-1]
    layer = random.standard_normal((n, p), dtype=np.float32)
    weights = 0.3 * random.standard_normal((5, p), dtype=np.float32)
    for row, causes in zip(layer, concepts[:, :5].astype(np.float32), strict=True):
        row += causes @ weights
    return layer, pd.DataFrame(concepts).add_prefix("c")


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


def bootstrap() -> None:
    run = partial(icon_stats.fit, *cohort(2000, 20_000), seed=0)
    plain, whole = fastest(run, partial(run, n_boot=1000))
    print(f"2,000 x 20,000: 1,000 replicates in {whole:.1f} s, or {whole / plain:.0f} plain fits")


def bootstrap_size() -> None:
    for p in (2000, 20_000, 100_000):
        run = partial(icon_stats.fit, *cohort(1000, p), seed=0)
        each = (seconds(partial(run, n_boot=330)) - seconds(partial(run, n_boot=30))) / 300
        print(f"1,000 x {p:,}: each further replicate takes {1000 * each:.0f} ms")
    run = partial(icon_stats.fit, *cohort(50_000, 1024), seed=0)
    for count in (4, 16):
        peak = peak_megabytes(partial(run, n_boot=count))
        print(f"50,000 x 1,024, {count} replicates: {peak:.0f} MB")


def concepts() -> None:
    for q, p in [(100, 512), (300, 512), (1000, 8)]:
        took = seconds(partial(icon_stats.fit, *cohort(5000, p, q)))
        print(f"{q:,} concepts on 5,000 x {p}: {took:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, scaling, bootstrap, bootstrap_size, concepts)}
    for name in sys.argv[1:] or parts:
        parts[name]()
