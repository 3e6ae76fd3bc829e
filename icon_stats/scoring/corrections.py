"""Corrections of p-values for the number of concepts."""

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests, multitest_alias

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import phrase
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
        if rows.sum() > 1:
            pvalues[rows] = _adjusted(pvalues[rows], multitest_alias[method], alpha)
    return pvalues


def _adjusted(pvalues: Floats, method: str, alpha: float) -> Floats:
    # statsmodels collects all garbage on each call for Holm's, which takes longer than a test.
    if method == "h":
        order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
        adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
        return np.minimum(adjusted, 1)
    with np.errstate(divide="ignore"):
        return np.asarray(multipletests(pvalues, alpha, method)[1])
