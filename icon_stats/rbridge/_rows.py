"""R's row numbers and ``subset``, settled before the inputs are joined.

``predict`` and ``fitted`` name their values after the rows of a data frame, which are mostly just
numbered. Such names look like ids, and joining them to a column of ids pairs the wrong people.
"""

import re
from collections import Counter
from collections.abc import Callable
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import icon_stats
from icon_stats._util.errors import InputError, Notes, arg, quoted, warned
from icon_stats.data.ids import id_text
from icon_stats.data.layers.activations import LONE_LAYER, as_layers
from icon_stats.data.layers.layer import ArrayLayer, Layer
from icon_stats.data.tables.source import CellOptions

LAYERS = ("activations", "gradients")
_VECTORS = ("outcome", "weights")
_ROW_NUMBER = re.compile(r"[1-9]\d{0,8}")
_ONE_FOR_EACH = (
    "predict(model, newdata = concepts) gives one value for each row of the concepts, and "
    "na.action = na.omit leaves out the rows where it is NA. If the rows correspond already, "
    "remove the names with unname()."
)


def aligned(
    arguments: dict[str, Any], subset: Any, complete_layers: bool | None, *, gradients: bool
) -> dict[str, Any]:
    """The arguments on the rows of `subset`, with names that are row numbers made into labels.

    With `complete_layers`, a row that is NA in a layer in memory is left out too. `gradients`
    says that the function would use those of a store.
    """
    given: Any = arguments.get("concepts")
    tables = given if isinstance(given, list) else [given]
    if not isinstance(tables[0], pd.DataFrame) or "activations" not in arguments:
        return arguments
    names = [name for name in LAYERS if arguments.get(name) is not None]
    names += [name for name in _VECTORS if isinstance(arguments.get(name), pd.Series | np.ndarray)]
    with warned() as notes:
        rows = _Rows(tables[0], arguments, subset, notes)
        inputs = {name: _each(rows.relabelled, arguments[name], name) for name in names}
    for name in {*LAYERS} & inputs.keys() if complete_layers else ():
        _each(rows.drop_incomplete, inputs[name], name)
    if not rows.keep.all():
        store = inputs.get("gradients", inputs.get("activations")) if gradients else None
        if isinstance(store, str) and Path(store).expanduser().is_dir():
            store = icon_stats.open_store(store)
        if isinstance(store, icon_stats.Store) and store.gradients:
            inputs["gradients"] = {key: dict(found) for key, found in store.gradients.items()}
        for name, value in inputs.items():
            inputs[name] = _each(rows.cut_layer if name in LAYERS else rows.cut, value, name)
    tables = [rows.cut_table(table) for table in tables]
    return arguments | inputs | {"concepts": tables if isinstance(given, list) else tables[0]}


def _each(change: Callable[[Any, str], Any], value: Any, name: str) -> Any:
    """An input, or each one in a named list, after a change that is told its name."""
    if isinstance(value, dict):
        return {key: _each(change, item, key) for key, item in value.items()}
    return change(value, LONE_LAYER if name == "activations" else name)


