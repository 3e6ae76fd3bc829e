"""A concept's verdict in words. They state association, which is all that a table can show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import arg, quoted
from icon_stats.display.text import percent, size
from icon_stats.reliance.terms import MISSING, Contrast, NamedTerms
from icon_stats.reliance.verdicts import LEVEL_SHIFT, AuditVerdict, Rule, Signs, Status
from icon_stats.scoring.metrics import METRIC_NAMES, RANKINGS
from icon_stats.scoring.predictions import Scale

_VARIES = "the prediction varies with it"
WORDS = {
    AuditVerdict.PERFORMANCE_DEPENDS: f"{_VARIES}, and performance gains by that",
    AuditVerdict.REACHES_PREDICTION: _VARIES,
    AuditVerdict.UNEVEN: "performance differs with it",
    AuditVerdict.INSEPARABLE: "cannot be told apart from {other}",
    AuditVerdict.INCONCLUSIVE: "inconclusive",
    AuditVerdict.NOT_TESTED: "not tested",
    AuditVerdict.NEGLIGIBLE: "an effect too small to matter",
    AuditVerdict.FOLLOWS: "follows {other}, with little or no effect of its own",
    AuditVerdict.REPRESENTED: "represented, but little or no effect",
    AuditVerdict.NO_SIGN: "little or no effect",
    AuditVerdict.NOT_REPRESENTED: "not represented",
}
_RATIOS = {
    Scale.LOG_ODDS: "the predicted odds{} are",
    Scale.LOG_HAZARD: "the predicted hazard{} is",
}
_FORMS = ("#.2g", "#.3g", ".1f", ",.0f", "#.2g")  # of a ratio, from the smallest


@dataclass(frozen=True)
class Effect:
    """A contrast's estimate, and half the width of its interval."""

    contrast: Contrast
    estimate: float
    half: float

    @property
    def assured(self) -> float:
        return float(np.nan_to_num(abs(self.estimate) - self.half, nan=-np.inf))


@dataclass(frozen=True, kw_only=True)
class Case:
    """All that is known of one concept, in the fold or class that decided its verdict.

    `harm` holds the estimate, its limits and the flips, and `gap` a row of `subgroups`' table.
    """

    name: str
    signs: Signs
    kind: AuditVerdict
    gap: Any
    status: Status = Status.UNDECIDED
    other: str = ""
    harm: tuple[float, float, float, float] = (np.nan,) * 4
    effects: Sequence[Effect] = ()
    curves: Sequence[Effect] = ()
    crossed: Sequence[tuple[str, Effect]] = ()
    spreads: "pd.Series[float]" = field(default_factory=pd.Series)
    of_class: str = ""
    rows_needed: float = np.nan


