"""How `inspect_table` grows with the columns: ``python -m validation.benchmarks.inspection``."""

import numpy as np
import pandas as pd

import icon_stats
from validation.benchmarks.timing import fastest


def cohort(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Two measurements for each factor of four levels, with 5% of the cells missing."""
    rng = np.random.default_rng(0)
    columns = {
        f"x{at}": rng.normal(size=n_rows) if at % 3 else rng.choice(list("abcd"), n_rows)
        for at in range(n_columns)
    }
    return pd.DataFrame(columns).mask(rng.random((n_rows, n_columns)) < 0.05)


def main() -> None:
    for n_rows in (1000, 10_000):
        tables = [cohort(n_rows, n_columns) for n_columns in (30, 300)]
        few, many = fastest(
            *(lambda table=table: icon_stats.inspect_table(table) for table in tables)
        )
        print(
            f"{n_rows:,} rows: 30 columns {few:.2f} s, 300 columns {many:.2f} s, {many / few:.1f}x"
        )


if __name__ == "__main__":
    main()
