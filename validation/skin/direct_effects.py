"""The share and the direct share against the vignette's true effect, at every network and rate."""

from itertools import product

import pandas as pd

from validation.methods import TRUTH
from validation.skin.audit import Study


def run(study: Study, *, quick: bool) -> None:
    """Write the values at the last two layers, and each measure's errors."""
    rates = [40, 90] if quick else range(10, 100, 10)
    rows = {}
    for k, rate in product([0, *rates], rates):
        scores, result = study.audit(k, rate, baselines=False)
        for layer in ("L-1", "logits"):
            rows[k, rate, layer] = {
                TRUTH: scores[layer][TRUTH, "vignette"],
                "share": result.importance[layer]["vignette"],
                "direct": result.direct[layer]["vignette"],
                "noted": float(any("understates" in n and "'vignette'" in n for n in result.notes)),
            }
    table = pd.DataFrame(rows).T.rename_axis(["k", "test rate", "layer"])
    study.space.write_table("direct", "The vignette's share and direct share", table)
    errors = table[["share", "direct"]].sub(table[TRUTH], axis=0).abs()
    summary = errors.groupby("layer").agg(["median", "max"])
    study.space.write_table("direct-errors", "Distance from the true effect", summary)
