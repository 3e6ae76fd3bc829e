"""How drawing balanced sets grows with the levels: ``python -m validation.benchmarks.levels``."""

import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

import icon_stats
from validation.benchmarks.timing import fastest


def cohort(n_levels: int, correlation: float, n_rows: int = 10_000) -> pd.DataFrame:
    """Sites whose mean ages differ, so that site and age have this correlation."""
    rng = np.random.default_rng(0)
    site = rng.integers(n_levels, size=n_rows)
    means = np.linspace(-1, 1, n_levels) / np.linspace(-1, 1, n_levels).std()
    latent = correlation * means[site] + np.sqrt(1 - correlation**2) * rng.normal(size=n_rows)
    predicted = 55 + 6 * latent + rng.normal(0, 3, n_rows)
    sites = pd.Categorical(site)
    return pd.DataFrame({"age": 55 + 7.5 * latent, "site": sites, "predicted": predicted})


def test(data: pd.DataFrame) -> int:
    roles = {"outcome": "age", "prediction": "predicted", "concepts": "site"}
    return int(icon_stats.ood_test(data, **roles, seed=0).sets["n"].item())


def balance(data: pd.DataFrame) -> int:
    with suppress(icon_stats.IconError):
        return len(icon_stats.balance(data, outcome="age", concept="site"))
    return 0


def main() -> None:
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    for correlation in (0, 0.2, 0.45):
        tables = [cohort(n_levels, correlation) for n_levels in (10, 100)]
        for work in (test, balance):
            few, many = fastest(*(partial(work, table) for table in tables), repeats=3)
            sizes = " and ".join(f"{work(table):,}" for table in tables)
            print(
                f"{work.__name__}, r = {correlation}: 10 levels {few:.2f} s, 100 levels "
                f"{many:.2f} s, {many / few:.1f}x; sets of {sizes} rows"
            )


if __name__ == "__main__":
    main()
