"""`inspect_table`: how a table will be read, before anything is fitted."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, arg, private, unmarked
from icon_stats._util.keywords import with_keywords
from icon_stats.core.types import Indices
from icon_stats.data.concepts import screening
from icon_stats.data.concepts.model import Concept, is_factor, level_codes, to_concept
from icon_stats.data.ids import id_text, name_says
from icon_stats.data.options import Reading, TableLike, TableOptions
from icon_stats.data.tables import open_table, requested, table_ids
from icon_stats.data.tables.frames import known_rows, load
from icon_stats.data.tables.source import as_names, one_name
from icon_stats.display.text import Summary, TextTable, share
from icon_stats.inspection.association import associations, separation, strong_pairs
from icon_stats.results.base import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_PAIRS = 20
# The associations take time in proportion to the rows and to the square of the columns.
_MOST_ASSOCIATED = 300
_MOST_ROWS = 20_000
_SHOWN_LEVELS = 30
_PAIRS_TRIED, _PAIRS_NAMED = 30, 5
_FACTS = ["column", "type", "df", "missing", "distinct", "values", "remark"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Inspection(Results):
    """How a table's columns are read, and how they are associated. `inspect_table` returns one.

    Attributes
    ----------
    source : str
        The file's name.
    nobs, n_complete : int
        The rows, and those with no missing value.
    notes : tuple of str
        Whatever `fit` would note, warn about or refuse in these columns.
    """

    source: str
    nobs: int
    n_complete: int
    notes: tuple[str, ...]
    _columns: Sequence[tuple[Any, ...]] | pd.DataFrame  # a table in files of version 2
    _associations: pd.DataFrame
    _strong: pd.DataFrame

    @property
    def associations(self) -> pd.DataFrame:
        """Concepts by concepts, from 0 to 1: |r|, the correlation ratio, or Cramér's V.

        Each pair uses the rows that both have, and is NaN if either is constant in those.
        """
        return self._associations.copy()

    @property
    def strong(self) -> pd.DataFrame:
        """The pairs at 0.5 or more beyond chance (and p < 0.001), strongest first."""
        return self._strong.copy()

    def to_frame(self) -> pd.DataFrame:
        """One row for each column: its type, df, missing and distinct values, and any remark."""
        return pd.DataFrame(self._columns, columns=_FACTS, copy=True)

    def summary(self) -> Summary:
        """The columns, the strongest associations, and the notes."""
        described, strong = self.to_frame(), self.strong
        facts = [
            ("Table", self.source),
            ("Rows", f"{self.nobs:,} ({self.n_complete:,} complete)"),
            ("Columns", f"{len(described):,}"),
        ]
        columns = [
            (
                name,
                kind,
                df,
                f"{missing:,}",
                f"{distinct:,}",
                textwrap.shorten(values, 44, placeholder=" ..."),
            )
            for name, kind, df, missing, distinct, values, _ in described.to_numpy()
        ]
        headers = ["Column", "Read as", "df", "Missing", "Distinct", "Values"]
        tables = [
            TextTable(facts, title="How the table is read", align="ll"),
            TextTable(columns, headers, title="Columns", align="llrrrl"),
        ]
        pairs = [
            (first, second, share(value, 2), f"{n:,}")
            for first, second, value, n in strong.head(_SHOWN_PAIRS).to_numpy()
        ]
        if not pairs:
            return Summary(tables, self.notes, guide=["No two concepts are strongly associated."])
        title = "Strongly associated concepts"
        title += f" ({len(pairs)} of {len(strong):,} pairs)" if len(pairs) < len(strong) else ""
        headers = ["Concept", "With", "Association", "Rows"]
        tables.append(TextTable(pairs, headers, title=title, align="ll"))
        guide = (
            "Association runs from 0 to 1: |r| for two numbers, the correlation ratio for a number "
            "and a factor, Cramér's V for two factors. The data can hardly separate the shares of "
            "strongly associated concepts."
        )
        return Summary(tables, self.notes, guide=[guide])

    def plot(self, **options: Any) -> "Figure":
        """The map of associations. `options` go to `plots.associations`."""
        from icon_stats.inspection.figure import associations

        return associations(self, **options)


@with_keywords
def inspect_table(
    table: TableLike,
    *,
    outcome: str | None = None,
    columns: Iterable[str] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    label_rows: int | None = None,
    **shared: Unpack[Reading],
) -> Inspection:
    """Show how `fit` would read each column, and which concepts are strongly associated.

    Whatever `fit` would refuse or warn about in a column is reported, not raised.

    Parameters
    ----------
    table : path or table
        A file that `read_table` reads, or a pandas, polars or Arrow table.
    outcome : str, optional
        A column to check against every other for complete separation, as when every melanoma was
        confirmed by histology. Without it, the most associated pairs of factors are checked.
    columns, decimal, sheet, encoding, sep, label_rows
        As in `read_table`.

    Returns
    -------
    Inspection
        With ``summary()``, ``to_frame()`` (one row for each column), ``associations``, ``strong``
        and ``notes``.

    Examples
    --------
    >>> import icon_stats
    >>> table = {"age": [21, 24, None, 61, 67, 70], "site": list("aaabbb")}
    >>> found = icon_stats.inspect_table(table)
    >>> found.to_frame()[["column", "type", "missing"]]
      column     type  missing
    0    age  numeric        1
    1   site   binary        0
    >>> print(found.associations.loc["age", "site"].round(2))
    0.99
    """
    options, notes = TableOptions.among(locals()), Notes()
    id, factors = options.id, options.factors
    opened = open_table(
        table, decimal=decimal, sheet=sheet, encoding=encoding, sep=sep, label_rows=label_rows
    )
    outcome = one_name(outcome, "outcome")
    opened = requested(opened, options, columns, factors)
    if outcome is not None and outcome not in opened.names:
        opened = opened.select([*opened.names, outcome])
    frame, problems = load(opened, options, factors, notes)
    if id is not None:
        try:
            table_ids(frame, id, opened)
        except InputError as error:
            if id not in (*frame.columns, *frame.index.names):
                raise
            notes.add(error.args[0])

    described, usable = [], {}
    for name in frame.columns:
        column, own, concept = frame[name], Notes(), None
        try:
            if name in problems:
                raise InputError(problems.pop(name).message)
            if name != id and column.count():
                column = screening.screen_column(name, column, options, own, name != outcome)
                concept = to_concept(
                    name, known_rows(column), categorical=name in factors, notes=own
                )
        except InputError as error:
            own.add(error.args[0])
        filled = known_rows(column)
        notes.include(own)
        kind, df = "id" if name == id else "refused" if len(filled) else "empty", 0
        if concept:
            kind, df = concept.kind if concept.df else "constant", concept.df
        if concept and df:
            # A factor's indicators are not needed again, and a wide table's would fill the memory.
            basis, present = concept.basis[:, :1].copy(), column.notna().to_numpy()
            usable[name] = replace(concept, basis=basis, present=present)
        counts = df, len(column) - len(filled), filled.nunique()
        values = _values(filled, is_factor(column, name in factors) or kind == "binary")
        values = private(values) if name == id or name_says(name, screening.PERSON_NAME) else values
        remark = " ".join(getattr(text, "marked", text) for text in own.texts())
        described.append((name, kind, *counts, unmarked(values), unmarked(remark)))
    for problem in problems.values():
        notes.add(problem.message)
    concepts = [name for name in usable if name != outcome]
    try:
        screening.refuse_indicators(frame, concepts, options)
    except InputError as error:
        notes.add(error.args[0])
    signs = screening.repeated_units(frame, concepts, as_names(outcome, "outcome"))
    for _, _, shared_by in islice(signs, 1):
        notes.add(f"Rows with the same {shared_by} seem to be repeats, and count as one cluster.")
    rows = np.unique(np.linspace(0, len(frame) - 1, _MOST_ROWS).round().astype(np.intp))
    if len(rows) < len(frame):
        notes.add(f"The associations use {len(rows):,} evenly spaced rows.")
    if len(usable) > _MOST_ASSOCIATED:
        notes.add(
            f"The associations cover the first {_MOST_ASSOCIATED} of {len(usable):,} usable "
            f"columns. Choose others with {arg('columns')}."
        )
    matrix, strong = _associated(list(usable.values())[:_MOST_ASSOCIATED], rows)
    for text in _separated(usable, outcome, matrix):
        notes.add(f"Complete separation: {text}. In those rows no test can tell the two apart.")
    return Inspection(
        source=opened.path.name if opened.path else "in memory",
        nobs=len(frame),
        n_complete=int(frame.notna().all(axis=1).sum()),
        notes=notes.texts(),
        _columns=tuple(described),
        _associations=matrix,
        _strong=strong,
    )


def _values(column: pd.Series, has_levels: bool) -> str:
    """The levels with their counts, or the range. Many or lone levels may be people's names."""
    if not len(column):
        return ""
    if not has_levels:
        ends = [column.min(), column.max()]
        ends = [end.date() if column.dtype.kind == "M" else float(f"{end:.7g}") for end in ends]
        return " to ".join(dict.fromkeys(str(id_text(end)) for end in ends))
    codes, levels = level_codes(column)
    counts = np.bincount(codes)
    shown = [f"{level} ({counts[at]:,})" for at, level in enumerate(levels[:_SHOWN_LEVELS])]
    more = f" and {len(levels) - len(shown):,} more" if len(shown) < len(levels) else ""
    text = ", ".join(levels[: len(shown)] if counts.max() == 1 else shown) + more
    return private(text) if more or counts.max() == 1 else text


