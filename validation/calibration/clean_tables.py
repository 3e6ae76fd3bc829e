"""How often `fit` refuses a table that has no fault, or reads one of its numbers as a factor.

Run ``python -m validation.calibration.clean_tables``.
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import icon_stats

ROWS = (100, 300, 1_000, 3_000, 30_000)
N_COLUMNS = 8


def _scale(random: np.random.Generator, n: int, steps: int) -> np.ndarray:
    """Answers from 0 that may crowd at either end, or at both."""
    return np.floor(steps * expit(random.normal(random.normal(), random.uniform(0.6, 2), n)))


def _heaped(random: np.random.Generator, n: int) -> np.ndarray:
    amounts = np.ceil(random.gamma(2, 6, n))
    rounded = np.where(random.random(n) < 0.6, 5 * np.ceil(amounts / 5), amounts)
    return rounded * (random.random(n) < random.uniform(0.2, 1))


KINDS = {
    "normal": lambda r, n: r.normal(25, 4, n).round(r.integers(0, 4)),
    "log-normal": lambda r, n: r.lognormal(r.uniform(0, 5), r.uniform(0.3, 2), n).round(2),
    "whole log-normal": lambda r, n: r.lognormal(r.uniform(1, 5), r.uniform(0.3, 1.5), n).round(),
    "below detection": lambda r, n: r.lognormal(0, 1.5, n).clip(r.uniform(0.2, 2)).round(1),
    "heavy tails": lambda r, n: r.standard_t(r.integers(3, 8), n),
    "mostly zero": lambda r, n: r.exponential(size=n) * (r.random(n) < r.uniform(0.05, 0.5)),
    "Poisson": lambda r, n: r.poisson(np.exp(r.uniform(-2, 3)), n),
    "overdispersed": lambda r, n: r.negative_binomial(r.uniform(0.3, 3), r.uniform(0.05, 0.6), n),
    "heaped count": _heaped,
    "change score": lambda r, n: np.round(r.normal(r.uniform(0, 3), 1, n) * r.uniform(1, 8)),
    "Likert": lambda r, n: _scale(r, n, r.choice([4, 5, 7])) + 1,
    "level Likert": lambda r, n: r.integers(1, r.choice([5, 7, 10]) + 1, n),
    "long scale": lambda r, n: _scale(r, n, r.choice([11, 28, 31, 64, 101])),
    "rounded age": lambda r, n: (
        r.normal(r.uniform(30, 80), r.uniform(5, 18), n).clip(18, 99).round()
    ),
    "age in fives": lambda r, n: 5 * (r.normal(55, 17, n).clip(0, 85) // 5),
}


def clean_table(random: np.random.Generator, n: int) -> tuple[pd.DataFrame, dict[str, str]]:
    """Correlated numbers under names that give no hint, with an outcome, a sex and a site."""
    kinds = {f"v{at}": str(kind) for at, kind in enumerate(random.choice(list(KINDS), N_COLUMNS))}
    frailty, columns = random.normal(size=n), {}
    for name, kind in kinds.items():
        ranks = np.argsort(np.argsort(random.uniform(0, 1.5) * frailty + random.normal(size=n)))
        columns[name] = np.sort(KINDS[kind](random, n))[ranks]
    columns["sex"], columns["site"] = random.choice(["F", "M"], n), random.choice(list("abcd"), n)
    return pd.DataFrame(columns).assign(ill=random.random(n) < expit(frailty - 1)), kinds


def study(n: int, tables: int) -> dict[str, object]:
    """The tables that are refused, get a warning, have a number made a factor, or are clustered."""
    counts, blamed = Counter[str](), Counter[str]()
    for seed in range(tables):
        random = np.random.default_rng([n, seed])
        table, kinds = clean_table(random, n)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = icon_stats.fit(random.normal(size=n), table, "ill", curved=False)
            except icon_stats.IconError as error:
                counts["refused"] += 1
                blamed.update(kinds[name] for name in kinds if repr(name) in str(error))
                continue
        types = result.concepts["type"]
        factors = [kinds[name] for name in kinds if types[name] == "factor"]
        blamed.update(factors)
        counts.update(factor=bool(factors), clustered=result.n_units < n, warned=bool(caught))
    found = {name: int(counts[name]) for name in ("refused", "factor", "clustered", "warned")}
    return {"rows": n, "tables": tables, **found, "columns": "; ".join(sorted(blamed.elements()))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400, help="of each size; a fifth at 30,000")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    found = pd.DataFrame(study(n, options.tables // (5 if n > 10_000 else 1)) for n in ROWS)
    print(found.to_string(index=False))
    found.to_csv(options.out, index=False)


if __name__ == "__main__":
    main()
