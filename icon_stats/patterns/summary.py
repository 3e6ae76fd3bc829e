"""The summary of an exploration."""

from collections.abc import Iterable

from icon_stats.data.ids import id_text
from icon_stats.display.text import Summary, TextTable, pvalue, share
from icon_stats.patterns.result import Exploration
from icon_stats.patterns.search import AGREEMENT

_LISTED = 3
_MOST_CONCEPTS = 20


def summarise(result: Exploration) -> Summary:
    """The settings, the patterns, and where the concepts lie."""
    table = result.to_frame()
    links = [name for name in ("output", "error") if f"{name}_r" in table]
    rows = [
        [
            row["pattern"],
            share(row["share"]),
            share(row["agreement"], 2),
            "yes" if row["repeats"] else "no",
            *(
                cell
                for name in links
                for cell in (share(row[f"{name}_r"], 2), pvalue(row[f"{name}_pvalue"]))
            ),
            _listed(result.top_rows(row["pattern"], _LISTED)),
        ]
        for row in table.to_dict("records")
    ]
    headers = ["Pattern", "Share", "Agreement", "Repeats"]
    headers += [*(cell for name in links for cell in (f"r {name}", "p")), "Top rows"]
    align = "lrrl" + "rr" * len(links) + "l"
    patterns = TextTable(rows, headers, title="Patterns that no concept names", align=align)

    guide = [
        "Share: of the whole layer's variance, on the rows in which the pattern was found. A "
        "pattern repeats if two halves of the data each give it (agreement, a correlation, of "
        f"{AGREEMENT} or more) and it stands out from noise. Look at its top rows to name it."
    ]
    if links:
        guide.append(
            f"r: the pattern's correlation with the model's {' and '.join(links)}, beyond the "
            "concepts. p is corrected for the number of patterns."
        )
    if not result.repeating:
        guide.append(
            "No pattern repeats. That does not rule out a shortcut that is weak, very rare, or "
            "nearly the same as one of the concepts."
        )
    return Summary([_settings(result), patterns, _concepts(result)], result.notes, guide=guide)


def _settings(result: Exploration) -> TextTable:
    dropped = f" ({result.n_dropped:,} left out)" if result.n_dropped else ""
    facts = {
        "Rows": f"{result.nobs:,}{dropped}",
        "Outcome": result.outcome,
        "Cluster": result.cluster,
        "Left by the concepts": share(result.unexplained),
        "In patterns that repeat": share(result.shares[list(result.repeating)].sum()),
        "Seed": result.seed,
    }
    rows = [[name, value] for name, value in facts.items() if value is not None]
    return TextTable(rows, title=f"Exploration of {result.layer!r}", align="ll")


def _concepts(result: Exploration) -> TextTable:
    parts = result.units if (channels := result.channels) is None else channels
    leading = parts.mean().sort_values(ascending=False, kind="stable").index[:_MOST_CONCEPTS]
    rows = []
    for name in leading:
        best = parts[name].nlargest(_LISTED if parts.index.dtype.kind == "i" else 1)
        places = ", ".join(f"{at} ({share(value, 3)})" for at, value in best[best > 0].items())
        rows.append([name, places or "none", _listed(result.top_rows(name, _LISTED))])
    headers = ["Concept", f"Top {parts.index.name}s (unique share)", "Top rows"]
    some = f" ({len(leading)} of {parts.shape[1]})" * (len(leading) < parts.shape[1])
    return TextTable(rows, headers, title=f"Where the concepts lie{some}", align="lll")


def _listed(ids: Iterable[object]) -> str:
    return ", ".join(str(id_text(label)) for label in ids)
