"""How often the curvature warning fires: where a curve gives a false share, and in linear layers.

Run ``python -m validation.calibration.share_curves``.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats

# The effects of age's curve and of employment, which is common in mid-life.
KINDS = {"weak curve": (0.4, 0), "strong curve": (1, 0), "linear": (0, 0), "linear cause": (0, 1)}
KINDS["curve and cause"] = (1, 1.5)


def draw(kind: str, n: int, p: int, random: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    """Half of the curves are parabolas, and half level off at both ends."""
    age = random.uniform(-1.7, 1.7, n)
    shape = age**2 if random.random() < 0.5 else 1.3 * np.tanh(2 - 3 * np.abs(age))
    employed = (np.abs(age) < 1) ^ (random.random(n) < 0.1)
    table = pd.DataFrame(random.normal(size=(n, 3)), columns=["cause", "grip", "other"])
    table = table.assign(age=age, employed=employed, grip=table["grip"] - age)
    curve, own = KINDS[kind]
    causes = np.column_stack([age, table["cause"] / 2, curve * shape, own * employed])
    return causes @ random.normal(size=(4, p)) + random.normal(size=(n, p)), table


def study_cell(kind: str, n: int, p: int, datasets: int) -> dict[str, float]:
    """The part of the data sets with a warning, of all and of those with a false share."""
    warned, shares = np.zeros((2, datasets))
    for seed in range(datasets):
        result = icon_stats.fit(*draw(kind, n, p, np.random.default_rng([n, p, seed])), "age")
        warned[seed] = any("curved=" in note for note in result.notes)
        shares[seed] = result.importance.at["employed", "layer"]
    false = (shares > 0.02) & (KINDS[kind][1] == 0)
    among = warned[false].mean() if false.any() else np.nan
    return {"warned": warned.mean(), "false_shares": false.sum(), "warned_of_those": among}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="data sets in each cell")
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
