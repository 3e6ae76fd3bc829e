"""Reading the one table that a validation test takes, typed as `fit` would type it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._errors import InputError, Notes, quoted, unknown_name
from icon_stats.checks.sampling import Floats, Positions
from icon_stats.design.basis import joint_basis
from icon_stats.design.columns import to_concept
from icon_stats.design.grouping import read_groups
from icon_stats.design.model import Concept
from icon_stats.io.ids import as_ids, id_text
from icon_stats.io.tables import load_table, open_table
from icon_stats.io.tables.missing import NaValues
from icon_stats.io.tables.source import as_names

NO_VARIATION = "the concept does not vary"
_FEW_CLUSTERS = 30
_TRUTH = {"false": "0", "true": "1"}


def column_names(option: str, value: object) -> list[str]:
    """An option that names at least one column."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if isinstance(value, pd.DataFrame) or not all(isinstance(item, str) for item in items):
        raise InputError(
            f"{option} takes the names of columns; got a {type(value).__name__}. Values go into "
            "the table as a column."
        )
    if not items:
        raise InputError(f"{option} is empty. Name at least one column.")
    return as_names(items, option)


def column_name(option: str, value: object) -> str:
    """An option that names exactly one column."""
    name, *others = column_names(option, value)
    if others:
        raise InputError(f"{option} takes one column; got {quoted([name, *others])}.")
    return name


def check_between(option: str, value: object, low: float = 0, high: float = np.inf) -> float:
    """A number strictly between two others."""
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    limits = [f" above {low:g}"] * (low > -np.inf) + [f" below {high:g}"] * (high < np.inf)
    raise InputError(f"{option} must be a number{' and'.join(limits)}; got {value!r}.")


def class_names(column: "pd.Series[Any]") -> NDArray[np.object_]:
    """A complete column's values as text that is the same for 1, 1.0, "1" and True."""
    codes, values = pd.factorize(column)
    names = [str(id_text(item)) for item in values]
    return np.array([_TRUTH.get(name.casefold(), name) for name in names], dtype=object)[codes]


@dataclass(frozen=True)
class Sample:
    """The rows that have an outcome, every prediction and a cluster.

    Attributes
    ----------
    positions : ndarray, shape (n,)
        Where each row stands in the user's table.
    members : mapping
        Each concept's columns.
    """

    table: pd.DataFrame
    positions: Positions
    outcome: Concept
    folds: tuple[str, ...]
    members: Mapping[str, Sequence[str]]
    categorical: frozenset[str]
    clusters: Positions | None
    notes: Notes

    def concept(self, name: str) -> tuple[Positions, Concept | None]:
        """The rows that have this concept, and the concept on them unless it is constant."""
        columns = self.table[list(self.members[name])]
        rows = np.flatnonzero(columns.notna().all(axis=1))
        if missing := len(columns) - len(rows):
            self.notes.warn(
                f"{name!r} is missing in {missing:,} of {len(columns):,} rows, which are left out "
                "for it."
            )
        if len(rows) < 2:
            return rows, None
        parts = [
            to_concept(
                column,
                columns[column].iloc[rows],
                categorical=column in self.categorical,
                notes=self.notes,
            )
            for column in self.members[name]
        ]
        concept = parts[0]
        if len(parts) > 1:
            concept = Concept(name, "group", joint_basis([part.basis for part in parts]))
        return rows, concept if concept.df else None

    def numbers(self, fold: str) -> Floats | None:
        """A prediction's values, or None if it is not a column of numbers."""
        column = self.table[fold]
        if not pd.api.types.is_numeric_dtype(column):
            return None
        values: Floats = column.to_numpy(np.float64)
        if not np.isfinite(values).all():
            row = self.positions[np.isfinite(values).argmin()]
            raise InputError(
                f"The prediction {fold!r} is infinite in row {row} (counting from 0). Correct it, "
                "or leave that row out."
            )
        return values


def read_sample(
    data: Any,
    *,
    outcome: object,
    folds: Sequence[str],
    concepts: Sequence[str],
    required: Sequence[str] = (),
    groups: object = None,
    cluster: str | None = None,
    categorical: object = (),
    id: str | None = None,
    na_values: Any = None,
    date_format: str | None = None,
    notes: Notes,
) -> Sample:
    """Read and check the columns of a test. Rows that lack a `required` one are dropped too."""
    target = column_name("outcome", outcome)
    units = [] if cluster is None else [column_name("cluster", cluster)]
    factors = as_names(categorical, "categorical")
    grouped = read_groups(groups, {})
    members = {name: grouped.get(name, [name]) for name in concepts}
    tested = [column for columns in members.values() for column in columns]
    if target in folds:
        raise InputError(f"{target!r} is both the outcome and a prediction. Name two columns.")
    if clash := [name for name in tested if name in (target, *folds)]:
        raise InputError(
            f"{quoted(clash)} cannot be tested as a concept, being the outcome or a prediction. "
            "Leave it out of the concepts."
        )

    needed = list(dict.fromkeys([target, *folds, *units, *required]))
    source = open_table(data)
    for name in (*factors, *NaValues(na_values).by_column):
        if name not in source.header:
            raise unknown_name("column", name, source.names)
    table = load_table(
        source,
        id=id,
        na_values=na_values,
        date_format=date_format,
        columns=[*needed, *tested],
        categorical=[*factors, *(name for name in units if name not in tested)],
        strict=True,
        notes=notes,
    )
    if id is not None:
        if id not in (*table.columns, *table.index.names):
            raise unknown_name("column", id, source.names)
        ids = table[id] if id in table else table.index.get_level_values(id)
        table = table.set_axis(pd.Index(as_ids(ids, f"column {id!r}")))
    positions = _complete_rows(table[needed], notes)
    table = table.iloc[positions]

    typed = to_concept(target, table[target], categorical=target in factors, notes=notes)
    if not typed.df:
        raise InputError(f"The outcome {target!r} has one value only, so nothing can be tested.")
    clusters = pd.factorize(table[units[0]])[0] if units else None
    if clusters is not None and clusters.max() + 1 < _FEW_CLUSTERS:
        notes.warn(
            f"{units[0]!r} has only {clusters.max() + 1} clusters, so the test can detect little. "
            "cluster= is for repeated units such as people; test a site as a concept."
        )
    return Sample(
        table, positions, typed, tuple(folds), members, frozenset(factors), clusters, notes
    )


def _complete_rows(table: pd.DataFrame, notes: Notes) -> Positions:
    gaps = table.isna()
    positions = np.flatnonzero(~gaps.any(axis=1))
    lacking = quoted(table.columns[gaps.any()])
    if len(positions) < 2:
        way_out = (
            f"Values are missing in {lacking}. If each fold predicts different rows, merge the "
            "predictions into one column."
        )
        raise InputError(
            f"{len(positions)} of the {len(table):,} rows can be used. "
            + (way_out if lacking else "Give a table with more rows.")
        )
    if dropped := len(table) - len(positions):
        notes.warn(f"{dropped:,} of {len(table):,} rows are left out: they lack {lacking}.")
    return positions
