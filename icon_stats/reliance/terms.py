"""A sample as the effects model takes it: its terms, its responses, and how they are judged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.special import chdtrc, expit
from scipy.stats import rankdata

from icon_stats._util.errors import InputError, arg
from icon_stats.core import basis
from icon_stats.core.components import residual
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.concepts.model import Concept
from icon_stats.data.sample import Sample
from icon_stats.reliance.effects import Term
from icon_stats.reliance.regression import Units
from icon_stats.reliance.replay import FoldJudge
from icon_stats.reliance.statistics import curve_basis, time_basis
from icon_stats.scoring import metrics, predictions
from icon_stats.scoring.metrics import RANKINGS
from icon_stats.scoring.predictions import Analysed
from icon_stats.scoring.scorer import Scorer

MISSING = "(missing)"
_UNITS_PER_COLUMN = 10
_MOST_STEPS, _ROWS_PER_STEP, _LEAST_ROUGHNESS = 24, 40, 0.0025
_GRID = np.linspace(0.025, 0.975, 20)


@dataclass(frozen=True)
class Column:
    """One column of a concept: as it was encoded, the rows that have it, and its place in a term.

    A marker of gaps, if it has one, is the last of `places`.
    """

    concept: Concept
    present: Mask
    places: Indices
    has_marker: bool

    def rows_of_levels(self) -> Indices:
        """A row of each level."""
        first = np.unique(np.asarray(self.concept.codes), return_index=True)[1]
        return np.asarray(np.flatnonzero(self.present)[first])

    def rows_at(self, quantiles: Sequence[float] | Floats) -> tuple[Indices, Floats]:
        """The rows of a number at these quantiles, and their values."""
        values = np.asarray(self.concept.values)
        order = np.argsort(values, kind="stable")
        at = order[np.round(np.asarray(quantiles) * (len(values) - 1)).astype(np.intp)]
        return np.flatnonzero(self.present)[at], values[at]

    def text(self, value: float) -> str:
        if self.concept.kind == "date":
            return str(pd.Timestamp(value, unit="D").date())
        spread = float(np.std(np.asarray(self.concept.values)))
        return f"{round(value, 1 - int(np.floor(np.log10(spread)))):z.12g}"


@dataclass(frozen=True)
class Contrast:
    """A level or a value of a column against a `reference`, as a step in its term's columns."""

    column: str
    level: str
    reference: str
    step: Floats
    is_number: bool = False
    value: float = np.nan


@dataclass(frozen=True)
class NamedTerms:
    """The terms by name. The first `n_fixed` are the outcome and the other labels.

    `is_straight` says that the user wants no bends in the effects. The sizes still count them.
    """

    terms: Mapping[str, Term]
    columns: Mapping[str, Sequence[Column]]
    level_names: Mapping[str, Sequence[str]]
    n_fixed: int
    units: Units
    is_timed: bool
    is_straight: bool

    @property
    def is_curved(self) -> bool:
        """Whether the rows afford every bend."""
        return not any(term.is_spare.any() for term in self.terms.values())

    def contrasts(self, name: str) -> Iterator[Contrast]:
        """Each level against the commonest, and a number's upper quartile against its lower."""
        columns = self.terms[name].columns
        for column in self.columns[name]:
            concept, step = column.concept, partial(self._step, name, column)
            contrast = partial(Contrast, concept.name)
            if concept.codes is not None:
                rows = column.rows_of_levels()
                usual = np.bincount(concept.codes, self.units.weights[column.present]).argmax()
                for at, level in enumerate(concept.levels):
                    if at != usual:
                        yield contrast(level, concept.levels[usual], step(rows[at], rows[usual]))
            elif concept.df:
                rows, values = column.rows_at([0.25, 0.75])
                if values[0] == values[1]:  # Most rows have one value: take the middle of the rest.
                    above = np.mean(np.asarray(concept.values) > values[0])
                    below = np.mean(np.asarray(concept.values) < values[0])
                    rows, values = column.rows_at(
                        [0.5, 1 - above / 2] if above >= below else [below / 2, 0.5]
                    )
                low, high = map(column.text, values)
                yield contrast(high, low, step(rows[1], rows[0]), True)
            if column.has_marker:
                yield contrast(MISSING, "(recorded)", _marker_step(columns, column))

    def curves(self, name: str) -> Iterator[Contrast]:
        """Points along each number, against its median."""
        for column in self.columns[name]:
            if column.concept.codes is None and column.concept.df:
                (middle, *rows), (median, *values) = column.rows_at([0.5, *_GRID])
                for value, row in dict(zip(values, rows, strict=True)).items():
                    step = self._step(name, column, row, middle)
                    texts = column.text(value), column.text(median)
                    yield Contrast(column.concept.name, *texts, step, True, value)

    def _step(self, name: str, column: Column, row: int, reference: int) -> Floats:
        columns = self.terms[name].columns
        step = np.zeros(columns.shape[1])
        step[column.places] = (columns[row] - columns[reference])[column.places]
        return step


