"""An encoded concept, and the way to it from one complete column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, arg, private, unknown_name
from icon_stats.core.basis import bends, block_basis, factor_basis, joint_basis, number_basis
from icon_stats.core.types import Floats, Indices
from icon_stats.data.ids import id_text, natural_key
from icon_stats.data.tables.frames import describe_row, text_problem
from icon_stats.data.tables.source import as_names, column_name

Kind = Literal["numeric", "binary", "factor", "ordered", "date", "spline", "group", "term"]

UNEXPLAINED = "(unexplained)"
"""The label of the share that no concept explains. No concept may have this name."""
MAX_CONCEPT_COLUMNS = 2000


@dataclass(frozen=True)
class Concept:
    """One concept, encoded.

    Attributes
    ----------
    basis : ndarray, shape (n, df)
        Centred float64 columns that span the concept, with ``basis.T @ basis / n`` the
        identity. A constant concept has no columns.
    values : ndarray, shape (n,), or None
        The numbers of a numeric concept, or the days since 1970 of a date.
    codes : ndarray, shape (n,), or None
        For a binary, factor or ordered concept, each row's position in `levels`.
    levels : tuple of str
        The levels that occur in the rows used.
    present : ndarray, shape (n,), or None
        If gaps were filled, the rows that had a value. `basis` then spans "is missing" too, and
        the gaps in `values` and `codes` hold the mean and the commonest level.
    """

    name: str
    kind: Kind
    basis: NDArray[np.float64]
    values: NDArray[np.float64] | None = None
    codes: NDArray[np.intp] | None = None
    levels: tuple[str, ...] = ()
    present: NDArray[np.bool_] | None = None

    @property
    def df(self) -> int:
        return int(self.basis.shape[1])


@dataclass(frozen=True)
class Gaps:
    """The concepts' columns as numbers with NaN, for multiple imputation.

    Attributes
    ----------
    values : ndarray, shape (n, c)
        Codes for the columns that `is_factor` marks. Those that `is_curved` marks enter the fit
        through a spline or a transform.
    products : ndarray, shape (n, k)
        The terms that are made of several columns, none of which has gaps.
    encode : callable
        From `values` with its gaps filled to the concepts.
    """

    values: NDArray[np.float64]
    is_factor: NDArray[np.bool_]
    is_curved: NDArray[np.bool_]
    products: NDArray[np.float64]
    encode: Callable[[NDArray[np.float64]], tuple[Concept, ...]]


def is_straight(concept: Concept) -> bool:
    """Whether the concept entered as a straight line that could bend."""
    return concept.kind in ("numeric", "date") and concept.df == 1


def curve(
    concepts: Sequence[Concept], curved: bool | list[str], groups: Mapping[str, list[str]]
) -> list[Concept]:
    """Give the concepts that `curved` names, or the members of such a group, their bends."""
    by_name = {concept.name: concept for concept in concepts}
    chosen = set(by_name) if curved is True else set()
    for name in curved if isinstance(curved, list) else ():
        if name not in by_name and name not in groups:
            raise unknown_name("concept", name, [*by_name, *groups])
        members = groups.get(name, [name])
        if not any(by_name[member].kind in ("numeric", "date", "spline") for member in members):
            raise InputError(
                f"{arg('curved')} takes numbers and dates, and {name!r} is of the type "
                f"{by_name[members[0]].kind!r}. Take it out of {arg('curved')}."
            )
        chosen.update(members)
    return [_spline(c) if c.name in chosen and is_straight(c) else c for c in concepts]


def _spline(concept: Concept) -> Concept:
    basis = joint_basis([concept.basis, block_basis(bends(concept.basis[:, 0]))])
    return Concept(concept.name, "spline", basis, concept.values)


def read_groups(groups: Any, reserved: Mapping[str | None, str]) -> dict[str, list[str]]:
    """Check the argument `groups`. `reserved` gives the role of columns that may be in none."""
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        raise InputError(
            "groups must map each group's name to its columns, as in {'cognition': ['memory', "
            f"'speed']}}. For repeated measurements of one person, use {arg('cluster')}."
        )
    checked: dict[str, list[str]] = {}
    owners: dict[str, str] = {}
    for label, columns in groups.items():
        name, members = column_name(label), as_names(columns, "groups")
        if not name or not members or name in checked:
            raise InputError(f"The group {name!r} needs a name of its own and at least one column.")
        for member in members:
            if member in reserved:
                raise InputError(
                    f"Column {member!r} is the {reserved[member]}. Take it out of group {name!r}."
                )
            if owners.setdefault(member, name) != name:
                raise InputError(
                    f"Column {member!r} is in the groups {owners[member]!r} and {name!r}. Keep it "
                    "in one."
                )
        checked[name] = members
    return checked


def merge_groups(concepts: Sequence[Concept], groups: Mapping[str, list[str]]) -> list[Concept]:
    """Replace each group's members by one concept, where the first of them stood."""
    by_name = {concept.name: concept for concept in concepts}
    owners = {member: name for name, members in groups.items() for member in members}
    for name in groups:
        if name in by_name and name not in owners:
            raise InputError(f"The group {name!r} has the name of another concept. Rename it.")
    merged: dict[str, Concept] = {}
    for concept in concepts:
        name = owners.get(concept.name, concept.name)
        if concept.name not in owners:
            merged[name] = concept
        elif name not in merged:
            basis = joint_basis([by_name[member].basis for member in groups[name]])
            merged[name] = Concept(name, "group", basis)
    return list(merged.values())