@dataclass(frozen=True)
class Speaker:
    """Puts the cases of one label in words. Without `has_calls`, flips would mislead."""

    terms: NamedTerms
    rule: Rule
    scale: Scale
    outcome: str
    metric: str
    has_calls: bool

    def verdict(self, case: Case) -> str:
        return WORDS[case.kind].format(other=case.other)

    def finding(self, case: Case) -> str:
        """What decided the verdict."""
        varies = self.rule.varies(case.signs) and not case.signs.is_collider
        if case.kind.status is Status.CONCERN:
            return " ".join(self._shift(case) if varies else self._unevenness(case))
        return self._open(case) if case.kind.status is Status.UNDECIDED else self._clear(case)

    def detail(self, case: Case) -> str:
        """Every finding."""
        signs, found = case.signs, [self.finding(case)]
        if signs.reason:
            return found[0]
        if case.kind.status is Status.CONCERN:
            found.append(
                f"Its size is {percent(signs.size)} ({percent(signs.lower)} to "
                f"{percent(signs.upper)}), and the margin {percent(self.rule.margin)}."
            )
        elif self.rule.pvalue(signs) < self.rule.alpha:
            found += self._shift(case)
        found += [text for text in self._unevenness(case) if text not in found[0]]
        if small := [self.terms.level_names[case.name][at] for at in signs.unbounded]:
            found += [
                f"Too few rows have {quoted(small)} to rule out a shift of {LEVEL_SHIFT:g} "
                "standard deviations there."
            ] * (case.kind.status is not Status.CONCERN)
        return " ".join(found)

    def _shift(self, case: Case) -> Iterator[str]:
        if (partner := case.signs.partner) is not None:
            other = list(self.terms.terms)[partner]
            yield f"The effect of {case.name} differs with {other}."
            if case.crossed:
                (here, effect), (there, far) = case.crossed
                second = " ".join(self._amount(far, 1))
                yield (
                    f"Where {other} is {here}, {self._stated(case, effect, 1)}; where it is "
                    f"{there}, {second}."
                )
        elif case.effects:
            effect = max(case.effects, key=lambda each: each.assured)
            # A curve that bends back, or rises late, shows little between the quartiles.
            far = max(case.curves, key=lambda each: each.assured, default=effect)
            effect = (
                far if far.assured > 2.5 * abs(effect.estimate) * (effect.assured > 0) else effect
            )
            fixed = "labels" if self.terms.n_fixed > 1 else self.outcome
            same = f"At the same {fixed}" if self.terms.n_fixed else "Other things equal"
            yield f"{same}, {self._stated(case, effect, 1 if effect.estimate >= 0 else -1)}."
        yield from self._consequence(case)

    def _stated(self, case: Case, effect: Effect, sign: int) -> str:
        """The level against its reference, or with a `sign` of -1 the other way round."""
        contrast, of_class = effect.contrast, f" of {case.of_class!r}" * bool(case.of_class)
        places = [repr(contrast.level), repr(contrast.reference)][::sign]
        if contrast.is_number or contrast.level == MISSING:
            places = [place.strip("'()") for place in places]
        subject = _RATIOS.get(self.scale, "the prediction{} is").format(of_class)
        (amount, limits), by = self._amount(effect, sign), "at" if contrast.is_number else "with"
        return (
            f"{self.outcome + ' is' if self.rule.is_score else subject} {amount} {by} "
            f"{contrast.column} {places[0]} {'as' if self.scale in _RATIOS else 'than'} {by} "
            f"{'it ' * (contrast.level == MISSING)}{places[1]} {limits}"
        )

    def _amount(self, effect: Effect, sign: int) -> tuple[str, str]:
        """An effect in the user's units, and its limits."""
        value = sign * effect.estimate
        if self.scale in _RATIOS:
            ratios = np.exp(np.clip(value + np.array([0, -1, 1]) * effect.half, -700, 700))
            form = _FORMS[np.searchsorted([1, 2, 10, 1e6], ratios[0], "right")]
            texts, words = [f"{ratio:{form}}" for ratio in ratios], "times as high"
        else:
            typical = 10 * max(abs(value), effect.half)
            texts = [size(abs(value) + k * effect.half, typical) for k in (0, -1, 1)]
            words = "higher" if value >= 0 else "lower"
        return f"{texts[0]} {words}", f"({texts[1]} to {texts[2]})"

    def _consequence(self, case: Case) -> Iterator[str]:
        (harm, lower, upper, flips), name = case.harm, METRIC_NAMES.get(self.metric, "")
        verbs = ("lifts", "lowers") if self.metric in RANKINGS else ("lowers", "raises")
        typical, clauses = 0.5 if self.metric != "mae" else max(abs(lower), abs(upper)) * 10, []
        if lower > 0 or upper < 0:
            low, high = sorted(map(abs, (lower, upper)))
            clauses.append(
                f"{verbs[upper < 0]} the {name} by {size(abs(harm), typical)} "
                f"({size(low, typical)} to {size(high, typical)})"
            )
        if flips >= 0.001 and self.has_calls:
            clauses.append(f"decides {percent(flips)} of the calls")
        if clauses:
            yield f"That {', and '.join(clauses)}."

    def _unevenness(self, case: Case) -> Iterator[str]:
        if self.rule.is_noisier(case.signs):
            spreads, what = case.spreads, self.outcome if self.rule.is_score else "The prediction"
            if len(spreads) > 1 and spreads.iloc[0] > 0:
                yield (
                    f"{what} scatters {spreads.iloc[-1] / spreads.iloc[0]:.1f} times as widely "
                    f"{spreads.index[-1]} as {spreads.index[0]}."
                )
            else:
                yield f"{what} scatters more widely at some values of {case.name}."
        if (gap := case.gap) is not None:
            yield (
                f"The {METRIC_NAMES[gap.metric]} is {size(gap.estimate, 0.5)} with {case.name} "
                f"{gap.level!r}, against {size(gap.rest, 0.5)} in the other rows."
            )

    def _open(self, case: Case) -> str:
        signs = case.signs
        if signs.reason:
            return f"It was not tested: {signs.reason}."
        if self.rule.varies(signs):
            return (
                f"The prediction varies with it only when {self.outcome} is held fixed, and it "
                f"goes with {self.outcome}. A risk factor that the model cannot see looks like "
                "that too, since the outcome is a collider. If the outcome comes after the "
                f"prediction, pass {arg('prognostic', True)}."
            )
        if signs.is_aliased and any(each.assured > each.half for each in case.effects):
            return f"{next(self._shift(case))} That may be the effect of {case.other} instead."
        text = f"The data allow a size of up to {percent(signs.upper)}"
        if signs.upper < self.rule.margin:
            is_spread = signs.spread_upper >= self.rule.margin
            text = "The data allow " + (
                "uneven noise" if is_spread else "a shift of its rarer level"
            )
        if case.other:
            text += f", which it shares with {case.other}"
        if case.status is Status.UNDECIDED and np.isfinite(case.rows_needed):
            text += (
                f". If it has no effect, about {case.rows_needed:,.0f} independent rows would show "
                "that"
            )
            if self.terms.units.clusters is not None:
                text += f", where there are {len(self.terms.units.sizes):,} clusters"
        return f"{text}."

    def _clear(self, case: Case) -> str:
        text = (
            f"Its size is {percent(case.signs.upper)} at most, and the margin "
            f"{percent(self.rule.margin)}."
        )
        follows = f"Taken alone it seems to matter, because it goes with {case.other}. "
        return follows * bool(case.other) + text.replace("is under 0.1% at most", "is under 0.1%")
