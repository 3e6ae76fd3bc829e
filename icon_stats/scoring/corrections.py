"""Corrections of p-values for the number of concepts."""

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests, multitest_alias

from icon_stats._util.errors import InputError, phrase
from icon_stats.core.chance import holm
from icon_stats.core.types import Floats


def check_correction(correction: object) -> str | None:
    """The name of one of statsmodels' corrections for multiple testing, or None."""
    if correction is None or correction == "none":
        return None
    if not isinstance(correction, str) or correction.lower() not in multitest_alias:
        none = phrase("None", r='"none"')
        raise InputError(
            f"correction must be {none} or a method of statsmodels' multipletests, such as "
            f"'bonferroni', 'holm' or 'fdr_bh'; got {correction!r}."
        )
    return correction.lower()


def corrected(table: pd.DataFrame, column: str, method: str | None, alpha: float = 0.05) -> Floats:
    """A column of p-values, corrected within each fold. Two-stage methods depend on `alpha`."""
    pvalues, folds = table[column].to_numpy(np.float64, copy=True), table["fold"].to_numpy()
    for fold in dict.fromkeys(folds) if method else ():
        rows = (folds == fold) & ~np.isnan(pvalues)
        if multitest_alias[method] == "h":
            pvalues[rows] = holm(pvalues[rows])
        elif rows.sum() > 1:
            with np.errstate(divide="ignore"):
                pvalues[rows] = multipletests(pvalues[rows], alpha, multitest_alias[method])[1]
    return pvalues
