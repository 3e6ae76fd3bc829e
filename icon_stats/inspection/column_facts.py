"""What `inspect_table` says of each column, and of each pair of them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes
from icon_stats.data.concepts.columns import is_factor, level_codes, to_concept
from icon_stats.data.concepts.model import Concept
from icon_stats.data.concepts.separation import separation
from icon_stats.data.ids import id_text
from icon_stats.data.tables.problems import Problem, take_rows
from icon_stats.inspection.association import associations

_STRONG = 0.5
_ALPHA = 0.001
_SHOWN_LEVELS = 30
_PAIRS_TRIED, _PAIRS_NAMED = 30, 5


class ColumnFacts(NamedTuple):
    column: str
    type: str
    df: int
    missing: int
    distinct: int
    values: str
    remark: str


class Usable(NamedTuple):
    """A column that can be a concept, on the rows where it is `present`."""

    concept: Concept
    present: NDArray[np.intp]

    def spread(self, n_rows: int) -> NDArray[Any]:
        """For every row, a standardised number (NaN for a gap) or a level's code (-1)."""
        codes = self.concept.codes
        values = np.full(n_rows, np.nan if codes is None else -1)
        values[self.present] = self.concept.basis[:, 0] if codes is None else codes
        return values

    def beside(self, other: "Usable") -> Concept:
        """The concept on the rows that `other` has too, with the levels that occur there."""
        concept, rows = self.concept, np.isin(self.present, other.present)
        if concept.codes is None:
            return replace(concept, values=np.asarray(concept.values)[rows])
        kept, codes = np.unique(concept.codes[rows], return_inverse=True)
        return replace(concept, codes=codes, levels=tuple(concept.levels[at] for at in kept))


def describe_column(
    name: str,
    column: pd.Series,
    is_id: bool,
    categorical: bool,
    problem: Problem | None,
    notes: Notes,
) -> tuple[ColumnFacts, Usable | None]:
    """A column's row of the report, and its values if it can be a concept that varies."""
    present = np.flatnonzero(column.notna())
    filled = take_rows(column, present)
    own, concept = Notes(), None
    if problem:
        own.add(problem.message)
    elif not is_id and len(present):
        try:
            concept = to_concept(name, filled, categorical=categorical, notes=own)
        except InputError as error:
            own.add(str(error))
    for text in own.texts():
        notes.add(text)

    kind = "id" if is_id else "refused" if len(present) else "empty"
    if concept:
        kind = concept.kind if concept.df else "constant"
    facts = ColumnFacts(
        column=name,
        type=kind,
        df=concept.df if concept else 0,
        missing=len(column) - len(present),
        distinct=filled.nunique(),
        values=_values(filled, is_factor(column, categorical) or kind == "binary"),
        remark=" ".join(own.texts()),
    )
    if not (concept and concept.df):
        return facts, None
    # A factor's indicators are not needed again, and a wide table's would fill the memory.
    return facts, Usable(replace(concept, basis=concept.basis[:, :1].copy()), present)


def _values(column: pd.Series, has_levels: bool) -> str:
    """The levels with their counts, or the range."""
    if not len(column):
        return ""
    if not has_levels:
        is_date = column.dtype.kind == "M"
        ends = [
            end.date() if is_date else float(f"{end:.7g}") for end in (column.min(), column.max())
        ]
        return " to ".join(dict.fromkeys(str(id_text(end)) for end in ends))
    codes, levels = level_codes(column)
    counts = np.bincount(codes)
    shown = [
        f"{level} ({count:,})" for level, count in zip(levels[:_SHOWN_LEVELS], counts, strict=False)
    ]
    more = f" and {len(levels) - len(shown):,} more" if len(shown) < len(levels) else ""
    return ", ".join(levels[: len(shown)] if counts.max() == 1 else shown) + more


def associate_columns(
    columns: Mapping[str, Usable], n_rows: int, rows: NDArray[np.intp]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """On some `rows`, the square table of associations, and the strong pairs in falling order."""
    names = list(columns)
    if not names:
        empty = pd.DataFrame(columns=["first", "second", "association", "n"])
        return pd.DataFrame(np.eye(0), index=names, columns=names), empty
    found = associations([column.spread(n_rows)[rows] for column in columns.values()])
    # The p-value is an approximation, which needs a few rows for each level.
    enough = found.n >= 4 * (np.maximum(found.df, found.df.T) + 1)
    pairs = np.triu(enough & (found.beyond_chance() >= _STRONG), 1)
    pairs[pairs.copy()] = found.pvalues(pairs) < _ALPHA
    first, second = np.array(names, dtype=object)[np.array(np.nonzero(pairs))]
    values, n = found.values[pairs], found.n[pairs].astype(np.int64)
    strong = pd.DataFrame({"first": first, "second": second, "association": values, "n": n})
    strong = strong.iloc[np.lexsort((-n, -values.round(6)))].reset_index(drop=True)
    return pd.DataFrame(found.values, index=names, columns=names), strong


def note_separation(
    columns: Mapping[str, Usable], outcome: str | None, matrix: pd.DataFrame, notes: Notes
) -> None:
    """Name where concepts never meet the outcome; without one, the most associated factors."""

    def clause(first: str, second: str) -> str:
        one, other = columns[first], columns[second]
        overlap = np.isin(one.present, other.present).any()
        return separation(one.beside(other), other.beside(one)) if overlap else ""

    if outcome is None:
        factors = [name for name in map(str, matrix) if columns[name].concept.codes is not None]
        values = np.triu(matrix.loc[factors, factors].fillna(0).to_numpy(float), 1)
        order = np.argsort(-values, axis=None, kind="stable")[:_PAIRS_TRIED]
        pairs = [divmod(int(at), len(factors)) for at in order if values.flat[at]]
        both = ((clause(factors[a], factors[b]), clause(factors[b], factors[a])) for a, b in pairs)
        found = list(
            islice(("; ".join(dict.fromkeys(two)) for two in both if two[0]), _PAIRS_NAMED)
        )
    else:
        found = [
            clause(outcome, name) for name in columns if name != outcome and outcome in columns
        ]
    for text in filter(None, found):
        notes.add(f"Complete separation: {text}. In those rows no test can tell the two apart.")
