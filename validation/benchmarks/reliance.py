"""How the two tests of an audit grow: ``python -m validation.benchmarks.reliance``."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import icon_stats
from validation.benchmarks.timing import peak_megabytes


def tests(n_rows: int, n_concepts: int) -> list[Callable[[], object]]:
    """The joint and the reweighted test of curved numbers, which all go with the outcome."""
    rng = np.random.default_rng(0)
    ill = rng.random(n_rows) < 0.2
    table = pd.DataFrame(rng.normal(size=(n_rows, n_concepts)) + 0.5 * ill[:, None]).add_prefix("c")
    data = table.assign(ill=ill, p=expit(2 * ill + table["c0"] + rng.normal(size=n_rows) - 2))
    roles = {"outcome": "ill", "prediction": "p", "concepts": list(table), "curved": True}
    return [
        partial(icon_stats.partial_r2_test, data, **roles, joint=True, log_odds=True),
        partial(icon_stats.ood_test, data, **roles, reweight=True, metric="auc"),
    ]


def used(*calls: Callable[[], object], repeats: int = 1) -> float:
    """The least processor time that the calls take together."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        for call in calls:
            call()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    few, many = (used(tests(5000, count)[0], repeats=3) for count in (4, 40))
    print(f"joint test, 5,000 rows, 4 to 40 concepts: {few:.3f} to {many:.2f} s, {many / few:.1f}x")
    print(f"both tests, 5,000 rows, 10 concepts: {used(*tests(5000, 10), repeats=3):.2f} s")
    start = used(*tests(20_000, 10), repeats=2)
    for shape in (200_000, 10), (20_000, 100):
        calls = tests(*shape)
        taken, peak = used(*calls), max(map(peak_megabytes, calls))
        print(
            f"both tests, {shape[0]:,} rows, {shape[1]} concepts: {taken:.1f} s in {peak:.0f} MB, "
            f"{taken / start:.1f}x that of 20,000 rows and 10 concepts"
        )


if __name__ == "__main__":
    main()
