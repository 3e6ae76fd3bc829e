"""Summaries and tables in which a user's text stays text, in every output format.

statsmodels escapes HTML and LaTeX only in part, and differently between its versions, so the
tables are rendered here.
"""

import html
import json
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib import summary, table

from icon_stats._version import __version__
from icon_stats.data.layers.activations import LONE_LAYER

JSON_VERSION = 1

_FORMULA_STARTS = ("=", "+", "-", "@")
_WIDTH = 88
_LATEX = str.maketrans(
    {
        **{char: rf"\{char}" for char in "&%$#_{}"},
        **{
            char: f"{{{char}}}" for char in "[]*"
        },  # else read as options of the previous line's end
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "²": r"\textsuperscript{2}",
    }
)


def percent(share: float) -> str:
    """A share for a sentence, rounded to 0% or 100% only if it is that.

    >>> [percent(share) for share in (0, 0.0002, 0.034, 0.456, 0.9999, 1)]
    ['0%', 'under 0.1%', '3.4%', '46%', 'over 99%', '100%']
    """
    if math.isnan(share):
        return "n/a"
    if share < 1e-9:
        return "0%"
    if share < 0.001:
        return "under 0.1%"
    if 0.99 < share < 1 - 1e-9:
        return "over 99%"
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def size(value: float, typical: float, sign: str = "") -> str:
    """A figure in a metric's units, with the decimals that give `typical` three digits.

    >>> size(0.8512, 0.8512), size(0.0412, 5.3, "+"), size(1234.5, 1234.5)
    ('0.851', '+0.04', '1,234')
    """
    if not math.isfinite(value):
        return "n/a"
    magnitude = math.floor(math.log10(abs(typical))) if typical and math.isfinite(typical) else -1
    return f"{value:{sign}z,.{max(2 - magnitude, 0)}f}"


def share_with_interval(share: float, *limits: float) -> str:
    """A share for a table.

    >>> share_with_interval(0.123, 0.0812, 0.17), share_with_interval(0.0002, 0, 0.004)
    ('12% (8.1 to 17)', '0.0% (0.0 to 0.4)')
    """
    if math.isnan(share):
        return "n/a"
    texts = [f"{100 * value:.{int(value < 0.0995)}f}" for value in (share, *limits)]
    return f"{texts[0]}%" + (
        " ({1} to {2})".format(*texts) if not all(map(math.isnan, limits)) else ""
    )


def layer_name(layer: str) -> str:
    """A layer in a sentence."""
    return "the layer" if layer == LONE_LAYER else f"the layer {layer!r}"


def share(value: float, digits: int = 4) -> str:
    """A share or an effect for a table."""
    return "n/a" if value != value else f"{value:.{digits}f}"


def pvalue(value: float) -> str:
    """A p-value for a table, never rounded to zero."""
    if value < 1e-300:
        return "<1e-300"
    return f"{value:.1e}" if value < 0.001 else share(value, 3)


def effect(value: float, sign: str = "", digits: int = 4) -> str:
    """A figure in the outcome's units, which may be of any size."""
    return "n/a" if pd.isna(value) else f"{value:{sign}#.{digits}g}".rstrip(".")


def interval(lower: float, upper: float) -> str:
    """An interval in the outcome's units, for a table."""
    return "n/a" if pd.isna(lower) else f"{effect(lower, digits=3)} to {effect(upper, digits=3)}"


def _one_line(text: object) -> str:
    """Spell out control characters, which could break a row or drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(text))


def _number_or_text(cell: str) -> Decimal | str:
    return Decimal(cell) if re.fullmatch(r"-\d+\.\d+", cell) else cell


class TextTable(table.SimpleTable):  # type: ignore[misc]
    """A table of text. `align` has an ``l`` or an ``r`` for each column: by default ``lrr...``."""

    def __init__(
        self,
        rows: Sequence[Sequence[object]],
        headers: Sequence[object] = (),
        *,
        title: str = "",
        align: str = "l",
    ) -> None:
        self._rows = [[_one_line(cell) for cell in row] for row in rows]
        self._headers = [_one_line(cell) for cell in headers]
        self._align = align.ljust(len(headers or rows[0]), "r")
        super().__init__(
            self._rows or [[""] * len(self._align)], headers=self._headers, title=_one_line(title)
        )

    def as_text(self, **_: Any) -> str:
        rows = [self._headers, *self._rows] if self._headers else self._rows
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(table.pad, row, widths, self._align)).rstrip() for row in rows]
        width = max(map(len, lines))
        if self._headers:
            lines.insert(1, "-" * width)
        return "\n".join([self.title, "=" * width, *lines, "-" * width]).lstrip("\n")

    def as_html(self, **_: Any) -> str:
        def line(cells: list[str], tag: str) -> str:
            sides = ["left" if side == "l" else "right" for side in self._align]
            inner = "".join(
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{inner}</tr>"

        # The two extra classes stop a notebook from typesetting a name that has dollar signs.
        parts = ['<table class="simpletable tex2jax_ignore mathjax_ignore">']
        if self.title:
            parts.append(f"<caption>{html.escape(self.title)}</caption>")
        if self._headers:
            parts.append(f"<thead>{line(self._headers, 'th')}</thead>")
        rows = [line(row, "td") for row in self._rows]
        return "\n".join([*parts, "<tbody>", *rows, "</tbody>", "</table>"])

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        def line(cells: list[str]) -> str:
            return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

        parts = [rf"\textbf{{{self.title.translate(_LATEX)}}}\par"] if self.title else []
        parts += [rf"\begin{{tabular}}{{{self._align}}}", r"\toprule"]
        if self._headers:
            parts += [line(self._headers), r"\midrule"]
        parts += [*map(line, self._rows), r"\bottomrule", r"\end{tabular}"]
        return "\n".join([r"\begin{center}", *parts, r"\end{center}"] if center else parts)

    def as_csv(self, **_: Any) -> str:
        rows = [[_number_or_text(cell) for cell in row] for row in self._rows]
        titled = [self.title, *[""] * (len(self._align) - 1)]
        return to_csv(pd.DataFrame(rows, columns=self._headers or titled))


def settings_table(title: str, result: Any, facts: Iterable[tuple[str, object]]) -> TextTable:
    """The table that opens a result's summary: its outcome, rows and cluster, and any `facts`."""
    dropped = f" ({result.n_dropped:,} left out)" if getattr(result, "n_dropped", 0) else ""
    rows = [("Outcome", getattr(result, "outcome", None)), ("Rows", f"{result.nobs:,}{dropped}")]
    rows += [("Clustered by", getattr(result, "cluster", None)), *facts]
    return TextTable([row for row in rows if row[1] is not None], title=title, align="ll")