class _Rows:
    """The rows of the concepts, and those among them that are kept."""

    def __init__(self, table: pd.DataFrame, options: Any, subset: Any, notes: Notes) -> None:
        self.table, self.notes = table, notes
        id = options.get("id")
        self.id = id if isinstance(id, str) and list(table).count(id) == 1 else None
        as_is, codes = options.get("as_is", ()), options.get("na_values")
        self.reading = CellOptions(id=self.id, as_is=as_is, na_values=codes)
        self.inner = options.get("join") == "inner"
        self.automatic = isinstance(table.index, pd.RangeIndex)
        self.unlabelled = self.automatic and self.id is None
        self.keep = np.ones(len(table), bool) if subset is None else np.array(subset, bool)
        self.numbered = self.by_position = False

    @cached_property
    def names(self) -> list[str]:
        """The row names, as R shows them."""
        return _numbers(len(self.table)) if self.automatic else list(map(str, self.table.index))

    @cached_property
    def keys(self) -> list[str]:
        """What an input's labels are joined to."""
        return self.names if self.id is None else _texts(self.table[self.id])

    def relabelled(self, source: Any, name: str) -> Any:
        """An input whose names, if they are row numbers or groups, are now the rows' keys."""
        labels = None if self._id_column(source) else _labels(source)
        if labels is None:
            return source
        if len(set(labels)) < len(labels):
            keys = self._keys_of_groups(labels, name)
        elif all(map(_ROW_NUMBER.fullmatch, labels)) and self._may_be_numbers(labels):
            keys = self._keys_of_numbers(labels, name)
        else:
            self.by_position |= self.unlabelled
            return source
        self.numbered = True
        if isinstance(source, Layer):
            source = copy(source)
            source.ids = tuple(keys)
            return source
        return source.set_axis(pd.Index(keys, name=self.id))

    def _keys_of_groups(self, labels: list[str], name: str) -> list[str]:
        """A mixed model's fitted values are named by group. Such names can only check an order."""
        columns = {column: _texts(cells) for column, cells in self.table.items()}
        groups = [column for column, cells in columns.items() if Counter(cells) == Counter(labels)]
        if labels in columns.values() or (len(labels) == len(self.table) and not groups):
            if groups or self.id is None:
                return self.keys
            cause = f"they are not the ids in column {self.id!r}"
        elif groups:
            cause = f"column {groups[0]!r} has them in another order"
        else:
            cause = f"there are {len(labels):,} for the {len(self.table):,} rows of the concepts"
        repeated = quoted([label for label, count in Counter(labels).items() if count > 1], 2)
        raise InputError(
            f"The names of {name!r} repeat ({repeated}), as those of a mixed model's values do, "
            f"and {cause}. {_ONE_FOR_EACH}"
        )

    def _keys_of_numbers(self, labels: list[str], name: str) -> list[str]:
        """The keys that whole numbers stand for, whether they are ids or row numbers."""
        if self.reading.is_real(name) or labels == self.keys:
            return labels
        as_rows, whole = self._accounts_for(labels, self.names), len(labels) == len(self.table)
        like_keys = not self.unlabelled and not set(labels).isdisjoint(self.keys)
        key_of = dict(zip(self.names, self.keys, strict=True))
        if like_keys and self.id and any(key_of.get(label) != label for label in labels):
            as_ids = self._accounts_for(labels, self.keys)
            if as_rows and not as_ids:
                return self._joined_on_names(labels, name)
            only_ids = self.inner and set(labels) <= set(self.keys) and set(labels) - {*self.names}
            if not as_rows and (as_ids or only_ids) and labels != _numbers(len(labels)):
                return labels
        elif labels == self.names or (as_rows and (like_keys or not whole or not self.automatic)):
            return self._joined_on_names(labels, name)
        elif whole and any(_texts(cells) == labels for _, cells in self.table.items()):
            return self.keys
        elif like_keys and self.inner and not self._numbered_anew(labels):
            return labels
        elif whole and self.unlabelled and not as_rows and not self._is_in_a_column(labels):
            return self.keys
        raise InputError(
            f"The names of {name!r} ({', '.join(labels[:3])}, ...) may be ids or only row numbers, "
            "as predict() gives them, and nothing shows which rows of the concepts they stand for. "
            f"{_ONE_FOR_EACH} If they are the concepts' row names, or ids in the column that "
            f"{arg('id')} names, pass {arg('as_is', name)}."
        )

    def _joined_on_names(self, labels: list[str], name: str) -> list[str]:
        """Join on the row names, leaving out the rows that the model left out."""
        if labels == _numbers(len(self.table)) != self.names:
            self.notes.warn(
                "The row names of the concepts show that they were sorted or shuffled. The names "
                f"of {name!r} are 1, 2, 3, ... and it is joined on them, which is right only if it "
                "was made before that. If it is in the concepts' present order, use unname()."
            )
        present = pd.Index(self.names).isin(labels)
        if lost := int((self.keep & ~present).sum()):
            self.notes.warn(
                f"The names of {name!r} are the row numbers of the concepts, less {lost:,} with "
                "missing values, as predict() gives them. The rows that it lacks are left out."
            )
        self.keep &= present
        return [self.keys[place] for place in pd.Index(self.names).get_indexer(pd.Index(labels))]

    def _numbered_anew(self, labels: list[str]) -> bool:
        """Whether the rows that the labels lack are mostly the last ones, and so no sample."""
        last = max(map(int, labels))
        lacking = [int(key) > last for key in {*self.keys} - {*labels} if key.isdecimal()]
        return 2 * sum(lacking) > len(lacking)

    def _is_in_a_column(self, labels: list[str]) -> bool:
        unique = (_texts(cells) for _, cells in self.table.items() if cells.is_unique)
        return any(2 * len(set(labels) & set(cells)) > len(labels) for cells in unique)

    def _accounts_for(self, labels: list[str], keys: list[str]) -> bool:
        """Whether the labels are these keys, less rows that are not kept or that have an NA.

        The NA must be in a column that the labelled rows all have, as after ``na.omit``. Row
        numbers of another table would hardly skip just those rows.
        """
        present = pd.Index(keys).isin(labels)
        if not set(labels) <= set(keys):
            return False
        if not (absent := self.keep & ~present).any():
            return True
        gaps = self.table.isna().to_numpy()
        return bool(gaps[absent][:, ~gaps[present].any(axis=0)].any(axis=1).all())

    def _may_be_numbers(self, labels: list[str]) -> bool:
        """Row numbers start near 1, however many of them were left out."""
        numbers = list(map(int, labels))
        return set(labels) <= set(self.names) or min(numbers) * len(numbers) <= 10 * max(numbers)

    def _id_column(self, source: Any) -> bool:
        return isinstance(source, pd.DataFrame) and list(source).count(self.id) == 1

    def _owners(self, source: Any, name: str) -> NDArray[np.intp]:
        """For each row of an input, its row in the concepts, or -1."""
        labels = _texts(source[self.id]) if self._id_column(source) else _labels(source)
        if labels is None or (self.by_position and not set(labels) <= set(self.keys)):
            if len(source) != len(self.table):
                raise InputError(
                    f"There are {len(source):,} rows in {name!r} but {len(self.table):,} in the "
                    "concepts. Rows without names are matched by position, before `subset` or "
                    "`na.action` leaves any out, so give all of them."
                )
            return np.arange(len(source))
        keys = self.keys if not set(labels).isdisjoint(self.keys) else self.names
        places = {key: place for place, key in enumerate(keys)}
        # An id that is repeated must not be lost with the row that is left out.
        places |= {key: place for place, key in enumerate(keys) if self.keep[place]}
        return np.array([places.get(label, -1) for label in labels], np.intp)

    def drop_incomplete(self, source: Any, name: str) -> None:
        """Leave out the rows in which a layer in memory has an NA."""
        if isinstance(source, np.ndarray | pd.DataFrame | pd.Series | ArrayLayer):
            values = np.asarray(source) if isinstance(source, Layer) else source
            gaps = np.asarray(pd.isna(values)).reshape(len(source), -1).any(axis=1)
            owners = self._owners(source, name)[gaps] if gaps.any() else np.array([], np.intp)
            self.keep[owners[owners >= 0]] = False

    def cut_layer(self, source: Any, name: str) -> Any:
        """A layer without the rows that are not kept. A message still finds a row's first place."""
        if isinstance(source, pd.DataFrame):
            return self.cut(source, name)
        if isinstance(source, np.ndarray) and source.dtype.kind in "biuf":
            source = ArrayLayer(source)
        if isinstance(source, Layer):
            return _KeptRows(source.take(self._kept(source, name)))
        layers = as_layers(source, self.reading, Notes())
        if not isinstance(source, pd.Series):
            self.by_position |= self.unlabelled and any(layer.ids for layer in layers.values())
        return _each(self.cut_layer, layers.get(LONE_LAYER) or dict(layers), name)

    def cut(self, source: Any, name: str) -> Any:
        """A vector or a table without the rows that are not kept."""
        kept = source.take(self._kept(source, name), axis=0)
        is_bare = isinstance(getattr(source, "index", None), pd.RangeIndex)
        return kept.reset_index(drop=True) if is_bare else kept

    def _kept(self, source: Any, name: str) -> NDArray[np.intp]:
        owners = self._owners(source, name)
        return np.flatnonzero((owners < 0) | self.keep[owners])

    def cut_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows that are kept, under R's numbers where an input or a message needs them."""
        if self.by_position and not self.numbered:
            return table[self.keep].reset_index(drop=True)
        if self.automatic and ((self.numbered and self.id is None) or not self.keep.all()):
            table = table.set_axis(self.names)
        return table if self.keep.all() else table[self.keep]


class _KeptRows(Layer):
    """Some rows as a whole layer. A function would take a `RowSubset` for its own, and undo it."""

    def __init__(self, rows: Layer) -> None:
        self._rows, self.fresh_blocks = rows, rows.fresh_blocks
        self.shape, self.dtype, self.ids = rows.shape, rows.dtype, rows.ids
        self.names, self.is_sparse = rows.names, rows.is_sparse

    def block(self, start: int, stop: int) -> NDArray[Any]:
        return self._rows.block(start, stop)

    def describe_row(self, row: int) -> str:
        return self._rows.describe_row(row)


def _labels(source: Any) -> list[str] | None:
    if isinstance(source, Layer):
        return None if source.ids is None else list(source.ids)
    if isinstance(source, pd.DataFrame | pd.Series) and not isinstance(source.index, pd.RangeIndex):
        return _texts(source.index)
    return None


def _texts(values: Any) -> list[str]:
    return [str(id_text(value)) for value in values.tolist()]


def _numbers(count: int) -> list[str]:
    return [str(row + 1) for row in range(count)]
