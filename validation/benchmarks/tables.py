"""Reading tables and preparing concepts: ``python -m validation.benchmarks.tables``."""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import icon_stats
from validation.benchmarks.timing import fastest

ROWS = 100_000
TARGET = 3.0


def cohort(rng: np.random.Generator) -> pd.DataFrame:
    """An id, 35 measurements (5 with gaps), 8 counts, 5 factors and a date."""
    columns: dict[str, object] = {"id": [f"sub-{row:07d}" for row in range(ROWS)]}
    for place in range(35):
        values = rng.normal(50, 10, ROWS).round(4)
        columns[f"measure{place}"] = np.where(rng.random(ROWS) < 0.05 * (place < 5), np.nan, values)
    for place in range(8):
        columns[f"count{place}"] = rng.poisson(20, ROWS)
    for place in range(5):
        columns[f"factor{place}"] = rng.choice([f"site {letter}" for letter in "ABCDEFGH"], ROWS)
    columns["scan"] = np.datetime64("2015-01-01") + rng.integers(0, 3000, ROWS)
    return pd.DataFrame(columns)


def against_arrow(label: str, path: Path, id: str | None, *, european: bool = False) -> bool:
    parse = pyarrow.csv.ParseOptions(delimiter=";" if european else ",")
    convert = pyarrow.csv.ConvertOptions(decimal_point="," if european else ".")
    ours, arrow = fastest(
        lambda: icon_stats.read_table(path, id=id),
        lambda: pyarrow.csv.read_csv(path, None, parse, convert).to_pandas(),
    )
    print(f"{label:<28}{ours:>10.3f} s{arrow:>10.3f} s{ours / arrow:>8.2f}x")
    return ours <= TARGET * arrow


def biobank(path: Path, n_rows: int) -> None:
    """Four of 20,000 columns, most of whose cells are empty as in a biobank's export."""
    rest = ",".join("12.5" if field % 10 == 0 else "" for field in range(1, 20_000))
    with path.open("w") as file:
        file.write(",".join(["eid", *(f"{field}-2.0" for field in range(1, 20_000))]) + "\n")
        file.writelines(f"{1_000_000 + row},{rest}\n" for row in range(n_rows))
    start = time.perf_counter()
    table = icon_stats.read_table(path, id="eid", columns=["10-2.0", "31-2.0", "19990-2.0"])
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"4 of 20,000 columns, {len(table):,} rows ({path.stat().st_size / 1e9:.1f} GB): "
        f"{seconds:.1f} s, peak memory of the process {peak:,.0f} MB"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--biobank", type=int, metavar="ROWS", help="time a wide export instead")
    n_rows = parser.parse_args().biobank
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        if n_rows:
            biobank(path, n_rows)
            return 0
        print(f"{'100,000 x 50':<28}{'read_table':>12}{'pyarrow':>12}{'ratio':>9}")
        numbers = rng.normal(size=(50, ROWS))
        pyarrow.csv.write_csv(pa.table({f"x{at}": row for at, row in enumerate(numbers)}), path)
        met = against_arrow("numbers", path, None)
        cohort(rng).to_csv(path, index=False, na_rep="NA")
        met &= against_arrow("cohort", path, "id")
        path.write_text(path.read_text().replace(",", ";").replace(".", ","))
        met &= against_arrow("cohort with decimal commas", path, "id", european=True)
    print(f"Target of {TARGET:.0f}x {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
