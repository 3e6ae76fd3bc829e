"""What a concept's tests show: the kinds of verdict, and the rules that decide among them."""

from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults

Check = OodResults | PartialR2Results | ValidationResults
COLUMNS = ("test", "n", "effect", "pvalue", "significant", "verdict", "kind")

WEAK_CORRELATION = 0.1
"""Below this natural correlation, an OOD test that finds nothing says next to nothing."""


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


_TELLING = (Verdict.PREDICTION_VARIES, Verdict.INCONCLUSIVE)
MUTE = (Verdict.UNINFORMATIVE, Verdict.INSENSITIVE, Verdict.NOT_TESTED)


def judged(test: Check) -> pd.DataFrame:
    """By concept, the `COLUMNS` that `validate` gives, for a test of any kind."""
    from icon_stats.reliance.summaries import sentence

    if isinstance(test, ValidationResults):
        return test.to_frame().set_index("concept")
    rows, significant = {}, test.significant
    for name, folds in test.to_frame().groupby("concept", sort=False):
        found = bool(significant[str(name)])
        if isinstance(test, OodResults):
            kind = _ood_kind(test, str(name), folds, found)
            which, effects = "ood" if folds["feasible"].all() else "none", folds["delta"]
        else:
            kind = _partial_kind(test, folds, found)
            which, effects = "partial_r2", folds["partial_r2"]
        deciding = ["pvalue_adj", *["pvalue_robust_adj"] * getattr(test, "robust", False)]
        numbers = folds["n"].iloc[0], effects.mean(skipna=False), folds[deciding].to_numpy().max()
        rows[name] = which, *numbers, found, sentence(test, folds, kind), str(kind)
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(COLUMNS))


def validated(ood: OodResults, partial: PartialR2Results | None) -> pd.DataFrame:
    """By concept, the row of the test that decides, with the `reason` for no OOD test."""
    from icon_stats.reliance.summaries import DISAGREEMENT

    rows = judged(ood).to_dict("index")
    for name, other in ({} if partial is None else judged(partial).to_dict("index")).items():
        own = rows[name]
        if own["significant"] and other["significant"]:
            own["pvalue"] = max(own["pvalue"], other["pvalue"])
        elif own["significant"]:
            # A companion of a shortcut moves the metric too, and so does uneven noise.
            words = DISAGREEMENT.format(metric=ood.metric, outcome=ood.outcome) + other["verdict"]
            rows[name] = other | {"kind": str(Verdict.INCONCLUSIVE), "verdict": words}
        elif other["kind"] in _TELLING or own["kind"] in MUTE:
            rows[name] = other
    return pd.DataFrame.from_dict(rows, orient="index").assign(reason=ood.sets["reason"])


def _ood_kind(test: OodResults, concept: str, folds: pd.DataFrame, significant: bool) -> Verdict:
    sets: Any = test.sets.loc[concept]
    if not sets["feasible"]:
        return Verdict.NOT_TESTED
    if significant and not test.keep_distribution and sets["mix_shift"] > 0:
        return Verdict.LEVELS_CHANGED
    if significant:
        return Verdict.WORSE if folds["delta"].mean() > 0 else Verdict.BETTER
    if (folds["pvalue_adj"] < test.alpha).any() or harmed_classes(test, concept):
        return Verdict.INCONCLUSIVE
    if not folds["can_move"].all():
        return Verdict.INSENSITIVE
    weak = abs(sets["correlation_natural"]) < WEAK_CORRELATION
    return Verdict.UNINFORMATIVE if weak else Verdict.NO_EVIDENCE


def _partial_kind(test: PartialR2Results, folds: pd.DataFrame, significant: bool) -> Verdict:
    if not folds["defined"].all():
        return Verdict.NOT_TESTED
    if significant:
        return Verdict.PREDICTION_VARIES
    return Verdict.INCONCLUSIVE if (folds["pvalue_adj"] < test.alpha).any() else Verdict.NO_EVIDENCE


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
