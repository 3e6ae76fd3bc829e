"""The summary of a fit."""

from collections.abc import Sequence
from itertools import zip_longest

import pandas as pd

from icon_stats._errors import unknown_name
from icon_stats.design.model import UNEXPLAINED
from icon_stats.report.text import Summary, Table, pvalue, share
from icon_stats.results.fit import IconResults
from icon_stats.results.record import FitRecord

_MAX_ROWS = 64  # in the tables of single layers, together
_MAX_TABLES = 6
_LEADERS_WIDTH = 50


def summarise(result: IconResults, layers: Sequence[str] | None, alpha: float) -> Summary:
    """The settings, an overview of the layers, and a table for each of `layers`."""
    record, importance = result._record, result.importance
    names = list(importance.columns)
    guide = _guide(record)
    if layers is None:
        short = importance.size <= _MAX_ROWS and len(names) <= _MAX_TABLES
        layers = names if short else names[-1:]
        if len(layers) < len(names):
            guide.append(
                "Only the last layer has its own table: summary(layers=[...]) shows others, and "
                "to_frame() has them all."
            )
    for layer in layers:
        if layer not in names:
            raise unknown_name("layer", layer, names)
    intervals = result.conf_int(alpha) if record.n_boot else None
    tables = [_settings(record), _overview(result)]
    tables += [_layer_table(result, layer, intervals, alpha) for layer in layers]
    return Summary(tables, result.notes, guide=guide)


def _settings(record: FitRecord) -> Table:
    units = "rows" if record.cluster is None else "whole clusters"
    rows = [
        ("Rows used", f"{record.nobs:,}"),
        ("Rows dropped", f"{record.n_dropped:,}"),
        ("Concepts", f"{len(record.concepts):,} ({record.rank:,} df)"),
        ("Outcome", record.outcome or "none given"),
        ("Shares", "corrected for chance" if record.adjust else "raw, not corrected for chance"),
    ]
    if record.cluster is not None:
        rows.append(("Clusters", f"{record.n_units:,}, by {record.cluster}"))
    if record.n_boot:
        rows.append(("Intervals", f"{record.n_boot:,} bootstrap resamples of {units}"))
    if record.n_perm:
        scheme = "permutations" if record.cluster is None else "sign flips"
        rows.append(("P-values", f"{record.n_perm:,} {scheme} of {units} (Freedman-Lane type)"))
    if record.seed is not None:
        rows.append(("Seed", str(record.seed)))
    return Table(rows, title="ICON decomposition", align="ll")


def _overview(result: IconResults) -> Table:
    importance, unexplained, rsquared = result.importance, result.unexplained, result.rsquared
    rows = [
        [
            layer.name,
            f"{layer.n_columns - layer.n_constant:,}",
            share(rsquared[layer.name]),
            share(unexplained[layer.name]),
            _leaders(importance[layer.name]),
        ]
        for layer in result._record.layers
    ]
    headers = ["Layer", "Columns", "R-squared", "Unexplained", "Largest shares"]
    return Table(rows, headers, title="Layers", align="lrrrl")


def _leaders(shares: "pd.Series[float]") -> str:
    parts = [f"{name} {value:.3f}" for name, value in shares.nlargest(3).items() if value >= 5e-4]
    while len(parts) > 1 and len(", ".join(parts)) > _LEADERS_WIDTH:
        parts.pop()
    return ", ".join(parts) or "none"


def _layer_table(
    result: IconResults, layer: str, intervals: pd.DataFrame | None, alpha: float
) -> Table:
    importance = result.importance[layer].sort_values(ascending=False, kind="stable")
    concepts = result.concepts.loc[importance.index]
    columns = {
        "Concept": [
            f"{name} (outcome)" if name == result.outcome else name for name in concepts.index
        ],
        "Type": list(concepts["type"]),
        "df": list(map(str, concepts["df"])),
        "Share": list(map(share, [*importance, result.unexplained[layer]])),
    }
    columns["Concept"].append(UNEXPLAINED)
    if intervals is not None:
        bounds = intervals.loc[[(layer, name) for name in [*concepts.index, UNEXPLAINED]]]
        columns[f"{100 * (1 - alpha):g}% interval"] = [
            f"[{share(lower)}, {share(upper)}]" for lower, upper in bounds.to_numpy()
        ]
    extra = {"Unique": (result.unique, share), "Marginal": (result.marginal, share)}
    for header, (table, show) in extra.items():
        columns[header] = list(map(show, table.loc[concepts.index, layer]))
    if result._record.n_perm:
        for header, table in {"p": result.pvalues, "p (Holm)": result.pvalues_adj}.items():
            columns[header] = list(map(pvalue, table.loc[concepts.index, layer]))
    rows = list(zip_longest(*columns.values(), fillvalue=""))
    return Table(rows, list(columns), title=f"Layer: {layer}", align="ll")


def _guide(record: FitRecord) -> list[str]:
    lines = [
        "Share: the part of the layer's variance credited to the concept. Shares sum to 1.",
        "Unique: what it explains beyond the other concepts. Marginal: what it explains alone.",
    ]
    if record.n_perm:
        lines.append(
            "p: tests whether Unique is zero. Holm corrects it for the number of concepts in the "
            "layer."
        )
    lines.append(
        "A share shows what a layer varies with. Use by the model shows in its last layers."
    )
    return lines
