"""What a concept's test shows: its kind, and all the words for it, which claim no more."""

from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from icon_stats._util.errors import quoted
from icon_stats._util.spelling import arg
from icon_stats.reliance.results import (
    WEAK_CORRELATION,
    OodResults,
    PartialR2Results,
    ValidationResults,
)
from icon_stats.scoring.metric_names import METRIC_NAMES

Check = OodResults | PartialR2Results | ValidationResults
COLUMNS = ("test", "n", "effect", "pvalue", "significant", "verdict", "kind")


class Verdict(StrEnum):
    """The values of the column ``kind``. The first four are significant results."""

    WORSE = "worse"
    BETTER = "better"
    LEVELS_CHANGED = "levels_changed"
    PREDICTION_VARIES = "prediction_varies"
    NO_EVIDENCE = "no_evidence"
    INCONCLUSIVE = "inconclusive"
    UNINFORMATIVE = "uninformative"
    INSENSITIVE = "insensitive"
    NOT_TESTED = "not_tested"


MEANINGS = {
    Verdict.WORSE: "The model may use it, or something that goes with it, as a stand-in for "
    "{outcome}; or those rows are just harder to predict.",
    Verdict.BETTER: "That is not how a stand-in for {outcome} behaves.",
    Verdict.LEVELS_CHANGED: "Its levels were also made equally common, and either change may be "
    "the cause.",
    Verdict.PREDICTION_VARIES: "The model may use it, or something that goes with it.",
    Verdict.NO_EVIDENCE: "That does not show that the model ignores a concept.",
    Verdict.INCONCLUSIVE: "Its results disagree: see the section on validation tests.",
    Verdict.UNINFORMATIVE: "It works by removing a concept's link with the outcome, and there is "
    "hardly one here.",
    Verdict.INSENSITIVE: "Its metric could hardly have changed for this prediction; another, such "
    "as the AUC, may.",
    Verdict.NOT_TESTED: "The section on validation tests says why.",
}
"""What a report adds after stating a result of each kind."""

SHORTFALLS = {
    Verdict.NO_EVIDENCE: "finds no evidence of use",
    Verdict.INCONCLUSIVE: "is inconclusive",
    Verdict.UNINFORMATIVE: "can say little",
    Verdict.INSENSITIVE: "can say nothing",
    Verdict.NOT_TESTED: "could not be run",
}
"""What a test does when it is not significant. One that was not run did not find nothing."""


def judged(test: Check) -> pd.DataFrame:
    """By concept, the `COLUMNS` that `validate` gives, for a test of any kind."""
    if isinstance(test, ValidationResults):
        return test.to_frame().set_index("concept")
    if isinstance(test, OodResults):
        rows = {
            name: untested(reason) if reason else judge_ood(test, str(name))
            for name, reason in test.sets["reason"].items()
        }
    else:
        rows = {name: judge_partial_r2(test, name) for name in test.significant.index}
    return pd.DataFrame.from_dict(rows, orient="index")


