"""What a concept's tests show: the kinds of verdict, and the rules that decide among them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults

Check = OodResults | PartialR2Results | ValidationResults
COLUMNS = ("test", "n", "effect", "pvalue", "significant", "verdict", "kind")

WEAK_CORRELATION = 0.1
"""Below this natural correlation, an OOD test that finds nothing says next to nothing."""

LEVEL_SHIFT = 0.5
"""A level that is shifted by this many standard deviations matters, however rare it is."""

RANKING_GAP, CALIBRATION_GAP = 0.03, 0.3
"""What matters in a level's AUC or concordance, and in the log of its observed over predicted."""

SHARES = {"whole": 0.45, "level": 0.15, "slope": 0.15, "product": 0.15, "spread": 0.1, "gap": 0.15}
"""The part of alpha that each test gets. A prognostic audit tests gaps in place of slopes."""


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


class Status(StrEnum):
    """The values of an audit's column ``status``, the gravest first."""

    CONCERN = "concern"
    UNDECIDED = "undecided"
    ALLOWED = "allowed"
    CLEAR = "clear"


class AuditVerdict(StrEnum):
    """The values of an audit's column ``kind``, the gravest first."""

    PERFORMANCE_DEPENDS = "performance_depends"
    REACHES_PREDICTION = "reaches_prediction"
    UNEVEN = "uneven"
    INSEPARABLE = "inseparable"
    INCONCLUSIVE = "inconclusive"
    NOT_TESTED = "not_tested"
    NEGLIGIBLE = "negligible"
    FOLLOWS = "follows"
    REPRESENTED = "represented"
    NO_SIGN = "no_sign"
    NOT_REPRESENTED = "not_represented"

    @property
    def gravity(self) -> int:
        return list(AuditVerdict).index(self)

    @property
    def status(self) -> Status:
        """That of a concept that is not among those allowed."""
        if self.gravity <= AuditVerdict.UNEVEN.gravity:
            return Status.CONCERN
        return Status.UNDECIDED if self.gravity < AuditVerdict.NEGLIGIBLE.gravity else Status.CLEAR


@dataclass(frozen=True, kw_only=True)
class Signs:
    """What the effects model found for one concept in one fold, or class, of the prediction.

    Attributes
    ----------
    reason : str
        Why nothing was found, if so.
    size, lower, upper, settled : float
        As in `Variance`, as fractions of the variance at a fixed outcome.
    whole, level, shifted_level, slope, spread : float
        P-values: of all its columns; of its likeliest level, and of the likeliest that is shifted
        enough to matter; of its product with the outcome; and of its effect on the noise.
    product : float
        The p-value of its likeliest product, corrected for all the pairs of concepts.
    unbounded : tuple of int
        The levels that could be shifted enough to matter.
    level_growth : float
        How many times as many independent rows would bound its first level.
    partner : int or None
        If products hold most of its size, the other term of the largest.
    tied : int or None
        A term from which it can hardly be told apart.
    is_aliased : bool
        Whether other terms determine a part of it, which only `upper` then counts.
    is_collider : bool
        Whether holding the outcome fixed may have made its shift.
    """

    reason: str = ""
    size: float = float("nan")
    lower: float = float("nan")
    upper: float = float("nan")
    settled: float = float("nan")
    whole: float = 1
    level: float = 1
    shifted_level: float = 1
    slope: float = 1
    product: float = 1
    spread: float = 1
    spread_size: float = 0
    spread_upper: float = 0
    unbounded: tuple[int, ...] = ()
    level_growth: float = 0
    partner: int | None = None
    tied: int | None = None
    is_aliased: bool = False
    is_collider: bool = False
    robustness: float = float("nan")


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The audit's rule for the concepts of one label. docs/audit.md has it as a table.

    `n_responses` counts the folds and classes, a concern in any of which counts.
    """

    alpha: float
    margin: float
    n_concepts: int
    n_labels: int = 1
    n_responses: int = 1
    prognostic: bool = False
    is_score: bool = False

    def corrected(self, test: str, pvalue: float) -> float:
        """A test's p-value, such that all the tests of an audit together keep the level."""
        # The search for products has corrected for the concepts and the responses.
        count = 1 if test == "product" else self.n_concepts * self.n_responses
        return min(pvalue * count * self.n_labels / SHARES[test], 1)

    def pvalue(self, signs: Signs) -> float:
        """That the prediction does not vary with the concept."""
        tests = ("whole", "level", "slope", "product")
        return min(self.corrected(test, getattr(signs, test)) for test in tests)

    def varies(self, signs: Signs) -> bool:
        """Whether the prediction varies with it, really and by enough to matter."""
        is_large = self.pvalue(signs) < self.alpha and signs.size >= self.margin
        return is_large or self.corrected("level", signs.shifted_level) < self.alpha

    def is_noisier(self, signs: Signs) -> bool:
        return (
            self.corrected("spread", signs.spread) < self.alpha and signs.spread_size >= self.margin
        )

    def is_gap(self, pvalue: float, gap: float, *, of_ranking: bool) -> bool:
        """Whether a level's performance differs from the rest's. `pvalue` is for all its levels."""
        least = RANKING_GAP if of_ranking else CALIBRATION_GAP
        level = self.corrected("gap", pvalue) if self.prognostic else pvalue
        return level < self.alpha and abs(gap) >= least

    def kind(self, signs: Signs, *, harms: bool, has_gap: bool, is_binary: bool) -> AuditVerdict:
        """The verdict on one response. ``no_sign`` stands for all that show nothing."""
        if signs.reason:
            return AuditVerdict.NOT_TESTED
        if self.varies(signs) and not signs.is_collider:
            if self.is_score:
                return AuditVerdict.UNEVEN
            return AuditVerdict.PERFORMANCE_DEPENDS if harms else AuditVerdict.REACHES_PREDICTION
        # A shortcut's bystander has a gap too, so the effects model must agree where it can.
        own = min(self.corrected(test, getattr(signs, test)) for test in ("slope", "spread"))
        if self.is_noisier(signs) or (has_gap and (self.prognostic or own < self.alpha)):
            return AuditVerdict.UNEVEN
        is_open = self.varies(signs) or (is_binary and 0 in signs.unbounded)
        if is_open or not max(signs.upper, signs.spread_upper) < self.margin:
            is_tied = signs.tied is not None and not self.varies(signs)
            return AuditVerdict.INSEPARABLE if is_tied else AuditVerdict.INCONCLUSIVE
        return AuditVerdict.NEGLIGIBLE if self.pvalue(signs) < self.alpha else AuditVerdict.NO_SIGN


def without_effect(*, follows: bool, represented: bool | None) -> AuditVerdict:
    """The kind of ``no_sign``, given the other concepts and the layers, if any were tested."""
    if follows or represented is None:
        return AuditVerdict.FOLLOWS if follows else AuditVerdict.NO_SIGN
    return AuditVerdict.REPRESENTED if represented else AuditVerdict.NOT_REPRESENTED


def status_of(kind: AuditVerdict, *, is_allowed: bool) -> Status:
    """Whether a model uses what it may use need not be settled. Uneven performance still counts."""
    is_excused = is_allowed and kind is not AuditVerdict.UNEVEN and kind.status is not Status.CLEAR
    return Status.ALLOWED if is_excused else kind.status
