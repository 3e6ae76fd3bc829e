"""From a sample's levels and metrics to the rows of the tables of `subgroups`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.columns import level_codes
from icon_stats.data.sample import OutcomeType, Sample
from icon_stats.performance import curves
from icon_stats.performance.estimates import LEAST_UNITS, Estimate, Level, Range, Strata, across
from icon_stats.performance.result import ALL
from icon_stats.reliance.sides import quantile_bins
from icon_stats.scoring.metrics import RANKINGS
from icon_stats.scoring.predictions import measurements
from icon_stats.scoring.scorer import AT_A_THRESHOLD, Scored, Scorer

GAP = ["pooled", "within", "gap", "lower", "upper"]
ACROSS = ["levels", "estimate", "lower", "upper", "tau", "i2", "new_lower", "new_upper"]
_MISSING = "(missing)"
_LEAST_ROWS = 10
_RANGES = {
    **dict.fromkeys(AT_A_THRESHOLD[:-1], Range.PROPORTION),
    **dict.fromkeys((*RANKINGS, "auprc"), Range.UNIT),
    **dict.fromkeys(("mae", "brier", "log_loss", "observed_expected"), Range.POSITIVE),
    **dict.fromkeys(("bias", "net_benefit", "mean"), Range.MEAN),
}
_UNDEFINED = {
    "ppv": "no row is called positive",
    "npv": "no row is called negative",
    "concordance": "no event precedes another time",
}

Row = dict[str, Any]


class Tables:
    """One outcome's rows, split by each concept and then by the combinations that occur."""

    def __init__(
        self, scorer: Scorer, by: Sequence[str], bins: int, intersect: bool, alpha: float
    ) -> None:
        self._scorer, self._alpha, sample = scorer, alpha, scorer.sample
        coded = {name: _levels(sample, name, bins) for name in by}
        if intersect and len(by) > 1:
            block = np.column_stack([codes for codes, _ in coded.values()])
            found, crossed = np.unique(block, axis=0, return_inverse=True)
            names = [labels for _, labels in coded.values()]
            joined = [" & ".join(n[at] for n, at in zip(names, row, strict=True)) for row in found]
            coded[" & ".join(by)] = crossed.ravel(), joined
        self._everyone = Level.of(scorer, np.ones(len(sample.table), bool))
        self._splits = {
            name: {label: Level.of(scorer, codes == at) for at, label in enumerate(labels)}
            for name, (codes, labels) in coded.items()
        } or {ALL: {}}

    def rows(self, fold: str, name: str, *, split: bool) -> Iterator[tuple[str, Row]]:
        """A metric's rows, each with its table's name: overall, and if `split` by level."""
        of_all, kind = self._scorer(fold, name), _RANGES.get(name, Range.REAL)
        if name == "mean" and np.isin(self._scorer.sample.table[fold], (0, 1)).all():
            kind = Range.PROPORTION
        for label, scored in [(ALL, of_all), *of_all.by_class.items()]:
            head = {"metric": name, "fold": fold, "class": label}
            whole = Strata(scored, kind, [self._everyone])
            first = head | self._row(name, scored, ALL, self._everyone, whole.estimates[0])
            yield "overall", first | {"threshold": scored.threshold}
            for by, levels in self._splits.items() if split else ():
                yield "levels", first | {"by": by}
                for table, row in self._compared(name, scored, whole, levels) if levels else ():
                    yield table, head | row | {"by": by}

    def _compared(
        self, name: str, scored: Scored, whole: Strata, levels: dict[str, Level]
    ) -> Iterator[tuple[str, Row]]:
        strata, pooled = Strata(scored, whole.estimates[0].range, list(levels.values())), []
        for at, (label, level) in enumerate(levels.items()):
            row = self._row(name, scored, label, level, strata.estimates[at])
            if len(level.rows) >= _LEAST_ROWS:
                row["rest"], row["pvalue"] = strata.against_rest(at, self._alpha)
            pooled += [strata.estimates[at]] * ("lower" in row and label != _MISSING)
            yield "levels", row
        if name in RANKINGS:
            yield "within", dict(zip(GAP, strata.gap(whole, self._alpha), strict=True))
        if figures := across(pooled, self._alpha):
            yield "across", dict(zip(ACROSS, figures, strict=True))

    def _row(self, name: str, scored: Scored, label: str, level: Level, estimate: Estimate) -> Row:
        """A level's counts and its estimate with an interval, or the reason that it has none."""
        cases = None if scored.cases is None else scored.cases[level.rows]
        row = {"level": label, "n": (n := len(level.rows))}
        row["events"] = np.nan if cases is None else cases.sum()
        if n < _LEAST_ROWS:
            return row | {"reason": f"fewer than {_LEAST_ROWS} rows"}
        if np.isnan(estimate.value):
            why = "the prediction is constant" + " or separates the classes" * (cases is not None)
            if self._scorer.has_classes and (cases is None or cases.sum() in (0, n)):
                why = "one class only"
            why = _UNDEFINED.get(name, why)
            return row | {"reason": "no one reaches the horizon" if level.is_lost else why}
        row["estimate"] = estimate.value
        if estimate.support < LEAST_UNITS:
            unit = "rows" if self._scorer.sample.clusters is None else "clusters"
            unit += " of a kind that it rests on" * bool(scored.rests_on)
            return row | {"reason": f"no interval: there are fewer than {LEAST_UNITS} {unit}"}
        lower, upper = estimate.interval(self._alpha)
        return row | {"lower": lower, "upper": upper, "reason": ""}

    def curves(self, fold: str) -> Iterator[tuple[tuple[str, ...], Floats]]:
        """Each curve that the prediction allows, with its concept, level, fold and kind."""
        scorer, sample = self._scorer, self._scorer.sample
        scored = scorer.scores(fold) if scorer.has_classes else None
        if sample.type is OutcomeType.NUMBER:
            x, y = measurements(sample, fold), np.asarray(sample.outcome.values)
        elif scored is None:
            return
        elif scored.scores.ndim == 2:
            x, y = scored.scores.max(axis=1), 1.0 * (scored.scores.argmax(axis=1) == scored.truth)
        else:
            x, y = scored.scores, 1.0 * scored.truth
        is_ranked = scored is not None and scored.scores.ndim == 1
        is_calibrated, top = scored is None or scored.are_probabilities, np.quantile(x, 0.99)

        def of(level: Level) -> dict[str, Floats]:
            if len(level.rows) < _LEAST_ROWS or level.is_lost:
                return {}
            own = x[level.rows], y[level.rows], level, self._alpha
            found = {"calibration": curves.calibration(*own)} if is_calibrated else {}
            known = own[1][level.boost > 0]
            if is_ranked and min(known.sum(), (1 - known).sum()) >= LEAST_UNITS:
                found |= curves.ranking(*own)
                found |= {"decision": curves.decision(*own, top)} if is_calibrated else {}
            return found

        overall = of(self._everyone)
        for by, levels in self._splits.items():
            for label, found in ({ALL: overall} | {k: of(v) for k, v in levels.items()}).items():
                yield from (((by, label, fold, kind), points) for kind, points in found.items())


def _levels(sample: Sample, name: str, bins: int) -> tuple[Indices, Sequence[str]]:
    """Each row's level, and the levels. Rows without a value are one: they may fare worst."""
    column, concept = sample.table[name], sample.outcome
    rows, codes = np.flatnonzero(column.notna()), np.full(len(column), -1)
    if name != concept.name and column.nunique() > 1:
        concept = sample.cohort.concept(name, sample.notes)
    if concept.name != name or concept.codes is not None:
        codes, labels = level_codes(column)
    else:
        codes[rows], labels = quantile_bins(np.asarray(concept.values), bins)
        if concept.kind == "date":
            ends = column.iloc[rows].groupby(codes[rows]).agg(["min", "max"]).astype(str)
            labels = tuple(ends["min"] + " to " + ends["max"])
    names = [repr(label) if label in (ALL, _MISSING) else label for label in labels]
    return np.where(codes < 0, len(names), codes), names + [_MISSING] * (len(rows) < len(codes))
