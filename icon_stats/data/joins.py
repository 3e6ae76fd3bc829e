"""Which row of each layer, and of an outcome vector, belongs to which row of the concepts."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes
from icon_stats._util.spelling import arg
from icon_stats.data.cohort import Cohort
from icon_stats.data.id_matches import Labels, match
from icon_stats.data.ids import as_ids, id_text, index_labels, is_id_name
from icon_stats.data.layers.feature_tables import feature_names
from icon_stats.data.layers.layer import Layer
from icon_stats.data.tables import Table, is_table_path
from icon_stats.data.tables.formats import file_errors
from icon_stats.data.tables.numbers import is_number
from icon_stats.data.tables.source import column_name

Rows = NDArray[np.intp]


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
        return _index_of(self.frame, "the index of the concepts")

    def layers(self, layers: Mapping[str, Layer], activations: Any) -> dict[str, Rows]:
        """Join labelled layers on their labels, and the others by position."""
        rows: dict[str, Rows] = {}
        borrowed = None
        for name, layer in layers.items():
            source = activations.get(name) if isinstance(activations, dict) else activations
            where = "the activations" if len(layers) == 1 else f"layer {name!r}"
            self._check_orientation(layer, where)
            if layer.ids is None:
                continue
            labels = Labels(layer.ids, where)
            if key := self._key_for(labels, source) or borrowed:
                strangers = self.id is None and set(key.ids).isdisjoint(labels.ids)
                if strangers and (column := self._column_with(labels)) is not None:
                    raise _needs_id(column, labels)
                rows[name] = match(key, labels, self.join, self.notes)
            else:
                self._check_unlabelled_table(labels)
                rows[name], borrowed = self._by_position(layer.n_rows, where), labels
        moved = [name for name, places in rows.items() if not _is_identity(places, layers[name])]
        for name, layer in layers.items():
            if name in rows:
                continue
            if moved:
                raise InputError(
                    f"Layer {name!r} has no row labels, so it could follow the order of the "
                    f"concepts or that of layer {moved[0]!r}, and the two differ. Give it the "
                    "same labels, or put all inputs in one order."
                )
            source = activations.get(name) if isinstance(activations, dict) else activations
            where = "the activations" if len(layers) == 1 else f"layer {name!r}"
            rows[name] = self._by_position(layer.n_rows, where)
            self._check_unlabelled_layer(source)
        return {name: rows[name] for name in layers}

    def outcome(
        self,
        vector: pd.Series,
        layer: Layer | None,
        layer_rows: Rows,
        source: Any,
        what: str = "the outcome",
    ) -> Rows:
        """Join a labelled vector on its labels. Any other follows the concepts' order."""
        same_index = vector.index.equals(self.frame.index) and vector.index.name is None
        if not same_index and (labels := _index_of(vector, what)):
            return self._labelled_outcome(vector, labels, layer, layer_rows, what)
        rows = self._by_position(len(vector), what)
        own_index = index_labels(vector.index) is not None
        if not own_index and layer is not None and not _is_identity(layer_rows, layer):
            self.notes.warn(
                f"{what.capitalize()} has no row labels and is taken to follow the order of the "
                "concepts, which differs from that of the activations. To be sure, make it a "
                "column of the concepts."
            )
        elif not own_index and isinstance(source, pd.DataFrame | pd.Series) and self._is_shuffled():
            self.notes.warn(
                f"The index of the concepts holds the row numbers of {what} in another order, "
                f"but a default index is no label, so {what} is matched by position. If that "
                "is right, pass its values alone; if not, make it a column of the concepts."
            )
        return rows

    def _is_shuffled(self, first: int = 0) -> bool:
        """Whether the concepts' index holds the row numbers, from `first` on, out of order."""
        index = self.frame.index
        if index.dtype.kind not in "iuO" or index_labels(index) is None:
            return False
        labels, numbers = list(map(str, index)), list(map(str, range(first, first + len(index))))
        return labels != numbers and set(labels) == set(numbers)

    def _labelled_outcome(
        self, vector: pd.Series, labels: Labels, layer: Layer | None, layer_rows: Rows, what: str
    ) -> Rows:
        named_id = self.id is not None and vector.index.name == self.id
        if key := self.ids if named_id else self._key_for(labels, vector):
            return match(key, labels, self.join, self.notes)
        if layer is not None and layer.ids is not None:
            key = Labels(tuple(layer.ids[row] for row in layer_rows), "the activations")
            return match(key, labels, self.join, self.notes)
        numbers = Labels(_row_numbers(len(self.frame)), "the concepts")
        if labels.ids != numbers.ids and sorted(labels.ids) == sorted(numbers.ids):
            self.notes.warn(
                f"The index of {what} holds the row numbers of the concepts in another order, and "
                "it is joined on them. To match it by position instead, pass its values alone."
            )
            return match(numbers, labels, self.join, self.notes)
        self.notes.add(f"The concepts have no row labels, so {what} is matched by position.")
        return self._by_position(len(vector), what)

    def _key_for(self, labels: Labels, source: Any) -> Labels | None:
        """The concepts' ids, or their index where `labels` are only another pandas index."""
        if self.ids is None:
            return self.index
        plain_index = isinstance(source, pd.DataFrame | pd.Series) and self.id not in [
            *map(column_name, source.index.names),
            *map(column_name, getattr(source, "columns", ()) if source.ndim == 2 else ()),
        ]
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
        names = feature_names(layer)
        if len(names) < 3 or tuple(names[:2]) in (("0", "1"), ("1", "2")):
            return
        keys = [set(key.ids) for key in (self.ids, self.index) if key]
        is_named = any(2 * len(key.intersection(names)) > min(len(key), len(names)) for key in keys)
        if is_named and all(key.isdisjoint(layer.ids or ()) for key in keys):
            message = (
                f"The columns of {where} are named as the rows of the concepts ({names[-1]!r}, "
                "...). If each column is a sample, transpose the table: a layer has a row for each."
            )
            if layer.ids is not None or layer.n_rows != len(self.frame):
                raise InputError(message)
            self.notes.warn(message)

    def _by_position(self, n_rows: int, where: str) -> Rows:
        if n_rows != len(self.frame):
            raise InputError(
                f"There are {n_rows:,} rows in {where} but {len(self.frame):,} in the concepts. "
                "Without ids on both sides rows are matched by position, so the counts must agree. "
                "Check that rows come first (if not, transpose), or give both an id column and "
                f"pass {arg('id')}."
            )
        if self.table.regrouped:
            self.notes.warn(
                f"The rows of {self.table.where} are in the order of its folders, but are matched "
                f"to {where} by position. Give both an id column and pass {arg('id')}."
            )
        return np.arange(n_rows)

    def _check_unlabelled_table(self, labels: Labels) -> None:
        """The layer has labels and the concepts have none, unless a column holds them."""
        if labels.ids == _row_numbers(len(labels.ids)):
            return
        if (name := self._column_with(labels)) is not None:
            if self._id_columns[name] == labels.ids:
                return
            raise _needs_id(name, labels)
        if len(labels.ids) == len(self.frame):
            self.notes.warn(
                f"The rows of {labels.where} have labels ({labels.ids[0]!r}, ...) but the concepts "
                "have none, so rows are matched by position. To join on the labels, pass "
                f"{arg('id')} or make them the index of the concepts."
            )

    def _column_with(self, labels: Labels) -> str | None:
        """The column of the concepts that holds most of these ids."""
        known = set(labels.ids)
        shared = {name: len(known.intersection(ids)) for name, ids in self._id_columns.items()}
        return next((name for name, count in shared.items() if 2 * count > len(known)), None)

    @cached_property
    def _id_columns(self) -> dict[str, tuple[str | None, ...]]:
        """The columns that may identify rows, whether or not they are concepts."""
        header = self.table.header
        places = [place for place, name in enumerate(header) if not place or is_id_name(name)][:10]
        with file_errors(self.table.where):
            cells, _ = self.table.read(places)
        return {
            header[place]: tuple(
                map(
                    id_text,
                    column.tolist() if isinstance(column, pd.Series) else column.to_pylist(),
                )
            )
            for place, column in zip(places, cells, strict=True)
            if header[place] and _may_identify(header[place], column)
        }

    def _check_unlabelled_layer(self, source: Any) -> None:
        is_file = is_table_path(source) or isinstance(source, Table)
        if self.id is not None:
            (self.notes.warn if is_file else self.notes.add)(
                f"The activations have no {self.id!r}, so they are matched to the concepts by "
                "position."
            )
        if index_labels(self.frame.index) is None:
            return
        is_table = is_file or isinstance(source, pd.DataFrame | pd.Series)
        # R counts its rows from 1.
        if is_table and (self._is_shuffled() or self._is_shuffled(first=1)):
            self.notes.warn(
                "The index of the concepts holds the row numbers of the activations in another "
                "order, but a default index is no label, so rows are matched by position. If the "
                "concepts were sorted or shuffled on their own, restore their order, as with "
                f"sort_index(), or give both an id column and pass {arg('id')}."
            )
        elif self.id is None:
            self.notes.add(
                "The activations have no row labels, so they are matched to the concepts by "
                "position, not by the concepts' index."
            )


def _needs_id(name: str, labels: Labels) -> InputError:
    return InputError(
        f"The ids of {labels.where} are in column {name!r} of the concepts, but the rows differ in "
        f"their order or labels. Pass {arg('id', name)} to join on them."
    )


def _may_identify(name: str, column: Any) -> bool:
    """Ages can overlap with row numbers by chance, so numbers need a telling name."""
    first = column.iloc[0] if isinstance(column, pd.Series) else column[0].as_py()
    return is_id_name(name) or not is_number(id_text(first) or "0")


def _index_of(source: pd.DataFrame | pd.Series, where: str) -> Labels | None:
    index = index_labels(source.index)
    return None if index is None else Labels(as_ids(index, where, unique=False), where)


def _row_numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _is_identity(rows: Rows, layer: Layer) -> bool:
    return np.array_equal(rows, np.arange(layer.n_rows))
