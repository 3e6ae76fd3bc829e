"""The result of `inspect_table`."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from icon_stats.results.base import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from icon_stats.display.text import Summary

_SHOWN_PAIRS = 20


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
    _columns: pd.DataFrame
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
        return self._columns.copy()

    def summary(self) -> "Summary":
        """The columns, the strongest associations, and the notes."""
        from icon_stats.display.text import Summary, TextTable, share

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
