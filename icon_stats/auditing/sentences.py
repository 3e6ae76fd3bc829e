"""A concept's verdict in words. They state association, which is all that a table can show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import quoted
from icon_stats._util.spelling import arg
from icon_stats.display.wording import percent, size
from icon_stats.reliance.rule import LEVEL_SHIFT, AuditVerdict, Rule, Signs, Status
from icon_stats.reliance.terms import MISSING, Contrast, Terms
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
    """Puts the cases of one label in words."""

    terms: Terms
    rule: Rule
    scale: Scale
    outcome: str
    metric: str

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
        same = f"At the same {self.outcome}, " if self.terms.n_fixed else "Other things equal, "
        subject, partner = self._subject(case), case.signs.partner
        than = "as" if self.scale in _RATIOS else "than"
        if partner is not None:
            other = list(self.terms.terms)[partner]
            yield f"The effect of {case.name} differs with {other}."
            if case.crossed:
                (here, effect), (there, far) = case.crossed
                first, reference = self._places(effect.contrast)
                yield (
                    f"Where {other} is {here}, {subject} {self._amount(effect, effect.estimate)} "
                    f"{first} {than} {reference} {self._limits(effect, 1)}; where it is {there}, "
                    f"{self._amount(far, far.estimate)} {self._limits(far, 1)}."
                )
        elif case.effects:
            effect = max(case.effects, key=lambda each: each.assured)
            # A curve that bends back, or rises late, shows little between the quartiles.
            far = max(case.curves, key=lambda each: each.assured, default=effect)
            effect = far if far.assured > 2.5 * abs(effect.estimate) else effect
            sign = 1 if effect.estimate >= 0 else -1
            first, second = self._places(effect.contrast)[::sign]
            yield (
                f"{same}{subject} {self._amount(effect, sign * effect.estimate)} {first} {than} "
                f"{second} {self._limits(effect, sign)}."
            )
        yield from self._consequence(case)

    def _subject(self, case: Case) -> str:
        of_class = f" of {case.of_class!r}" * bool(case.of_class)
        plain = f"{self.outcome} is" if self.rule.is_score else f"the prediction{of_class} is"
        return _RATIOS[self.scale].format(of_class) if self.scale in _RATIOS else plain

    def _places(self, contrast: Contrast) -> tuple[str, str]:
        name = contrast.column
        if contrast.level == MISSING:
            return f"with {name} missing", "with it recorded"
        if contrast.is_number:
            return f"at {name} {contrast.level}", f"at {contrast.reference}"
        return f"with {name} {contrast.level!r}", f"with {contrast.reference!r}"

    def _amount(self, effect: Effect, value: float) -> str:
        if self.scale in _RATIOS:
            return f"{_ratio(value)} times as high"
        return f"{_units(abs(value), effect)} {'higher' if value >= 0 else 'lower'}"

    def _limits(self, effect: Effect, sign: int) -> str:
        ends = sign * effect.estimate + np.array([-1, 1]) * effect.half
        if self.scale in _RATIOS:
            return f"({_ratio(ends[0])} to {_ratio(ends[1])})"
        ends = ends if ends.sum() >= 0 else -ends[::-1]
        return f"({_units(ends[0], effect)} to {_units(ends[1], effect)})"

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
        if flips >= 0.001:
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
        return f"{text}."

    def _clear(self, case: Case) -> str:
        text = (
            f"Its size is {percent(case.signs.upper)} at most, and the margin "
            f"{percent(self.rule.margin)}."
        )
        follows = f"Taken alone it seems to matter, because it goes with {case.other}. "
        return follows * bool(case.other) + text.replace("is under 0.1% at most", "is under 0.1%")


def _ratio(logarithm: float) -> str:
    value = float(np.exp(np.clip(logarithm, -700, 700)))
    return (
        f"{value:,.0f}"
        if 10 <= value < 1e6
        else f"{value:.2f}"
        if 0.1 < value < 3
        else f"{value:#.2g}"
    )


def _units(value: float, effect: Effect) -> str:
    return size(value, 10 * max(abs(effect.estimate), effect.half))
