"""A bystander's share where a layer holds a curve or a product, and refits of linear layers.

Run ``python -m validation.calibration.share_curves``.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats

# The term that the layer holds, its effect, and the follower's own effect.
KINDS = {
    "parabola": ("parabola", 1, 0),
    "weak parabola": ("parabola", 0.4, 0),
    "plateau": ("plateau", 1, 0),
    "product": ("product", 1, 0),
    "parabola with gaps": ("parabola", 1, 0),
    "product with gaps": ("product", 1, 0),
    "linear": ("parabola", 0, 1),
    "linear, idle follower": ("product", 0, 0),
    "linear with gaps": ("product", 0, 1),
}


def draw(kind: str, n: int, p: int, random: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    """The follower is common in mid-life, or in older women. Gaps take a fifth of the ages."""
    (term, effect, own), age = KINDS[kind], random.uniform(-1.7, 1.7, n)
    female, follower = random.random(n) < 0.5, (np.abs(age) < 1) ^ (random.random(n) < 0.1)
    if term == "product":
        follower = female & (age + random.normal(0, 0.5, n) > 0)
    shapes = {
        "parabola": age**2,
        "plateau": 1.3 * np.tanh(2 - 3 * np.abs(age)),
        "product": age * female,
    }
    table = pd.DataFrame(random.normal(size=(n, 3)), columns=["cause", "grip", "other"])
    causes = np.column_stack(
        [age, female, table["cause"] / 2, effect * shapes[term], own * follower]
    )
    seen = np.where(random.random(n) < 0.2 * ("gaps" in kind), np.nan, age)
    table = table.assign(age=seen, female=female, follower=follower, grip=table["grip"] - age)
    return causes @ random.normal(size=(5, p)) + random.normal(size=(n, p)), table


def study_cell(kind: str, n: int, p: int, datasets: int) -> dict[str, float]:
    """The part of the data sets that were refitted, and in which the follower got under 0.005."""
    found = []
    for seed in range(datasets):
        layer, table = draw(kind, n, p, np.random.default_rng([n, p, seed]))
        result = icon_stats.fit(layer, table, missing="impute")
        plain_df = table.shape[1] + ("gaps" in kind)
        found.append(
            [result.df_model > plain_df, result.importance.at["follower", "layer"] < 0.005]
        )
    refitted, clear = np.transpose(found)
    among = clear[refitted].mean() if refitted.any() else np.nan
    return {"refitted": refitted.mean(), "under_0.005": clear.mean(), "among_refitted": among}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=100, help="data sets in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    cells = product(KINDS, (300, 2000), (1, 32))
    table = pd.DataFrame(
        {"kind": kind, "n": n, "p": p, **study_cell(kind, n, p, options.datasets)}
        for kind, n, p in cells
    )
    table.assign(datasets=options.datasets).to_csv(options.out, index=False, float_format="%.4g")
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
