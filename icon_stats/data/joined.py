"""A cohort with its layers, an outcome vector and its weights attached."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, arg, phrase, private
from icon_stats.core.types import Floats, Indices
from icon_stats.data.cohort import Cohort
from icon_stats.data.ids import (
    Labels,
    id_text,
    index_ids,
    index_labels,
    is_id_name,
    match,
    spelt_as,
)
from icon_stats.data.layers.activations import as_layers
from icon_stats.data.layers.layer import Layer
from icon_stats.data.tables import Table, is_table_path, load_table
from icon_stats.data.tables.formats import as_column, file_errors
from icon_stats.data.tables.frames import describe_row, take_rows, text_problem
from icon_stats.data.tables.notation import is_number
from icon_stats.data.tables.source import column_name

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
        places = joiner.vector(outcome, "the outcome", layers[first], rows[first])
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
        places = Joiner(cohort, notes).vector(given, "the vector of weights", *joined)
        column = pd.Series(vector.array.take(places, allow_fill=True), cohort.cells.index)
    else:
        column = cohort.cells[name]
    weights = _checked(take_rows(column, rows), name)
    if weightless := np.count_nonzero(weights == 0):
        notes.add(f"Left out {weightless:,} of {len(rows):,} rows, whose weight is zero.")
    kept = cohort.take(rows[weights > 0])
    return replace(kept, weights=weights[weights > 0], n_joined=len(kept))


def _checked(column: pd.Series, name: str | None) -> Floats:
    """The numbers in the column `name`, or in a vector, scaled so that the largest is one."""
    what = "The weights" if name is None else f"The weights in column {name!r}"
    if column.dtype.kind not in "biuf" and column.notna().any():
        problem = text_problem(name or "weights", column) if column.dtype.kind == "O" else None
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


class Joiner:
    """Joins inputs to the cohort's rows.

    Each method gives, for every row of the cohort, the position in the other input, or -1.
    """

    def __init__(self, cohort: Cohort, notes: Notes) -> None:
        self.table, self.frame, self.notes = cohort.table, cohort.frame, notes
        self.id, self.join = cohort.options.id, cohort.options.join
        self.ids = None if cohort.ids is None else Labels(tuple(cohort.ids), "the concepts")

    @cached_property
    def index(self) -> Labels | None:
        return _index_of(self.frame, f"the {phrase('index', r='row names')} of the concepts")

    def layers(self, layers: Mapping[str, Layer], activations: Any) -> dict[str, Indices]:
        """Join labelled layers on their labels, and the others by position."""
        rows: dict[str, Indices] = {}
        borrowed = None
        for name, layer in sorted(layers.items(), key=lambda item: item[1].ids is None):
            source = activations.get(name) if isinstance(activations, dict) else activations
            where = "the activations" if len(layers) == 1 else f"layer {name!r}"
            self._check_orientation(layer, where)
            if layer.ids is not None:
                labels = Labels(layer.ids, where)
                key = self._key_for(labels, source) or borrowed
                labels = Labels(spelt_as(layer.ids, key.ids), where) if key else labels
                if key is None or (self.id is None and set(key.ids).isdisjoint(labels.ids)):
                    self._check_unlabelled_table(labels, has_key=key is not None)
                if key is None:
                    rows[name], borrowed = self._by_position(layer.n_rows, where), labels
                else:
                    rows[name] = match(key, labels, self.join, self.notes)
                continue
            for moved in (other for other in rows if _is_moved(rows[other], layers[other])):
                raise _two_orders(f"Layer {name!r}", f"layer {moved!r}")
            rows[name] = self._by_position(layer.n_rows, where, source)
            if self.id is not None or index_labels(self.frame.index) is not None:
                is_file = is_table_path(source) or isinstance(source, Table)
                self.notes.add(
                    f"The activations have no {repr(self.id) if self.id else 'row labels'}, so "
                    "they are matched to the concepts by position.",
                    warning=is_file and self.id is not None,
                )
        return {name: rows[name] for name in layers}

    def vector(self, source: Any, what: str, layer: Layer | None, layer_rows: Indices) -> Indices:
        """Join a labelled vector on its labels. Any other follows the concepts' order."""
        vector = as_column(source, what)
        labels = _index_of(vector, what)
        # A column that was taken from the concepts follows them.
        is_open = labels is None and vector.name not in self.table.header
        if is_open and layer and len(vector) == layer.n_rows and _is_moved(layer_rows, layer):
            raise _two_orders(what.capitalize(), "the activations")
        if labels is None or (vector.index.equals(self.frame.index) and vector.index.name is None):
            return self._by_position(len(vector), what, source if labels is None else None)
        is_named = self.id is not None and vector.index.name == self.id
        key = self.ids if is_named else self._key_for(labels, vector)
        if key is None and layer is not None and layer.ids is not None:
            key = Labels(tuple(layer.ids[row] for row in layer_rows), "the activations")
        if key is None:
            refuse_shuffled(labels.ids, what, "the concepts", 0)
            self.notes.add(f"The concepts have no row labels, so {what} is matched by position.")
            return self._by_position(len(vector), what)
        return match(key, labels, self.join, self.notes)

    def _key_for(self, labels: Labels, source: Any) -> Labels | None:
        """The concepts' ids, or their index where `labels` are only another pandas index."""
        if self.ids is None:
            return self.index
        is_pandas = isinstance(source, pd.DataFrame | pd.Series)
        names = [*source.index.names, *pd.DataFrame(source).columns] if is_pandas else [self.id]
        plain_index = self.id not in set(map(column_name, names))
        if not plain_index or self.index is None or set(self.index.ids) != set(labels.ids):
            return self.ids
        if set(self.ids.ids) == set(labels.ids) and self.ids.ids != self.index.ids:
            raise InputError(
                f"The index of {labels.where} could match either column {self.id!r} or the index "
                f"of the concepts. Name that index {self.id!r} if it holds the ids, or reset both."
            )
        return self.index

    def _check_orientation(self, layer: Layer, where: str) -> None:
        """Refuse a table whose columns, and not its rows, are named as the concepts' rows are."""
        names = layer.names
        if len(names) < 3 or tuple(names[:2]) in (("0", "1"), ("1", "2")):
            return
        keys = [set(key.ids) for key in (self.ids, self.index) if key]
        is_named = any(2 * len(key.intersection(names)) > min(len(key), len(names)) for key in keys)
        if is_named and all(key.isdisjoint(layer.ids or ()) for key in keys):
            raise InputError(
                f"The columns of {where} are named as the rows of the concepts ({names[-1]!r}, "
                "...). If each column is a sample, transpose the table: a layer has a row for each."
            )

    def _by_position(self, n_rows: int, where: str, source: Any = None) -> Indices:
        """`source` is an input without labels, whose row numbers the concepts may still hold."""
        if n_rows != len(self.frame):
            raise InputError(
                f"There are {n_rows:,} rows in {where} but {len(self.frame):,} in the concepts. "
                "Without ids on both sides rows are matched by position, so the counts must agree. "
                "Check that rows come first (if not, transpose), or give both an id column and "
                f"pass {arg('id')}."
                + phrase("", r=" If a model left rows out, use predict(model, newdata = concepts).")
            )
        if self.table.regrouped:
            raise InputError(
                f"The rows of {self.table.where} are in the order of its folders, so they cannot "
                f"be matched to {where} by position. Give both an id column and pass {arg('id')}."
            )
        is_table = is_table_path(source) or isinstance(source, Table | pd.DataFrame | pd.Series)
        if is_table:  # R counts its rows from 1.
            refuse_shuffled(tuple(map(str, self.frame.index)), "the concepts", where, 0, 1)
        return np.arange(n_rows)

    def _check_unlabelled_table(self, labels: Labels, *, has_key: bool) -> None:
        """The concepts lack the layer's labels, unless a column holds them, read or not."""
        if not has_key and labels.ids == _row_numbers(len(labels.ids)):
            return
        header, known = self.table.header, set(labels.ids)
        places = [at for at, name in enumerate(header) if name and (at < 30 or is_id_name(name))]
        with file_errors(self.table.where):
            columns, _ = self.table.read(places[:60])
        for place, column in zip(places, columns, strict=False):
            name, cells = header[place], np.asarray(column, object)
            ids = spelt_as(tuple(id_text(cell) or "" for cell in cells), known)
            if ids == labels.ids and not has_key:
                return
            # Ages can overlap with row numbers by chance, so numbers need a telling name.
            may_identify = is_id_name(name) or not is_number(ids[0] or "0")
            if may_identify and 2 * len(known.intersection(ids)) > len(known):
                raise InputError(
                    f"The ids of {labels.where} are in column {name!r} of the concepts, but the "
                    f"rows differ in their order or labels. Pass {arg('id', name)} to join on them."
                )
        if not has_key:
            refuse_shuffled(labels.ids, labels.where, "the concepts", 0, 1)
        if not has_key and len(labels.ids) == len(self.frame):
            self.notes.warn(
                f"The rows of {labels.where} have labels ({private(repr(labels.ids[0]))}, ...) but "
                "the concepts have none, so rows are matched by position. To join on the labels, "
                f"pass {arg('id')} or make them the {phrase('index', r='row names')} of the "
                "concepts."
            )


