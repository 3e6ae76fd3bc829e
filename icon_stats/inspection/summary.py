"""The summary of `inspect_table`."""

from icon_stats.display.text import Summary, TextTable, share
from icon_stats.inspection.result import Inspection

_SHOWN_PAIRS = 20
_VALUES_WIDTH = 44


def summarise_inspection(result: Inspection) -> Summary:
    """The columns, the strongest associations, and the notes."""
    described, strong = result.to_frame(), result.strong
    facts = [
        ("Table", result.source),
        ("Rows", f"{result.nobs:,} ({result.n_complete:,} complete)"),
        ("Columns", f"{len(described):,}"),
    ]
    columns = [
        (name, kind, df, f"{missing:,}", f"{distinct:,}", _shortened(values))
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
        return Summary(tables, result.notes, guide=["No two concepts are strongly associated."])
    title = "Strongly associated concepts"
    if len(pairs) < len(strong):
        title += f" ({len(pairs)} of {len(strong):,} pairs)"
    tables.append(
        TextTable(pairs, ["Concept", "With", "Association", "Rows"], title=title, align="ll")
    )
    guide = (
        "Association runs from 0 to 1: |r| for two numbers, the correlation ratio for a number "
        "and a factor, Cramér's V for two factors. The data can hardly separate the shares of "
        "strongly associated concepts."
    )
    return Summary(tables, result.notes, guide=[guide])


def _shortened(values: str) -> str:
    if len(values) <= _VALUES_WIDTH:
        return values
    head = values[: _VALUES_WIDTH - 4]
    return f"{head.rpartition(', ')[0] or head} ..."
