"""One concept's folds, reduced to a row of `validate` and a sentence that claims no more."""

from typing import Any

import numpy as np
from scipy import stats

from icon_stats.results.checks import WEAK_CORRELATION, OodResults, PartialR2Results


def judge_ood(result: OodResults, concept: str) -> dict[str, Any]:
    """The row for a concept whose OOD test was feasible."""
    table, sets = result.to_frame(), result.sets.to_dict("index")[concept]
    folds = table[table["concept"] == concept]
    significant = bool(result.significant[concept])
    passed, delta = int((folds["pvalue_adj"] < result.alpha).sum()), folds["delta"].mean()
    removed = f"when the concept's correlation with {result.outcome} is removed"
    if significant and not result.keep_distribution and sets["mix_shift"] > 0:
        verdict = (
            f"The {result.metric} {'rises' if delta > 0 else 'falls'} {removed} and its levels are "
            "made equally common. Either change may be the cause."
        )
    elif significant and delta > 0:
        verdict = (
            f"The {result.metric} rises {removed}. The model may use it, or something that goes "
            f"with it, as a proxy; or its unusual pairings with {result.outcome} are just harder."
        )
    elif significant:
        verdict = f"The {result.metric} falls {removed}, which is not how a proxy behaves."
    elif passed:
        which = "opposite directions" if passed == len(folds) else f"{passed} of {len(folds)} folds"
        verdict = f"Inconclusive: the {result.metric} changes in {which}."
    elif abs(sets["correlation_natural"]) < WEAK_CORRELATION:
        verdict = (
            f"Uninformative: its correlation with {result.outcome} is only "
            f"{sets['correlation_natural']:z.2f}, so there is little to remove. partial_r2_test "
            "can show whether the prediction varies with it."
        )
    else:
        z = stats.norm.isf(result.alpha / 2)
        # Few wrong classes give a standard error near zero. As in Wilson's interval, none in n
        # rows still allows a rate of z² / n.
        floor = 0.0 if result.metric == "MAE" else z / sets["n"]
        upper = (folds["delta"] + z * np.hypot(folds["se"], floor)).max()
        verdict = (
            f"No evidence of use as a proxy. The data allow a rise in {result.metric} of up to "
            f"{upper:.2g} ({100 * (1 - result.alpha):g}% limit)."
        )
    if significant:
        verdict += weak_caution(result, concept)
    return _row("ood", sets["n"], delta, folds["pvalue_adj"].max(), significant, verdict)


def weak_caution(result: OodResults, concept: str) -> str:
    """A sentence to follow a significant result where there was hardly a correlation to remove."""
    natural = result.sets["correlation_natural"][concept]
    if abs(natural) >= WEAK_CORRELATION:
        return ""
    return f" But the correlation was only {natural:z.2f}, so this may be chance."


def judge_partial_r2(result: PartialR2Results, concept: str) -> dict[str, Any]:
    """The row for a concept that had the partial-R² test."""
    table = result.to_frame()
    folds = table[table["concept"] == concept]
    significant, effect = bool(result.significant[concept]), folds["partial_r2"].mean(skipna=False)
    deciding = folds[["pvalue_adj", "pvalue_robust_adj"] if result.robust else ["pvalue_adj"]]
    passed = int((folds["pvalue_adj"] < result.alpha).sum())
    if not folds["defined"].all():
        verdict = f"Not tested: {folds.loc[~folds['defined'], 'reason'].iloc[0]}."
    elif significant:
        verdict = (
            f"At the same {result.outcome}, the prediction varies with it ({effect:.1%} of the "
            "remaining variance). The model may use it, or something that goes with it."
        )
    elif passed == len(folds):
        verdict = (
            "Inconclusive: the F-test is significant, but not the test that allows for a curved "
            "prediction and unequal variances."
        )
    elif passed:
        verdict = f"Inconclusive: the F-test is significant in {passed} of {len(folds)} folds."
    else:
        verdict = f"No evidence that the prediction varies with it at the same {result.outcome}."
    pvalue = deciding.to_numpy().max()
    return _row("partial_r2", folds["n"].iloc[0], effect, pvalue, significant, verdict)


def untested(reason: str) -> dict[str, Any]:
    """The row for a concept that neither test can take."""
    return _row("none", 0, np.nan, np.nan, False, f"Not tested: {reason}.")


def _row(*values: object) -> dict[str, Any]:
    columns = ("test", "n", "effect", "pvalue", "significant", "verdict")
    return dict(zip(columns, values, strict=True))