def refuse_shuffled(labels: tuple[str, ...], labelled: str, other: str, *firsts: int) -> None:
    """Refuse labels that are the row numbers, from one of `firsts` on, out of order."""
    counts = (_row_numbers(len(labels), first) for first in firsts if str(first) in labels)
    if any(labels != numbers and set(labels) == set(numbers) for numbers in counts):
        drop = phrase("reset_index(drop=True)", r="rownames(x) <- NULL", shell="an editor")
        raise InputError(
            f"The row labels of {labelled} are the row numbers of {other} in another order, so one "
            "of the two may have been sorted on its own. If so, sort those labels, or give both "
            f"the same ids. If the rows do match, remove the labels with {drop}."
        )


def _two_orders(unlabelled: str, other: str) -> InputError:
    return InputError(
        f"{unlabelled} has no row labels, so it could follow the order of the concepts or that of "
        f"{other}, and the two differ. Give it the same labels, or put all inputs in one order."
    )


def _is_moved(rows: Indices, layer: Layer) -> bool:
    return not np.array_equal(rows, np.arange(layer.n_rows))


def _index_of(source: pd.DataFrame | pd.Series, where: str) -> Labels | None:
    return None if (ids := index_ids(source.index, where)) is None else Labels(ids, where)


def _row_numbers(count: int, first: int = 0) -> tuple[str, ...]:
    return tuple(map(str, range(first, first + count)))