def _associated(concepts: Sequence[Concept], rows: Indices) -> tuple[pd.DataFrame, pd.DataFrame]:
    """On some `rows`, the square table of associations, and the strong pairs in falling order."""
    names, columns = [concept.name for concept in concepts], []
    for concept in concepts:
        column = np.full(np.asarray(concept.present).shape, np.nan if concept.codes is None else -1)
        column[concept.present] = concept.basis[:, 0] if concept.codes is None else concept.codes
        columns.append(column[rows])
    square, shared, df = associations(columns) if columns else np.zeros((3, 0, 0))
    pairs = strong_pairs(square, shared, df)
    first, second = np.array(names, dtype=object)[np.array(np.nonzero(pairs))]
    values, n = square[pairs], shared[pairs].astype(np.int64)
    strong = pd.DataFrame({"first": first, "second": second, "association": values, "n": n})
    strong = strong.iloc[np.lexsort((-n, -values.round(6)))].reset_index(drop=True)
    return pd.DataFrame(square, index=names, columns=names), strong


def _separated(
    usable: Mapping[str, Concept], outcome: str | None, matrix: pd.DataFrame
) -> list[str]:
    """Where concepts never meet the outcome; without one, the most associated factors."""

    def beside(concept: Concept, other: Concept) -> Concept:
        rows = np.asarray(other.present)[concept.present]
        if concept.codes is None:
            return replace(concept, values=np.asarray(concept.values)[rows])
        kept, codes = np.unique(concept.codes[rows], return_inverse=True)
        return replace(concept, codes=codes, levels=tuple(concept.levels[at] for at in kept))

    def clause(first: str, second: str) -> str:
        one, other = usable[first], usable[second]
        overlap = first != second and np.asarray(one.present)[other.present].any()
        return separation(beside(one, other), beside(other, one)) if overlap else ""

    if outcome is not None:
        return list(filter(None, (clause(outcome, name) for name in usable if outcome in usable)))
    factors = [name for name in map(str, matrix) if usable[name].codes is not None]
    values = np.triu(matrix.loc[factors, factors].fillna(0).to_numpy(float), 1)
    order = np.argsort(-values, axis=None, kind="stable")[:_PAIRS_TRIED]
    pairs = [divmod(int(at), len(factors)) for at in order if values.flat[at]]
    both = ((clause(factors[a], factors[b]), clause(factors[b], factors[a])) for a, b in pairs)
    return list(islice(("; ".join(dict.fromkeys(two)) for two in both if two[0]), _PAIRS_NAMED))