def terms_of(
    sample: Sample,
    labels: Sequence[str] = (),
    folds: Sequence[Analysed] = (),
    *,
    prognostic: bool,
    curved: bool | None,
) -> NamedTerms:
    """The concepts, after the outcome and the other `labels` unless those come later.

    A number gets steps beside its spline if the `folds` need them.
    """
    cohort, n = sample.cohort, len(sample.table)
    weights = np.ones(n) if cohort.weights is None else cohort.weights
    units = Units(weights / weights.sum(), sample.clusters)
    has_outcome = not (prognostic or sample.is_score)
    fixed = [sample.outcome.name, *labels] * has_outcome
    members = {name: [name] for name in fixed} | dict(sample.members)
    names = [column for columns in members.values() for column in columns]
    present = {name: cohort.has([name]) for name in names}
    concepts = {
        name: cohort.concept(name, sample.notes)
        if present[name].any()
        else Concept(name, "numeric", np.empty((0, 0)))
        for name in names
    }
    blocks = {fixed[0]: _outcome_columns(sample, len(units.sizes))} if has_outcome else {}
    left = np.hstack([np.empty((n, 0)), *(fold.values for fold in folds)])
    left = residual(left, blocks[fixed[0]]) if has_outcome else left
    for name in names[has_outcome:]:
        blocks[name] = _with_bends(concepts[name], left[present[name]], cohort.units[present[name]])
    if not all(rows.all() for rows in present.values()):
        blocks = dict(
            zip(names, basis.fill_gaps(list(blocks.values()), list(present.values())), strict=True)
        )
    complete = [blocks[name] for name in names if present[name].all()]
    bent = _afforded(concepts, blocks, units) if curved is None else set(names) if curved else set()
    terms, columns, level_names = {}, {}, {}
    for name, own in members.items():
        parts, found, straight, start = [], [], [], 0
        for member in own:
            block, rows = blocks[member], present[member]
            marker = (
                block[:, :0] if rows.all() or not rows.any() else basis.gap_marker(rows, complete)
            )
            parts.append(np.hstack([block, marker]))
            width = parts[-1].shape[1]
            found.append(
                Column(concepts[member], rows, start + np.arange(width), bool(marker.size))
            )
            straight.append(np.arange(width) < concepts[member].df)
            start += width
        stacked, is_straight = units.centred(np.hstack(parts)), np.concatenate(straight)
        is_marker = np.isin(np.arange(start), [c.places[-1] for c in found if c.has_marker])
        is_held = np.repeat([m in bent or m in fixed for m in own], [len(c.places) for c in found])
        levels = dict(_levels(stacked, found, units))
        steps = np.reshape(list(levels.values()), (len(levels), start))
        is_spare = ~(is_straight | is_marker | is_held)
        terms[name] = Term(stacked, is_straight, is_marker, is_spare, steps)
        columns[name], level_names[name] = found, list(levels)
    return NamedTerms(
        terms, columns, level_names, len(fixed), units, sample.events is not None, curved is False
    )


