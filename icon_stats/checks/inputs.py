"""Reading the one table that a validation test takes, typed as `fit` would type it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._errors import InputError, Notes, quoted
from icon_stats.checks.sampling import Floats, Positions
from icon_stats.design.basis import joint_basis
from icon_stats.design.columns import to_concept
from icon_stats.design.model import Concept
from icon_stats.io.ids import as_ids, id_text
from icon_stats.io.tables import load_table

NO_VARIATION = "the concept does not vary"
_FEW_CLUSTERS = 30


def as_names(option: str, value: object, *, required: bool = True) -> list[str]:
    """One column name or several, as a list."""
    one = isinstance(value, str) or not isinstance(value, Iterable)
    names = [] if value is None else [value] if one else list(value)  # type: ignore[call-overload]
    if isinstance(value, pd.DataFrame) or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"{option} takes column names; got a {type(value).__name__}. Add the values to the "
            "table as a column, and give its name."
        )
    if required and not names:
        raise InputError(f"{option} is empty. Name at least one column.")
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise InputError(f"{option} names {quoted(repeated)} more than once.")
    return [str(name) for name in names]


def as_name(option: str, value: object) -> str:
    """Exactly one column name."""
    name, *others = as_names(option, value)
    if others:
        raise InputError(f"{option} takes one column; got {quoted([name, *others])}.")
    return name


def as_groups(groups: object) -> dict[str, list[str]]:
    """The columns that count as one concept, by its name."""
    if groups is not None and not isinstance(groups, Mapping):
        raise InputError('groups must be a mapping, such as {"cognition": ["memory", "speed"]}.')
    return {name: as_names(f"groups[{name!r}]", each) for name, each in (groups or {}).items()}


def check_between(option: str, value: object, low: float = 0, high: float = np.inf) -> float:
    """A number strictly between two others."""
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    limits = [f" above {low:g}"] * (low > -np.inf) + [f" below {high:g}"] * (high < np.inf)
    raise InputError(f"{option} must be a number{' and'.join(limits)}; got {value!r}.")


def class_names(column: "pd.Series[Any]") -> NDArray[np.object_]:
    """A complete column's values as text that is the same for 1, 1.0, "1" and True."""
    codes, values = pd.factorize(column)
    names = [id_text(int(item) if isinstance(item, bool | np.bool_) else item) for item in values]
    return np.array(names, dtype=object)[codes]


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
            for column in columns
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
    groups: Mapping[str, Sequence[str]] | None = None,
    cluster: str | None = None,
    categorical: object = (),
    id: str | None = None,
    na_values: Any = None,
    date_format: str | None = None,
    notes: Notes,
) -> Sample:
    """Read and check the columns of a test. Rows that lack a `required` one are dropped too."""
    target = as_name("outcome", outcome)
    units = [] if cluster is None else [as_name("cluster", cluster)]
    factors = as_names("categorical", categorical, required=False)
    members = {name: (groups or {}).get(name, [name]) for name in concepts}
    tested = [column for columns in members.values() for column in columns]
    if target in folds:
        raise InputError(f"{target!r} is both the outcome and a prediction. Name two columns.")
    if clash := [name for name in tested if name in (target, *folds)]:
        raise InputError(
            f"{quoted(clash)} cannot be tested as a concept, being the outcome or a prediction. "
            "Leave it out of the concepts."
        )

    needed = list(dict.fromkeys([target, *folds, *units, *required]))
    columns = list(dict.fromkeys([*needed, *tested, *factors]))
    table = load_table(
        data, id=id, na_values=na_values, date_format=date_format, columns=columns, notes=notes
    )
    if id is not None:
        table = table.set_axis(pd.Index(as_ids(table[id], f"column {id!r}")))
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