def to_concept(name: str, series: pd.Series, *, categorical: bool = False, notes: Notes) -> Concept:
    """Encode a column as `load_table` returns it, with no missing values.

    >>> concept = to_concept("site", pd.Series(list("abcabc")), notes=Notes())
    >>> concept.kind, concept.df, concept.levels
    ('factor', 2, ('a', 'b', 'c'))
    """
    refuse_infinite(name, series)
    if is_factor(series, categorical):
        return _factor(name, series, categorical, notes)
    if series.dtype.kind == "M":
        elapsed = (series - series.min()) / pd.Timedelta(days=1)
        return Concept(name, "date", number_basis(elapsed.to_numpy()), values=as_days(series))
    return _numeric(name, series)


def on_rows(concept: Concept, rows: Indices) -> Concept:
    """A column's concept on some of its rows, without the levels that those lack."""
    if np.array_equal(rows, np.arange(len(concept.basis))):
        return concept
    values = None if concept.values is None else concept.values[rows]
    if concept.codes is None:
        basis = number_basis(concept.basis[rows, 0]) if concept.df else concept.basis[rows]
        return replace(concept, basis=basis, values=values)
    used, codes = np.unique(concept.codes[rows], return_inverse=True)
    refuse_identifier(concept.name, len(used), len(rows))
    basis = factor_basis(codes) if values is None else number_basis(values)
    kind: Kind = "binary" if len(used) == 2 else concept.kind
    return Concept(concept.name, kind, basis, values, codes, tuple(concept.levels[k] for k in used))


def is_factor(series: pd.Series, categorical: bool) -> bool:
    """Whether the column is encoded by its levels."""
    declared = categorical or isinstance(series.dtype, pd.CategoricalDtype)
    return declared or series.dtype.kind not in "iufM"


def as_days(series: pd.Series) -> Floats:
    """Times as days since 1970."""
    if series.dt.tz is not None:
        series = series.dt.tz_convert(None)
    days = (series.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return np.asarray(days, np.float64)


def level_codes(series: pd.Series) -> tuple[Indices, tuple[str, ...]]:
    """Each row's level (-1 if missing), and the levels that occur, in their natural order."""
    is_text = series.dtype.kind == "O" and not isinstance(series.dtype, pd.CategoricalDtype)
    codes, values = pd.factorize(series, sort=not is_text)
    levels = [id_text(value) or "" for value in values.tolist()]
    if not is_text:
        return codes, tuple(levels)
    order = sorted(range(len(levels)), key=lambda place: natural_key(levels[place]))
    ranks = np.append(np.argsort(order), -1).astype(np.intp)
    return ranks[codes], tuple(levels[place] for place in order)


def refuse_identifier(name: str, n_levels: int, n_rows: int) -> None:
    """Refuse a factor with nearly one level per row, which would explain any layer."""
    if n_levels > max(n_rows / 2, 2) and (n_levels > 12 or n_levels >= 0.8 * n_rows):
        raise InputError(
            f"Column {name!r} has {n_levels:,} levels in {n_rows:,} rows, nearly one for each row, "
            "as an identifier or free text has. As a concept it would explain any layer. Pass it "
            f"as {arg('id')} or {arg('cluster')}, merge its levels, or leave it out."
        )


def refuse_too_many(count: int, what: str) -> None:
    """Refuse more concept columns than the limit."""
    if count > MAX_CONCEPT_COLUMNS:
        raise InputError(
            f"{what} would take {count:,} concept columns, and the limit is "
            f"{MAX_CONCEPT_COLUMNS:,}. Pick fewer concepts, or merge the levels of large factors."
        )


def refuse_infinite(name: str, series: pd.Series) -> None:
    """Refuse a column that holds an infinite number."""
    if series.dtype.kind == "f" and (infinite := np.isinf(series.to_numpy())).any():
        raise InputError(
            f"Column {name!r} is infinite in {describe_row(series, int(infinite.argmax()))}. "
            f"Correct the value, or mark it as missing with {arg('na_values', ['inf', '-inf'])}."
        )


def _numeric(name: str, series: pd.Series) -> Concept:
    numbers = series.to_numpy(getattr(series.dtype, "numpy_dtype", None))
    basis, values = number_basis(numbers), numbers.astype(np.float64)
    if basis.shape[1] and len(set(numbers[:8].tolist())) <= 2:
        low, high = numbers.min(), numbers.max()
        if ((is_high := numbers == high) | (numbers == low)).all():
            levels = (str(id_text(low)), str(id_text(high)))
            return Concept(name, "binary", basis, values, is_high.astype(np.intp), levels)
    return Concept(name, "numeric", basis, values)


def _factor(name: str, series: pd.Series, categorical: bool, notes: Notes) -> Concept:
    typed = isinstance(series.dtype, pd.CategoricalDtype)
    # R and Parquet can turn a column of numbers with one stray cell into a factor unasked.
    if typed and not categorical and (problem := text_problem(name, series)):
        notes.add(
            f"{private(problem.message)} As {name!r} is declared a factor, it is used as one."
        )
    codes, levels = level_codes(series)
    refuse_identifier(name, len(levels), len(series))
    refuse_too_many(len(levels) - 1, f"Column {name!r}")
    is_ordered = typed and series.cat.ordered
    kind: Kind = "binary" if len(levels) == 2 else "ordered" if is_ordered else "factor"
    return Concept(name, kind, factor_basis(codes), codes=codes, levels=levels)