def _with_bends(concept: Concept, responses: Floats, units: Indices) -> Floats:
    """No spline follows the seasons of a date, or the few values of a scanner's setting."""
    if concept.codes is not None or not concept.df:
        return concept.basis
    values = concept.basis[:, 0]
    smooth = _beside(concept.basis, basis.bends(values))
    count = min(len(values) // _ROWS_PER_STEP + 1, _MOST_STEPS)
    steps = np.unique((rankdata(values) - 0.5) * count // len(values), return_inverse=True)[1]
    for left in residual(responses, smooth).T:
        sums = sparse.csr_array((left, (units, steps)))
        squares, sizes = np.square(sums.sum(axis=0)), np.bincount(steps)
        statistic = np.sum(squares / (sums.power(2).sum(axis=0) + 1e-300))
        is_large = np.sum(squares / sizes) > _LEAST_ROUGHNESS * (left @ left)
        if is_large and chdtrc(len(sizes), statistic) < 0.001:
            return _beside(concept.basis, np.hstack([smooth, basis.factor_basis(steps)]))
    return smooth


def _beside(straight: Floats, more: Floats) -> Floats:
    """The `straight` columns, then a basis of what `more` adds to them."""
    whole = basis.joint_basis([straight, basis.block_basis(more)])
    return np.hstack([straight, whole @ linalg.null_space(straight.T @ whole)])


def _outcome_columns(sample: Sample, n_units: int) -> Floats:
    """No prediction is straight in a number, nor any risk in a censored time."""
    outcome = sample.outcome
    if sample.events is not None:
        times = np.asarray(outcome.values)
        excess = basis.number_basis(metrics.excess_events(times, sample.events))
        return _beside(excess, time_basis(times, sample.events, n_units))
    if outcome.codes is not None:
        return outcome.basis
    return _beside(outcome.basis, curve_basis(outcome.basis[:, 0], n_units))


def _afforded(
    concepts: Mapping[str, Concept], blocks: Mapping[str, Floats], units: Units
) -> set[str]:
    """The numbers that may bend. Those that belong to a cluster, not a row, cost clusters."""
    costs = {n: b.shape[1] for n, b in blocks.items() if b.shape[1] > concepts[n].df}
    if len(units.weights) < _UNITS_PER_COLUMN * sum(costs.values()):
        return set()
    if units.clusters is None:
        return set(costs)
    shared = {name for name in costs if units.within(blocks[name][:, 0]).var() < 0.25}
    is_dear = len(units.sizes) < _UNITS_PER_COLUMN * sum(costs[name] for name in shared)
    return set(costs) - shared if is_dear else set(costs)


def _marker_step(columns: Floats, column: Column) -> Floats:
    step = np.zeros(columns.shape[1])
    step[column.places[-1]] = np.ptp(columns[:, column.places[-1]])
    return step


def _levels(
    columns: Floats, members: Sequence[Column], units: Units
) -> Iterator[tuple[str, Floats]]:
    """Each level against the rest. Of two, that is the rarer."""
    for column in members:
        concept = column.concept
        prefix = f"{concept.name} = " * (len(members) > 1)
        if concept.codes is not None and concept.df:
            shares = np.bincount(concept.codes, units.weights[column.present])
            shares = shares / shares.sum()
            points = np.zeros((len(shares), columns.shape[1]))
            own = column.places[: concept.df]
            points[:, own] = columns[np.ix_(column.rows_of_levels(), own)]
            steps = (points - shares @ points) / (1 - shares)[:, None]
            for at in [shares.argmin()] if len(shares) == 2 else range(len(shares)):
                yield prefix + concept.levels[at], steps[at]
        if column.has_marker:
            yield prefix + MISSING, _marker_step(columns, column)


def analysed_folds(scorer: Scorer) -> list[Analysed]:
    """Each fold's prediction on the scale where evidence adds up, or else the score."""
    sample, found = scorer.sample, []
    if sample.is_score:
        return [Analysed(predictions.Scale.GIVEN, np.asarray(sample.outcome.values)[:, None])]
    for fold in sample.folds:
        if (own := predictions.analysed(sample, fold, scorer.positive, scorer.threshold)) is None:
            raise InputError(
                f"The prediction {fold!r} names one of several classes, and this needs scores. Map "
                "each class to the column of its probability: "
                f"{arg('prediction', {'class': 'column'})}."
            )
        if not np.ptp(own.values, axis=0).any():
            raise InputError(
                f"The prediction {fold!r} is the same in every row, so there is nothing to audit."
            )
        found.append(own)
    return found


def judges_of(sample: Sample, folds: Sequence[Analysed], metric: str) -> list[FoldJudge]:
    """For each fold, the `metric` and the decisions as functions of its analysed values."""
    judges, end, sign = [], 0, -1 if metric in RANKINGS else 1
    for fold in folds:
        own = range(end, end := end + fold.values.shape[1])
        # A model of predicted classes gives their chances, which count as such.
        are_calls = fold.truth is not None and bool(np.isin(fold.values, (0, 1)).all())
        flips = None if fold.cut is None and len(own) == 1 else partial(_flips, fold, are_calls)
        measure = partial(_metric, sample, fold, metric, are_calls)
        stage = np.asarray(sample.outcome.values if fold.truth is None else fold.truth)
        judges.append(FoldJudge(own, fold.values, measure, sign, flips, stage))
    return judges


def _calls(fold: Analysed, values: Floats) -> Indices:
    return np.asarray(
        values.argmax(axis=1) if values.shape[1] > 1 else values[:, 0] > (fold.cut or 0)
    )


def _flips(fold: Analysed, are_calls: bool, before: Floats, after: Floats) -> Floats:
    if are_calls:
        return np.asarray(np.abs(after - before)[:, 0])
    return np.asarray(_calls(fold, before) != _calls(fold, after))


def _metric(
    sample: Sample, fold: Analysed, name: str, are_calls: bool, values: Floats, rows: Indices
) -> metrics.Metric:
    scores = values[:, 0] if values.shape[1] == 1 else values
    if fold.truth is None:
        known = np.asarray(sample.outcome.values)[rows]
        if sample.events is None:
            return metrics.mae(known, scores)
        return metrics.concordance(known, sample.events[rows], scores)
    truth = fold.truth[rows]
    if name == "auc":
        return metrics.auc(truth, scores)
    if are_calls:
        return metrics.Mean.of(np.where(truth, 1 - scores, scores))
    if name == "error":
        return metrics.error_rate(truth, _calls(fold, values))
    risks = expit(scores)
    risks = risks / risks.sum(axis=1, keepdims=True) if risks.ndim == 2 else risks
    return (metrics.brier if name == "brier" else metrics.log_loss)(truth, risks)
