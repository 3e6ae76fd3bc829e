"""Time the baselines on a 500 x 512 layer with 100 concepts, and set the probe against a plain one.

Run with ``python -m validation.benchmarks.baselines``.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import icon_stats

T = TypeVar("T")

ROWS, COLUMNS, CONCEPTS, CAUSES = 500, 512, 100, 10
PLAIN_CONCEPTS = 12
METHODS = ("icon", "probe", "cav_classic", "cav_signal", "partial_r2", "shapley_r2")


def simulate() -> tuple[NDArray[np.float64], NDArray[np.float64], pd.DataFrame]:
    """A rectified layer, its gradient, and noisy copies of its causes, every other one binary."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(ROWS, CAUSES))
    drive = causes @ rng.normal(size=(CAUSES, COLUMNS)) + 3 * rng.normal(size=(ROWS, COLUMNS))
    concepts = {}
    for k in range(CONCEPTS):
        values = causes[:, k % CAUSES] + rng.uniform(0.2, 2) * rng.normal(size=ROWS)
        concepts[f"c{k}"] = values > np.quantile(values, rng.uniform(0.5, 0.9)) if k % 2 else values
    return np.maximum(drive, 0), (drive > 0) * rng.normal(size=COLUMNS), pd.DataFrame(concepts)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def plain_probe(layer: NDArray[np.float64], concept: "pd.Series[Any]") -> float:
    """A pipeline for one concept, tuned by an inner cross-validation."""
    if concept.dtype == bool:
        model = LogisticRegressionCV(Cs=np.logspace(-4, 2, 7), cv=3, scoring="neg_log_loss")
        scoring = make_scorer(cohen_kappa_score)
    else:
        model, scoring = RidgeCV(np.logspace(-2, 6, 17)), "r2"
    pipeline, folds = make_pipeline(StandardScaler(), model), KFold(3, shuffle=True, random_state=0)
    return max(
        float(cross_val_score(pipeline, layer, concept, cv=folds, scoring=scoring).mean()), 0
    )


def main() -> None:
    warnings.simplefilter("ignore")
    layer, gradient, table = simulate()
    run = partial(icon_stats.compare, layer, table, gradients=gradient, binarize=True, seed=0)
    run(methods="icon")  # imports are not timed
    results, seconds = {}, {}
    for method in METHODS:
        results[method], seconds[method] = timed(partial(run, methods=method))
        print(
            f"{method:12} {seconds[method]:6.2f} s {seconds[method] / seconds['icon']:6.1f} x ICON"
        )

    shapley = results["shapley_r2"]
    relative = shapley.shapley_se / shapley.importance["shapley_r2"]
    print(f"Shapley standard error: at most {relative.max(axis=None):.1%} of the value")

    few = table.iloc[:, :PLAIN_CONCEPTS]
    with threadpool_limits(1):  # its many small fits are slower on several threads
        plain, plain_seconds = timed(lambda: few.apply(partial(plain_probe, layer)))
    ratio = plain_seconds * CONCEPTS / PLAIN_CONCEPTS / seconds["probe"]
    print(f"A nested pipeline takes {ratio:.0f} x as long for each concept as the probe")
    scores = pd.DataFrame({"probe": results["probe"].importance["probe"]["layer"], "nested": plain})
    kinds = few.dtypes.astype(str).eq("bool").map({True: "mean kappa", False: "mean R²"})
    print(scores.groupby(kinds).mean().round(3))


if __name__ == "__main__":
    main()
