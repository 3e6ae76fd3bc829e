"""From a sample's subgroups and metrics to the tables of `subgroups`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.columns import level_codes
from icon_stats.data.sample import OutcomeType, Sample
from icon_stats.performance.level_estimates import LevelEstimate, Range, others, spread
from icon_stats.performance.result import ALL
from icon_stats.reliance.sides import quantile_bins
from icon_stats.reliance.statistics import effective_df, unit_sums
from icon_stats.scoring import predictions
from icon_stats.scoring.metric_names import RANKINGS
from icon_stats.scoring.metrics import Average, Mean, pooled
from icon_stats.scoring.scorer import Scored, Scorer

_MISSING = "(missing)"
_LEAST_ROWS, _LEAST_UNITS = 10, 5
_ROWS_A_POINT, _MOST_POINTS = 40, 10
_RANGES = {
    **dict.fromkeys(("error", "sensitivity", "specificity"), Range.PROPORTION),
    **dict.fromkeys(RANKINGS, Range.UNIT),
    **dict.fromkeys(("mae", "brier", "log_loss"), Range.POSITIVE),
}
_COUNTED = {OutcomeType.NUMBER: "", OutcomeType.TIME: " with an event"}

Split = dict[str, Indices]
"""The rows of each level."""


def splits(sample: Sample, by: Sequence[str], bins: int, intersect: bool) -> dict[str, Split]:
    """Each concept's levels, then the combinations of them all that occur."""
    coded = {name: _levels(sample, name, bins) for name in by}
    if intersect and len(by) > 1:
        block = np.column_stack([codes for codes, _ in coded.values()])
        found, crossed = np.unique(block, axis=0, return_inverse=True)
        names = [labels for _, labels in coded.values()]
        joined = [" & ".join(n[at] for n, at in zip(names, row, strict=True)) for row in found]
        coded[" & ".join(by)] = crossed.ravel(), joined
    return {
        name: {label: np.flatnonzero(codes == at) for at, label in enumerate(labels)}
        for name, (codes, labels) in coded.items()
    }


def _levels(sample: Sample, name: str, bins: int) -> tuple[Indices, Sequence[str]]:
    """Each row's level, and the levels. Rows without a value are one: they may fare worst."""
    column, concept = sample.table[name], sample.outcome
    rows, (codes, labels) = np.flatnonzero(column.notna()), level_codes(column)
    if len(labels) > 1:
        concept = concept if name == concept.name else sample.parts(name, rows)[0]
        if concept.codes is None:
            codes[rows], labels = quantile_bins(np.asarray(concept.values), bins)
        if concept.kind == "date":
            ends = column.iloc[rows].groupby(codes[rows]).agg(["min", "max"]).astype(str)
            labels = tuple(ends["min"] + " to " + ends["max"])
    names = [repr(label) if label in (ALL, _MISSING) else label for label in labels]
    return np.where(codes < 0, len(names), codes), names + [_MISSING] * (len(rows) < len(codes))


