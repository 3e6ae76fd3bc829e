"""A cohort with its layers, an outcome vector and its weights attached."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes
from icon_stats.core.types import Floats
from icon_stats.data.cohort import Cohort
from icon_stats.data.joins import Joiner
from icon_stats.data.layers.activations import as_layers
from icon_stats.data.tables import load_table
from icon_stats.data.tables.formats import as_column
from icon_stats.data.tables.problems import describe_row, text_problem

OUTCOME = "outcome"
"""The name of an outcome that is given as a vector."""


def with_layers(cohort: Cohort, activations: Any, notes: Notes, outcome: Any = None) -> Cohort:
    """The rows that are in every input and have some weight, in the first layer's order."""
    joiner, layers = Joiner(cohort, notes), as_layers(activations, cohort.options, notes)
    rows = joiner.layers(layers, activations)
    cohort = replace(cohort, layers=layers, layer_rows=rows)
    first = next(iter(layers))
    matched = np.logical_and.reduce([places >= 0 for places in rows.values()])
    if outcome is not None:
        vector = as_column(outcome, "The outcome")
        places = joiner.outcome(vector, layers[first], rows[first], outcome)
        alone, no_id = vector.to_frame(OUTCOME), replace(cohort.options, id=None)
        column = load_table(alone, no_id, categorical=cohort.factors, strict=True, notes=notes)
        values = column[OUTCOME].array.take(np.maximum(places, 0))
        cohort = replace(cohort, frame=cohort.frame.assign(**{OUTCOME: values}))
        matched &= places >= 0
    if not matched.any():
        raise InputError("No id is in all of the inputs. Check that they describe the same rows.")
    used = np.flatnonzero(matched)
    cohort = replace(cohort, n_unmatched=layers[first].n_rows - len(used))
    return with_weights(cohort, notes, used[np.argsort(rows[first][used])])


def with_weights(cohort: Cohort, notes: Notes, rows: Any = None) -> Cohort:
    """Those of `rows`, by default all, whose weight is above zero. Every row is still in place."""
    given, name = cohort.options.weights, cohort.options.weight_column
    rows = np.arange(len(cohort)) if rows is None else rows
    if given is None:
        return replace(cohort.take(rows), n_joined=len(rows))
    if name is None:
        vector, layer = as_column(given, "The argument weights"), next(iter(cohort.layers), "")
        joined = cohort.layers.get(layer), cohort.layer_rows.get(layer, rows)
        places = Joiner(cohort, notes).outcome(vector, *joined, given, "the vector of weights")
        column = pd.Series(vector.array.take(places, allow_fill=True), cohort.cells.index)
    else:
        column = cohort.cells[name]
    weights = _checked(column.iloc[rows], name)
    if weightless := np.count_nonzero(weights == 0):
        notes.add(f"Left out {weightless:,} of {len(rows):,} rows, whose weight is zero.")
    kept = cohort.take(rows[weights > 0])
    return replace(kept, weights=weights[weights > 0], n_joined=len(kept))


def _checked(column: pd.Series, name: str | None) -> Floats:
    """The numbers in the column `name`, or in a vector, scaled so that the largest is one."""
    what = "The weights" if name is None else f"The weights in column {name!r}"
    if column.dtype.kind not in "biuf" and column.notna().any():
        problem = text_problem(name or "weights", column)
        raise InputError(f"{what} must be numbers. {problem.message if problem else ''}".strip())
    values = column.to_numpy(np.float64, na_value=np.nan)
    faults = {"missing": np.isnan(values), "negative": values < 0, "infinite": np.isinf(values)}
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(
                f"{what} are {fault} in {rows.sum():,} of {len(rows):,} rows, first in "
                f"{describe_row(column, int(rows.argmax()))}. Give every row a weight of zero or "
                "more."
            )
    if not values.any():
        raise InputError(f"{what} are all zero, which leaves no row to fit.")
    return np.asarray(values / values.max())
