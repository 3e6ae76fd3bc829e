"""Coverage and level with few units, unequal clusters, or few rows for each concept.

Run ``python -m validation.calibration.few_units``.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats

# The clusters' sizes, and the number of further idle concepts.
DESIGNS = {
    "6 clusters of 10": ([10] * 6, 0),
    "15 clusters of 10": ([10] * 15, 0),
    "one of 200 and 50 of 2": ([200] + [2] * 50, 0),
    "40 clusters of 1 to 40": (np.ceil(np.geomspace(0.5, 40, 40)).astype(int), 0),
    "20 rows": ([1] * 20, 0),
    "45 rows and 20 concepts": ([1] * 45, 16),
}
TRUTH = pd.Series({"between": 0.49, "within": 0.25, "idle_between": 0, "idle_within": 0}) / 1.74


def study_cell(design: str, p: int, datasets: int) -> dict[str, float]:
    """How often each 95% interval holds the truth, and an idle concept's p is at most 0.05."""
    (sizes, idle), found = DESIGNS[design], []
    unit, truth = np.repeat(np.arange(len(sizes)), sizes), [*TRUTH, 1 - TRUTH.sum()]
    for seed in range(datasets):
        random = np.random.default_rng([p, len(unit), seed])
        values = random.normal(size=(len(unit), 4 + idle))
        values[:, [0, 2]] = random.normal(size=(len(sizes), 2))[unit]
        noise = 0.6**0.5 * random.normal(size=(len(sizes), p))[unit]
        noise += 0.4**0.5 * random.normal(size=noise.shape)
        table = pd.DataFrame(values, columns=[*TRUTH.index, *map(str, range(idle))])
        layer = values[:, :2] @ [[0.7], [0.5]] + noise
        options = {"n_boot": 99, "n_perm": 39, "seed": seed, "cluster": "unit"}
        try:
            result = icon_stats.fit(layer, table.assign(unit=unit), **options)
        except icon_stats.IconError:
            continue
        lower, upper = result.conf_int().iloc[[0, 1, 2, 3, -1]].T.to_numpy()
        found.append(
            [*(lower <= truth) & (truth <= upper), *(result.pvalues["layer"][2:4] <= 0.05)]
        )
    names = [*TRUTH.index, "unexplained", "rejected_between", "rejected_within"]
    return {"given": len(found), **pd.DataFrame(found, columns=names).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=300, help="data sets in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    table = pd.DataFrame(
        {"design": design, "p": p, "datasets": options.datasets}
        | study_cell(design, p, options.datasets)
        for design, p in product(DESIGNS, (1, 32))
    )
    table.to_csv(options.out, index=False, float_format="%.4g")
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