@dataclass(frozen=True)
class Measure:
    """One metric of one fold, perhaps of one class. `head` holds the columns that say which."""

    sample: Sample
    head: dict[str, str]
    scored: Scored
    alpha: float

    def rows(
        self, split: Split, totals: Sequence[Floats], *, compare: bool = True
    ) -> Iterator[dict[str, Any]]:
        """A row of the table for each level, given their `totals`."""
        levels = [self._estimate(*each) for each in zip(split.values(), totals, strict=True)]
        for (label, rows), level, rest in zip(split.items(), levels, others(levels), strict=True):
            cases = self.scored.cases
            row = {"level": label, **self.head, "n": len(rows), "estimate": level.value}
            row |= dict.fromkeys(("lower", "upper", "rest", "pvalue"), np.nan)
            row |= {"events": np.nan if cases is None else cases[rows].sum(), "reason": ""}
            if len(rows) < _LEAST_ROWS:
                row |= {"estimate": np.nan, "reason": f"fewer than {_LEAST_ROWS} rows"}
            elif np.isnan(level.value):
                row["reason"] = self._why_undefined(rows)
            elif level.support < _LEAST_UNITS:
                unit = "clusters" if level.clustered else "rows"
                unit += _COUNTED.get(self.sample.type, " in a class that it rests on")
                row["reason"] = f"no interval: there are fewer than {_LEAST_UNITS} {unit}"
            else:
                row["lower"], row["upper"] = level.interval(self.alpha)
                if compare and rest.support >= _LEAST_UNITS:
                    row["pvalue"] = level.against(rest, self.alpha)
            yield row | {"rest": rest.value if compare and len(rows) >= _LEAST_ROWS else np.nan}

    def gap(self, whole: Floats, totals: Sequence[Floats]) -> dict[str, Any]:
        """A ranking metric over all pairs of rows, and over those within a level."""
        strata = np.sum(totals, axis=0)
        across, within = pooled(whole * (strata[1, :, :1] > 0)), pooled(strata)
        gaps = across - within
        margin = stats.norm.isf(self.alpha / 2) * spread(gaps[1:])
        figures = across[0], within[0], gaps[0], gaps[0] - margin, gaps[0] + margin
        names = ("pooled", "within", "gap", "lower", "upper")
        return self.head | dict(zip(names, figures, strict=True))

    def _estimate(self, rows: Indices, totals: Floats) -> LevelEstimate:
        metric, units = self.scored.metric.take(rows), self.sample.units(rows)
        kind = _RANGES.get(self.head["metric"], Range.REAL)
        kinds: list[Any] = [np.ones(len(rows), bool)]
        if isinstance(metric, Average):
            kind = Range.UNIT
            kinds = [np.asarray(each.cases)[rows] for each in self.scored.by_class.values()]
            kinds = [each for each in kinds if each.any()]
        elif isinstance(metric, Mean) and kind is Range.PROPORTION:
            kinds = [metric.counted > 0]
        elif (cases := self.scored.cases) is not None:
            kinds = [cases[rows], *[~cases[rows]] * (self.sample.events is None)]
        support = min(len(np.unique(units[each])) for each in kinds)
        pulls = unit_sums(np.nan_to_num(metric.slopes(np.ones(len(rows)))), units)
        df = min(effective_df(pulls), max(len(pulls) - 1, 1))
        return LevelEstimate(totals, kind, support, df, self.sample.clusters is not None)

    def _why_undefined(self, rows: Indices) -> str:
        cases = self.scored.cases
        if self.sample.events is not None:
            return "no event comes before another row's time"
        if cases is None or cases[rows].all() or not cases[rows].any():
            return "one class only"
        return "the prediction is constant or separates the classes completely"


def calibration_points(scorer: Scorer, found: dict[str, Split]) -> pd.DataFrame | None:
    """Mean prediction and mean outcome in bins of the prediction, where they share a scale."""
    sample, points = scorer.sample, []
    for fold in sample.folds if sample.events is None else ():
        if sample.type is OutcomeType.NUMBER:
            predicted, observed = predictions.measurements(sample, fold), sample.outcome.values
        elif (own := predictions.class_scores(sample, fold, scorer.positive)) is None or (
            not own.are_probabilities
        ):
            continue
        elif own.scores.ndim == 1:
            predicted, observed = own.scores, own.truth.astype(np.float64)
        else:
            predicted, observed = own.scores.max(axis=1), 1.0 * (own.scores.argmax(1) == own.truth)
        for by, split in found.items():
            for level, rows in {ALL: np.arange(len(predicted)), **split}.items():
                count = np.clip(len(rows) // _ROWS_A_POINT, 1, _MOST_POINTS)
                codes = (stats.rankdata(predicted[rows]) - 0.5) * count // len(rows)
                _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
                means = (
                    np.bincount(codes, np.asarray(v)[rows]) / sizes for v in (predicted, observed)
                )
                points += [(by, level, fold, *row) for row in zip(sizes, *means, strict=True)]
    columns = ["by", "level", "fold", "n", "predicted", "observed"]
    return pd.DataFrame(points, columns=columns) if points else None
