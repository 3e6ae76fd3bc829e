"""A model's raw outputs as predictions of an outcome, and the paired change in a metric."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax, stdtrit

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.spelling import arg, position
from icon_stats.core.types import Floats, Indices
from icon_stats.data.cohort import open_cohort, read_cohort
from icon_stats.data.concepts.columns import level_codes
from icon_stats.data.ids import Labels, as_ids, index_labels, match
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import class_names, sample_of
from icon_stats.data.tables.formats import as_column
from icon_stats.scoring.metrics import Mean, Metric, measure
from icon_stats.scoring.scorer import Scorer


class Judge:
    """Gives each run's outputs to a `Scorer`, read as the untouched ones were."""

    def __init__(
        self, untouched: Floats, outcome: pd.Series, classes: Any, positive: object, notes: Notes
    ) -> None:
        width, options = untouched.shape[1], TableOptions()
        table = open_cohort(pd.DataFrame({"outcome": outcome.array}), options)
        factors = ["outcome"] * (width > 1 or classes is not None or positive is not None)
        cohort = read_cohort(table, options, notes, concepts=["outcome"], factors=factors)
        self._sample = sample = sample_of(cohort, notes, "outcome", {}, {})
        self._untouched, self._positive, self.rows = untouched, positive, sample.cohort.positions
        names = list(class_names(pd.Series(range(width) if classes is None else classes)))
        self._classes = names if len(names) > 1 else []
        if self._classes and (len(names) != max(width, 2) or not set(sample.classes) <= {*names}):
            raise InputError(
                f"The outcome holds {quoted(sorted(set(sample.classes)))}, and the output has "
                f"{width} columns. Give {arg('classes')}, in their order."
            )
        self._are_logits = sample.outcome.codes is not None and untouched.min() < 0
        if self._are_logits:
            notes.add("The outputs are taken as logits.")
        self.scorer = self._scorer(untouched)

    def metric(self, name: str, outputs: Floats) -> Metric:
        # Far from zero, different logits round to the same probability.
        scorer = self._scorer(outputs, raw=name == "auc" and outputs.shape[1] <= 2)
        return scorer("output", name).metric

    def _scorer(self, outputs: Floats, raw: bool = False) -> Scorer:
        values, is_single = outputs[self.rows], outputs.shape[1] == 1
        if is_single:
            values = np.c_[0 * values if self._are_logits else 1 - values, values]
        if self._are_logits and not raw:
            values = softmax(values, axis=1)
        columns = [f"output {name}" for name in self._classes] or ["other", "output"]
        frame = self._sample.table.assign(**dict(zip(columns, values.T, strict=True)))
        folds = {"output": dict(zip(self._classes, columns, strict=False))}
        sample = replace(
            self._sample, cohort=replace(self._sample.cohort, frame=frame), folds=folds
        )
        is_first = outputs is self._untouched  # A changed model may well be worse than chance.
        return Scorer(sample if is_first else replace(sample, notes=Notes()), self._positive)


def distance(untouched: Floats, outputs: Floats) -> Metric:
    """The mean absolute distance from the `untouched` outputs."""
    return Mean.of(np.abs(outputs - untouched).mean(axis=1))


def paired_change(name: str, old: Metric, new: Metric, units: Indices) -> dict[str, Any]:
    """A result's row. The 95% interval comes from the change's slope in each unit's weight."""
    before, after, ones = measure(old, len(units)), measure(new, len(units)), np.ones(len(units))
    sums = np.bincount(
        np.unique(units, return_inverse=True)[1], new.slopes(ones) - old.slopes(ones)
    )
    change, count = after - before, len(sums)
    half = stdtrit(count - 1, 0.975) * np.sqrt(sums @ sums * count / (count - 1))
    lower = max(change - half, 0 if name == "output" else -np.inf)
    row = {"measure": name, "before": before, "after": after, "change": change}
    return row | {"lower": lower, "upper": change + half}


def row_vector(option: str, given: Any, n: int, ids: tuple[str, ...] | None, notes: Notes) -> Any:
    """One value for each row: joined on the labels if both sides have them, or else in order."""
    if isinstance(given, str):
        raise InputError(f"{option} takes a value for each row, as in table[{given!r}].")
    vector = as_column(given, option)
    if ids is not None and (labels := index_labels(vector.index)) is not None:
        own = Labels(as_ids(labels, f"the index of {option}", unique=False), option)
        if not set(ids).isdisjoint(own.ids):
            join = "inner" if set(ids) <= set(own.ids) else "exact"
            return vector.iloc[match(Labels(ids, "the data"), own, join, Notes())]
        notes.warn(
            f"The index of {option} holds none of the data's ids: it is matched by position."
        )
    if len(vector) != n:
        raise InputError(f"{option} has {len(vector):,} values for {n:,} rows. Give one for each.")
    return vector


def row_units(cluster: Any, n: int, ids: tuple[str, ...] | None, notes: Notes) -> Indices:
    """Each row's cluster, numbered from 0."""
    units = np.arange(n)
    if cluster is not None:
        units = level_codes(row_vector("cluster", cluster, n, ids, notes))[0]
    what = "rows" if cluster is None else "clusters"
    if units.min() < 0:
        raise InputError(
            f"{arg('cluster')} is missing in row {position(units.argmin())}. Give every row one."
        )
    if units.max() < 1:
        raise InputError(f"An interval needs at least two {what}.")
    if units.max() < 29:
        notes.warn(f"There are only {units.max() + 1} {what}, so the intervals may be too narrow.")
    return units