def judge_ood(result: OodResults, concept: str) -> dict[str, Any]:
    """The row for a concept whose OOD test was feasible."""
    table, sets = result.to_frame(), result.sets.to_dict("index")[concept]
    folds = table[table["concept"] == concept]
    significant = bool(result.significant[concept])
    passed, delta = int((folds["pvalue_adj"] < result.alpha).sum()), folds["delta"].mean()
    removed = f"when the concept's correlation with {result.outcome} is removed"
    worsens, improves = ("falls", "rises") if result.higher_is_better else ("rises", "falls")
    if significant and not result.keep_distribution and sets["mix_shift"] > 0:
        kind = Verdict.LEVELS_CHANGED
        verdict = (
            f"The {result.metric} {worsens if delta > 0 else improves} {removed} and its levels "
            "are made equally common. Either change may be the cause."
        )
    elif significant and delta > 0:
        kind = Verdict.WORSE
        verdict = (
            f"The {result.metric} {worsens} {removed}. The model may use it, or something that "
            f"goes with it, as a proxy; or its unusual pairings with {result.outcome} are just "
            "harder."
        )
    elif significant:
        kind = Verdict.BETTER
        verdict = f"The {result.metric} {improves} {removed}, which is not how a proxy behaves."
    elif passed:
        kind = Verdict.INCONCLUSIVE
        which = "opposite directions" if passed == len(folds) else f"{passed} of {len(folds)} folds"
        verdict = f"Inconclusive: the {result.metric} changes in {which}."
    elif harmed := harmed_classes(result, concept):
        kind = Verdict.INCONCLUSIVE
        verdict = (
            f"Inconclusive: the {result.metric} over all classes does not clearly change, but that "
            f"of {quoted(harmed)} {worsens}. Name one class with {arg('positive')} to test it "
            "alone."
        )
    elif not folds["can_move"].all():
        kind = Verdict.INSENSITIVE
        verdict = f"Uninformative: the {result.metric} could hardly have changed, since " + (
            f"nearly every row is given the same class. Use {arg('metric', 'auc')}, or another "
            f"{arg('threshold')}."
            if result.metric == METRIC_NAMES["error"]
            else "it is the same on any of these rows. Use another metric, or partial_r2_test."
        )
    elif abs(sets["correlation_natural"]) < WEAK_CORRELATION:
        kind = Verdict.UNINFORMATIVE
        verdict = (
            f"Uninformative: its correlation with {result.outcome} is only "
            f"{sets['correlation_natural']:z.2f}, so this test removes little. partial_r2_test "
            "can show whether the prediction varies with it."
        )
    else:
        kind = Verdict.NO_EVIDENCE
        z = stats.norm.isf(result.alpha / 2)
        # Few wrong classes give a standard error near zero. As in Wilson's interval, none in n
        # rows still allows a rate of z² / n.
        floor = z / sets["n"] if result.metric == METRIC_NAMES["error"] else 0.0
        upper = np.fmax(folds["upper"], folds["delta"] + z * np.hypot(folds["se"], floor)).max()
        verdict = (
            f"No evidence of use as a proxy. The data allow a {worsens[:-1]} in {result.metric} of "
            f"up to {upper:.2g} ({100 * (1 - result.alpha):g}% limit)."
        )
    if significant:
        verdict += weak_caution(result, concept)
    if lost := sets.get("n_left_out"):
        verdict += f" It leaves out {lost:,} rows without overlap: those with {sets['left_out']}."
    return _row("ood", sets["n"], delta, folds["pvalue_adj"].max(), significant, verdict, kind)


def harmed_classes(result: OodResults, concept: str) -> list[str]:
    """The classes that do worse in every fold, corrected for their number.

    What one class loses another may gain, so their average can hide a shortcut.
    """
    if (table := result.by_class) is None:
        return []
    table = table[table["concept"] == concept]
    pvalues = np.maximum(table["pvalue"] * table["class"].nunique(), table["pvalue_adj"])
    worse = ((table["delta"] > 0) & (pvalues < result.alpha)).groupby(table["class"]).all()
    return list(worse.index[worse])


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
    same = result.outcome + " and other concepts" * result.joint
    if not folds["defined"].all():
        kind = Verdict.NOT_TESTED
        verdict = f"Not tested: {folds.loc[~folds['defined'], 'reason'].iloc[0]}."
    elif significant:
        kind = Verdict.PREDICTION_VARIES
        verdict = (
            f"At the same {same}, the prediction varies with it ({effect:.1%} of the "
            "remaining variance). The model may use it, or something that goes with it."
        )
    elif passed == len(folds):
        kind = Verdict.INCONCLUSIVE
        verdict = (
            "Inconclusive: the F-test is significant, but not the test that allows for a curved "
            "prediction and unequal variances."
        )
    elif passed:
        kind = Verdict.INCONCLUSIVE
        verdict = f"Inconclusive: the F-test is significant in {passed} of {len(folds)} folds."
    else:
        kind = Verdict.NO_EVIDENCE
        verdict = f"No evidence that the prediction varies with it at the same {same}."
    pvalue = deciding.to_numpy().max()
    return _row("partial_r2", folds["n"].iloc[0], effect, pvalue, significant, verdict, kind)


def untested(reason: str) -> dict[str, Any]:
    """The row for a concept that neither test can take."""
    return _row("none", 0, np.nan, np.nan, False, f"Not tested: {reason}.", Verdict.NOT_TESTED)


def _row(*values: object) -> dict[str, Any]:
    row = dict(zip(COLUMNS, values, strict=True))
    return row | {"kind": str(row["kind"])}
