"""A metric of a model's raw outputs, for an outcome that is given as a vector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from icon_stats._util.arguments import check_choice
from icon_stats._util.errors import InputError, Notes, quoted, unknown_name
from icon_stats._util.spelling import arg
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.columns import level_codes, refuse_infinite
from icon_stats.data.ids import Labels, as_ids, index_labels, match
from icon_stats.data.sample import class_name, class_names
from icon_stats.data.tables.formats import as_column
from icon_stats.repair.controls import margin
from icon_stats.scoring import metrics
from icon_stats.scoring.predictions import are_probabilities

_FOR_CLASSES: dict[str, Callable[[Any, Floats], metrics.Metric]] = {
    "auc": metrics.auc,
    "brier": metrics.brier,
    "log_loss": metrics.log_loss,
    "error": lambda truth, p: metrics.error_rate(truth, p > 0.5 if p.ndim == 1 else p.argmax(1)),
}


@dataclass(frozen=True)
class OutputMetric:
    """The metric `name` on the `rows` that have an outcome, `of` all rows' outputs."""

    name: str
    rows: Indices
    of: Callable[[Floats], metrics.Metric]

    def value(self, outputs: Floats) -> float:
        return metrics.measure(self.of(outputs), len(self.rows))

    def change(self, old: Floats, new: Floats, controls: Floats, units: Indices) -> dict[str, Any]:
        """The result's row, from the `old` outputs to the `new`, beside the `controls`' values."""
        before, after, ones = self.value(old), self.value(new), np.ones(len(self.rows))
        change, chance = after - before, controls - before
        half = margin(self.of(new).slopes(ones) - self.of(old).slopes(ones), units[self.rows])
        as_large = np.sum(np.abs(chance) >= abs(change) * (1 - 1e-6))
        return {
            "measure": self.name,
            "before": before,
            "after": after,
            "change": change,
            "lower": max(change - half, 0 if self.name == "output" else -np.inf),
            "upper": change + half,
            "random": chance.mean(),
            "random_min": chance.min(),
            "random_max": chance.max(),
            "pvalue": (1 + as_large) / (1 + len(chance)),
        }


def output_distance(untouched: Floats) -> OutputMetric:
    """The mean absolute distance from the `untouched` outputs."""
    rows = np.arange(len(untouched))
    return OutputMetric(
        "output", rows, lambda found: metrics.Mean.of(np.abs(found - untouched).mean(axis=1))
    )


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
        raise InputError(f"cluster is missing in row {units.argmin()}. Give every row one.")
    if units.max() < 1:
        raise InputError(f"An interval needs at least two {what}.")
    if units.max() < 29:
        notes.warn(f"There are only {units.max() + 1} {what}, so the intervals may be too narrow.")
    return units


def output_metric(
    outcome: pd.Series, outputs: Floats, name: str | None, classes: Any, positive: Any, notes: Notes
) -> OutputMetric:
    """Settle on the untouched `outputs` how they stand to the outcome."""
    rows, width = np.flatnonzero(outcome.notna()), outputs.shape[1]
    if len(rows) < len(outcome):
        notes.warn(
            f"{len(outcome) - len(rows):,} rows have no outcome: the metric is without them."
        )
    outcome = outcome.iloc[rows]
    refuse_infinite("outcome", outcome)
    if outcome.nunique() < 2:
        raise InputError("The outcome has fewer than two values. Leave it out.")
    if name is not None:
        check_choice("metric", name, ("mae", *_FOR_CLASSES))
    is_number = width == 1 and outcome.dtype.kind in "iuf"
    is_plain = name is classes is positive is None and outcome.nunique() > 2
    if is_number and (name == "mae" or is_plain):
        values = outcome.to_numpy(np.float64)
        if np.abs(outputs[rows, 0] - values).mean() >= np.abs(values - np.median(values)).mean():
            notes.warn(
                "The output predicts the outcome no better than its median. Check the units."
            )
        return OutputMetric("mae", rows, lambda found: metrics.mae(values, found[rows, 0]))
    if name == "mae" or (outcome.dtype.kind == "f" and (outcome % 1).any() and classes is None):
        raise InputError(
            f"A numeric outcome goes with {arg('metric', 'mae')}, and with one output for each "
            f"row. Found an outcome of type {outcome.dtype} and {width} outputs."
        )

    truth, column = _truth(class_names(outcome), width, classes, positive, notes)

    are_logits = not are_probabilities(outputs[:, 0] if width == 1 else outputs)
    if are_logits:
        notes.add("The outputs are taken as logits.")

    def of(found: Floats) -> metrics.Metric:
        if are_logits:
            found = expit(found) if width == 1 else softmax(found, axis=1)
        return _FOR_CLASSES[name or "auc"](truth, found[rows, column])

    return OutputMetric(name or "auc", rows, of)


def _truth(
    labels: Any, width: int, classes: Any, positive: Any, notes: Notes
) -> tuple[Indices, int | slice]:
    """Each row's class, and the output's column for it: one against the rest, or all."""
    found = sorted(set(labels))
    if classes is not None:
        names = list(class_names(pd.Series(classes)))
        if len(set(names)) != len(names) or len(names) != max(width, 2):
            raise InputError(
                f"classes must name {max(width, 2)} classes in order; got {quoted(names)}."
            )
    elif width == 1 and positive is not None:
        names = found
    elif not set(found) <= set(names := [str(code) for code in range(max(width, 2))]):
        way_out = (
            f"{arg('positive')} to name its class"
            if width == 1
            else f"{arg('classes')}, in their order"
        )
        raise InputError(
            f"The outcome holds {quoted(found)}, and the output has {width} "
            f"column{'s' * (width > 1)}. Give {way_out}."
        )
    if lacking := [label for label in found if label not in names]:
        raise InputError(f"classes lacks {quoted(lacking)}, which the outcome holds.")
    if positive is None and len(names) > 2:
        return pd.Index(names).get_indexer(pd.Index(labels)), slice(None)
    event = names[-1] if positive is None else class_name(positive)
    if event not in found:
        raise unknown_name("class of the outcome named", event, found)
    if width == 1 and classes is not None and event != names[-1]:
        event = names[-1]  # The one score is the last class's, and no metric here has a side.
    notes.add(f"The metric is for the class {event!r} against the rest.")
    return (labels == event).astype(np.intp), names.index(event) if width > 1 else 0
