"""Multiple imputation's time, in plain fits: ``python -m validation.benchmarks.imputation``."""

from functools import partial

import numpy as np
import pandas as pd

import icon_stats
from validation.benchmarks.reliance import used


def main() -> None:
    """A fifth of a number and of a factor are missing, in 2,000 rows of 512 columns."""
    rng, n = np.random.default_rng(0), 2000
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=["age", "weight", "height", "dose"])
    layer = table.to_numpy() @ rng.normal(size=(4, 512)) + 2 * rng.normal(size=(n, 512))
    table["site"] = rng.choice([*"ABCDE"], n)
    gappy = table.assign(**{k: table[k].mask(rng.random(n) < 0.2) for k in ("age", "site")})
    plain = used(partial(icon_stats.fit, layer, table), repeats=10)
    imputed = used(partial(icon_stats.fit, layer, gappy, missing="multiple", seed=0), repeats=3)
    print(f"plain {plain:.3f} s, imputed {imputed:.2f} s: {imputed / plain:.0f} plain fits")


if __name__ == "__main__":
    main()
