"""How long a whole audit takes: ``python -m validation.benchmarks.audit``."""

import time

import numpy as np
import pandas as pd
from scipy.special import expit

import icon_stats
from validation.benchmarks.timing import fastest

ROWS, COLUMNS = 5000, 512


def main() -> None:
    """Ten concepts (six numbers, two of two levels, and factors of 4 and 12), and three layers."""
    rng = np.random.default_rng(0)
    ill = rng.random(ROWS) < 0.2
    values = rng.normal(size=(ROWS, 10)) + 0.5 * ill[:, None]
    table = pd.DataFrame(values).add_prefix("concept ")
    for name, levels in zip(table.columns[6:], (2, 2, 4, 12), strict=True):
        table[name] = pd.qcut(table[name], levels)
        table[name] = "level " + table[name].cat.codes.astype(str)
    causes = np.c_[ill, values[:, ::3], rng.exponential(size=(ROWS, 5))]
    layers = {
        name: np.maximum(
            causes @ rng.normal(size=(10, COLUMNS)) + 2 * rng.normal(size=(ROWS, COLUMNS)), 0
        ).astype(np.float32)
        for name in ("early", "middle", "late")
    }
    data = table.assign(ill=ill, p=expit(2 * ill + values[:, 0] + rng.normal(size=ROWS) - 2))
    (plain,) = fastest(lambda: icon_stats.fit(layers, table.assign(ill=ill), "ill"))
    start, used = time.perf_counter(), time.process_time()
    icon_stats.audit(layers, data, "ill", prediction="p", seed=0)
    taken, used = time.perf_counter() - start, time.process_time() - used
    print(f"audit: {taken:.1f} s ({used:.1f} s of CPU), or {taken / plain:.0f} plain fits")


if __name__ == "__main__":
    main()