class Summary(summary.Summary):  # type: ignore[misc]
    """Paragraphs that `lead`, tables, a `guide` to them, numbered `notes`, and a `closing`."""

    def __init__(
        self,
        tables: Sequence[TextTable],
        notes: Sequence[str] = (),
        *,
        guide: Sequence[str] = (),
        lead: Sequence[str] = (),
        closing: str = "",
    ) -> None:
        super().__init__()
        self.tables = list(tables)
        self.lead = [_one_line(text) for text in lead]
        self._closing = ["", _one_line(closing)] * bool(closing)
        self.guide = [_one_line(text) for text in guide]
        self._notes = [f"[{at}] {_one_line(text)}" for at, text in enumerate(notes, 1)]

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_latex_(self) -> None:
        return None  # a notebook cannot typeset tables, and some prefer LaTeX to HTML

    def _paragraphs(self) -> list[str]:
        extra = (self.extra_txt or "").splitlines()
        return [*self.guide, *["Notes"] * bool(self._notes), *self._notes, *self._closing, *extra]

    def _laid_out(self, paragraph: Callable[[str], str], form: str) -> list[list[str]]:
        tables = [getattr(part, form)() for part in self.tables]
        return [list(map(paragraph, self.lead)), tables, list(map(paragraph, self._paragraphs()))]

    def as_text(self) -> str:
        lead, tables, rest = self._laid_out(
            lambda text: (
                "\n" * (text == "Notes") + textwrap.fill(text, _WIDTH, subsequent_indent="    ")
            ),
            "as_text",
        )
        return "\n\n".join(filter(None, ["\n".join(lead), *tables, "\n".join(rest).strip()]))

    def as_html(self) -> str:
        tag = '<p class="tex2jax_ignore mathjax_ignore">{}</p>'
        parts = self._laid_out(lambda text: tag.format(html.escape(text)), "as_html")
        return "\n".join(chain(*parts))

    def as_latex(self) -> str:
        """LaTeX that needs the ``booktabs`` package."""
        parts = self._laid_out(lambda text: text.translate(_LATEX), "as_latex_tabular")
        return "\n\n".join(chain(*parts))

    def as_csv(self) -> str:
        texts = [[text] for text in (*self.lead, *self._paragraphs())]
        notes = [TextTable(texts, title="Remarks")] if texts else []
        return "\n".join(part.as_csv() for part in [*self.tables, *notes])


def to_csv(frame: pd.DataFrame) -> str:
    """A table without its index. An apostrophe guards text that a spreadsheet would evaluate.

    >>> print(to_csv(pd.DataFrame({"=a": ["-b"], "c": [-1.5]})), end="")
    '=a,c
    '-b,-1.5
    """
    safe = frame.astype(object).map(_guarded).rename(columns=_guarded)
    # With CRLF as the terminator, the writer quotes a cell that holds either character.
    text = safe.to_csv(index=False, lineterminator="\r\n")
    return text.replace("\r\n", "\n")


def to_json(frame: pd.DataFrame, **facts: object) -> str:
    """A versioned document with `facts` and the table's ``rows``. NaN and infinity become null."""
    cells = frame.astype(object)
    cells = cells.where(cells.notna() & ~cells.isin([np.inf, -np.inf]), None)
    document = {
        "format_version": JSON_VERSION,
        "icon_stats_version": __version__,
        **facts,
        "rows": cells.to_dict("records"),
    }
    return json.dumps(document, indent=2, allow_nan=False, default=_plain) + "\n"


def _guarded(cell: Any) -> Any:
    risky = isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))
    )
    return f"'{cell}" if risky else cell


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)
