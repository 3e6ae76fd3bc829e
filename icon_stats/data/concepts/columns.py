"""From one complete column to a concept."""

from dataclasses import replace

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, arg, private
from icon_stats.core.basis import factor_basis, number_basis
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import Concept, Kind
from icon_stats.data.ids import id_text, natural_key
from icon_stats.data.tables.frames import describe_row, text_problem

MAX_CONCEPT_COLUMNS = 2000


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
