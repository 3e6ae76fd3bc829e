"""What calling from R costs, and the permutation test beside vegan's.

Run r-wrapper/tools/check.sh once, which installs the R package under .renv/, then:

    source r-wrapper/tools/env.sh && python -m validation.benchmarks.r
"""

import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats
from validation.benchmarks.timing import fastest

ROWS, COLUMNS, CONCEPTS, REPEATS = 5_000, 8_192, 31, 5


def python_seconds() -> float:
    """The fit that r.R times, in the faster of the two memory orders."""
    rng = np.random.default_rng(0)
    concepts = pd.DataFrame(rng.normal(size=(ROWS, CONCEPTS))).add_prefix("x")
    layer = rng.normal(size=(ROWS, COLUMNS))
    fits = [
        partial(icon_stats.fit, np.asarray(layer, order=order), concepts) for order in ("C", "F")
    ]
    return min(fastest(*fits, repeats=REPEATS))


def r_seconds() -> dict[str, float]:
    script = Path(__file__).with_suffix(".R")
    command = ["Rscript", str(script), *map(str, (ROWS, COLUMNS, CONCEPTS, REPEATS))]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def main() -> None:
    python, r = python_seconds(), r_seconds()
    print(f"Fit of {ROWS:,} x {COLUMNS:,} doubles on {CONCEPTS} concepts")
    print(f"  Python                 {python:7.3f} s")
    for label, name in (("R", "bare"), ("R, with dimnames", "named")):
        print(f"  {label:22} {r[name]:7.3f} s  {r[name] / python:.2f}x (target: 1.3x at most)")
    print(f"99 permutations of 500 x 512 on {CONCEPTS} concepts, from R")
    print(f"  vegan::anova.cca       {r['vegan']:7.3f} s")
    ratio = r["vegan"] / r["icon"]
    print(
        f"  icon_fit               {r['icon']:7.3f} s  {ratio:.0f}x faster (target: 20x at least)"
    )


if __name__ == "__main__":
    main()
