"""The rows of the one table that a test of predictions takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.core.types import Floats, Indices
from icon_stats.design.cohort import open_cohort, read_cohort, require_columns
from icon_stats.design.columns import to_concept
from icon_stats.design.groups import merge_groups, read_groups
from icon_stats.design.incomplete import complete_rows
from icon_stats.design.model import Concept
from icon_stats.design.options import TableOptions
from icon_stats.io.ids import id_text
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
    positions: Indices
    outcome: Concept
    folds: tuple[str, ...]
    members: Mapping[str, Sequence[str]]
    categorical: frozenset[str]
    clusters: Indices | None
    notes: Notes

    def concept(self, name: str) -> tuple[Indices, Concept | None]:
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
        (concept,) = merge_groups(parts, {name: list(self.members[name])} if len(parts) > 1 else {})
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
    options: TableOptions,
    notes: Notes,
    *,
    outcome: object,
    folds: Sequence[str],
    concepts: Sequence[str],
    required: Sequence[str] = (),
) -> Sample:
    """Read and check the columns of a test. Rows that lack a `required` one are dropped too."""
    target, factors = column_name("outcome", outcome), options.factors
    grouped = read_groups(options.groups, {})
    members = {name: grouped.get(name, [name]) for name in concepts}
    tested = [column for columns in members.values() for column in columns]
    if target in folds:
        raise InputError(f"{target!r} is both the outcome and a prediction. Name two columns.")
    if clash := [name for name in tested if name in (target, *folds)]:
        raise InputError(
            f"{quoted(clash)} cannot be tested as a concept, being the outcome or a prediction. "
            "Leave it out of the concepts."
        )

    source = open_cohort(data, options)
    require_columns([*factors, *NaValues(options.na_values).by_column], source.header)
    columns = list(dict.fromkeys([target, *folds, *required, *tested]))
    cohort = read_cohort(source, options, notes, concepts=columns, factors=factors)
    needed = list(dict.fromkeys([target, *folds, *filter(None, [options.cluster]), *required]))
    positions = np.flatnonzero(complete_rows(cohort.frame[needed].isna(), notes, None))
    table = cohort.labelled().iloc[positions]

    typed = to_concept(target, table[target], categorical=target in factors, notes=notes)
    if not typed.df:
        raise InputError(f"The outcome {target!r} has one value only, so nothing can be tested.")
    clusters = cohort.clusters(positions)
    if clusters is not None and clusters.max() + 1 < _FEW_CLUSTERS:
        notes.warn(
            f"{options.cluster!r} has only {clusters.max() + 1} clusters, so the test can detect "
            "little. cluster= is for repeated units such as people; test a site as a concept."
        )
    return Sample(
        table, positions, typed, tuple(folds), members, frozenset(factors), clusters, notes
    )
