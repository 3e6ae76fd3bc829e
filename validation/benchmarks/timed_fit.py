"""One timing of `fit`, in a process of its own, so that any installed version can be timed.

It takes the arguments of `cohort`, those of `fit` and the number of repeats, as a JSON list.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import icon_stats


def cohort(
    n: int, p: int, q: int = 50, causes: int = 5, levels: int = 0
) -> tuple[np.ndarray, pd.DataFrame]:
    """Numeric concepts, each correlated with the next, of which the first few drive the layer."""
    random = np.random.default_rng(0)
    concepts = random.normal(size=(n, q))
    concepts[:, 1:] += 0.5 * concepts[:, :-1]
    layer = random.standard_normal((n, p), dtype=np.float32)
    weights = 0.3 * random.standard_normal((causes, p), dtype=np.float32)
    for row, values in zip(layer, concepts[:, :causes].astype(np.float32), strict=True):
        row += values @ weights
    table = pd.DataFrame(concepts).add_prefix("c")
    if levels:
        table["site"] = pd.Categorical(random.integers(levels, size=n))
    return layer, table


def main() -> None:
    """Print the best processor time on one thread of the call, a plain fit and ``X.T @ H``."""
    shape, options, repeats = json.loads(sys.argv[1])
    layer, concepts = cohort(*shape)
    columns = concepts.select_dtypes("number").to_numpy(np.float32)
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    icon_stats.fit(layer[:200, :4], concepts.iloc[:200, :2], n_boot=2, n_perm=2)  # the imports

    def best(work, count: int) -> float:
        times = [time.process_time()]
        for _ in range(count):
            work()
            times.append(time.process_time())
        return float(np.diff(times).min())

    with threadpool_limits(1):
        times = {"call": best(lambda: icon_stats.fit(layer, concepts, seed=0, **options), repeats)}
        if options.keys() & {"n_boot", "n_perm"}:
            times["fit"] = best(lambda: icon_stats.fit(layer, concepts), 3)
        times["product"] = best(lambda: columns.T @ layer, repeats)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
