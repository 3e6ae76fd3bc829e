"""The summaries of a fit and of combined fits."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import pandas as pd

from icon_stats._util.errors import arg, call, quoted, unknown_name
from icon_stats.data.concepts.model import UNEXPLAINED
from icon_stats.display.text import Summary, TextTable, confidence, count, pvalue, share
from icon_stats.shares.combine import CombinedResults
from icon_stats.shares.result import IconResults

_MAX_ROWS = 64  # in the tables of single layers, together
_MAX_TABLES = 6
_LEADERS_WIDTH = 50
DIRECT = (
    "Direct: the variance that it causes with the other concepts held fixed. Unlike the share, it "
    "cannot be lost to a concept that goes with it. Direct shares need not sum to 1."
)


def summarise(result: IconResults, layers: Sequence[str] | None, alpha: float) -> Summary:
    """The settings, an overview of the layers, and a table for each of `layers`."""
    importance = result.importance
    names = list(importance.columns)
    guide = _guide(result)
    if layers is None:
        short = importance.size <= _MAX_ROWS and len(names) <= _MAX_TABLES
        layers = names if short else names[-1:]
        if len(layers) < len(names):
            guide.append(f"Only the last layer has its own table. {_more_layers()}")
    for layer in layers:
        if layer not in names:
            raise unknown_name("layer", layer, names)
    cells = result.to_frame().set_index(["layer", "concept"])
    if result.n_boot:
        cells[["lower", "upper"]] = result.conf_int(alpha).to_numpy()
    tables = [_settings(result), _overview(result)]
    tables += [_layer_table(result, layer, cells.xs(layer), alpha) for layer in layers]
    return Summary(tables, result.notes, guide=guide)


def _more_layers() -> str:
    return f"The summary's {arg('layers')} shows other layers, and {call('to_frame()')} has all."


def _settings(result: IconResults) -> TextTable:
    names = ("adjust", "cluster", "n_boot", "n_perm", "seed", "weights")
    adjust, cluster, n_boot, n_perm, seed, weights = map(result.settings.get, names)
    units = "rows" if cluster is None else "whole clusters"
    resampled, flipped = (
        f"{result.settings[name]} random groups of {units}" if name in result.settings else units
        for name in ("boot_groups", "perm_groups")
    )
    rows = [
        ("Rows used", f"{result.nobs:,}"),
        ("Rows dropped", _dropped(result)),
        ("Concepts", f"{len(result.concepts):,} ({result.df_model:,} df)"),
        ("Outcome", result.outcome or "none given"),
        ("Shares", "corrected for chance" if adjust else "raw, not corrected for chance"),
    ]
    if given := result.settings["given"]:
        rows.append(("Credited first", ", ".join(given)))
    if result.settings["select"]:
        rows.append(("Selection", "backward in each layer, at p = 0.005"))
    if result.settings["scale"] is False:
        rows.append(("Columns", "weighted by their variance"))
    if weights is not None:
        rows.append(("Weights", f"{weights}, worth {result.n_effective:,.0f} equal rows"))
    if result.n_imputations:
        rows.append(("Imputations", str(result.n_imputations)))
    if cluster is not None:
        rows.append(("Clusters", f"{result.n_units:,}, by {cluster}"))
    if n_boot:
        rows.append(("Intervals", f"{n_boot:,} bootstrap resamples of {resampled}"))
    if n_perm:
        rows.append(("P-values", f"{n_perm:,} sign flips of {flipped} (Freedman-Lane type)"))
    if seed is not None:
        rows.append(("Seed", str(seed)))
    return TextTable(rows, title="ICON decomposition", align="ll")


def _dropped(result: IconResults) -> str:
    if not result.n_dropped or result.n_unmatched is None or result.n_incomplete is None:
        return f"{result.n_dropped:,}"
    causes = {"unmatched": result.n_unmatched, "with missing values": result.n_incomplete}
    causes["with zero weight"] = result.n_dropped - sum(causes.values())
    return ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)


def _overview(result: IconResults) -> TextTable:
    importance, unexplained, rsquared = result.importance, result.unexplained, result.rsquared
    rows = [
        [
            name,
            f"{n_columns - n_constant:,}",
            share(rsquared[str(name)]),
            share(unexplained[str(name)]),
            _leaders(importance[str(name)]),
        ]
        for name, (n_columns, n_constant) in result.layers.iterrows()
    ]
    headers = ["Layer", "Columns", "R-squared", "Unexplained", "Largest shares"]
    return TextTable(rows, headers, title="Layers", align="lrrrl")


def _leaders(shares: "pd.Series[float]") -> str:
    parts = [f"{name} {value:.3f}" for name, value in shares.nlargest(3).items() if value >= 5e-4]
    while len(parts) > 1 and len(", ".join(parts)) > _LEADERS_WIDTH:
        parts.pop()
    return ", ".join(parts) or "none"


def _layer_table(result: IconResults, layer: str, cells: Any, alpha: float) -> TextTable:
    """`cells` is the layer's part of `to_frame`, whose last row is the unexplained share."""
    shares = cells[:-1].join(result.concepts)
    shares = shares.sort_values("importance", ascending=False, kind="stable")
    cells = cells.loc[[*shares.index, UNEXPLAINED]]
    columns = {
        "Concept": [name + " (outcome)" * (name == result.outcome) for name in cells.index],
        "Type": shares["type"],
        "df": shares["df"],
        "Share": cells["importance"].map(share),
    }
    if "lower" in cells:
        columns[f"{confidence(alpha)} interval"] = _pairs(cells)
    for name in ("direct", "unique", "marginal"):
        if name in shares:
            columns[name.title()] = shares[name].map(share)
    if "pvalue" in cells:
        signs = (shares["pvalue"] < 1.5 / (result.n_perm + 1)).map({True: "<=", False: ""})
        columns["p"] = signs + shares["pvalue"].map(pvalue)
        columns["Holm"] = signs + shares["pvalue_adj"].map(pvalue)
    rows = list(zip_longest(*columns.values(), fillvalue=""))
    return TextTable(rows, list(columns), title=f"Layer: {layer}", align="ll")


def _guide(result: IconResults) -> list[str]:
    lines = [
        "Share: the part of the layer's variance credited to the concept. Shares sum to 1.",
        "Unique: what it explains beyond the other concepts. Marginal: what it explains alone.",
    ]
    if hasattr(result, "direct"):
        lines.insert(1, DIRECT)
    if result.n_perm:
        lines.append(
            "p: tests whether Unique is zero. Holm corrects it for the number of concepts in the "
            f"layer. <= reads 'at most': none of the {result.n_perm:,} draws reached the data."
        )
    lines.append(
        "A share shows what a layer varies with. Use by the model shows in its last layers."
    )
    return lines


def summarise_runs(result: CombinedResults, layers: Sequence[str] | None, alpha: float) -> Summary:
    """The runs, a table for each model and layer, and each model's difference from the first."""
    models = {name: result.model(name) for name in result.models} or {"": result}
    known = {name: list(model.importance.columns) for name, model in models.items()}
    for layer in set(layers or ()).difference(*known.values()):
        raise unknown_name("layer", layer, dict.fromkeys(n for own in known.values() for n in own))
    shown = {name: [n for n in own if n in (layers or own[-1:])] for name, own in known.items()}

    rows = [(name or "Runs", _runs(model)) for name, model in models.items()]
    tables = [TextTable(rows, title="Combined ICON decompositions", align="ll")]
    for name, model in models.items():
        tables += [_runs_table(model, name, layer, alpha) for layer in shown[name]]
    first, *others = models
    for name in others if result.n_boot else ():
        common = [layer for layer in shown[name] if layer in known[first]]
        tables += [_difference_table(result, name, first, layer, alpha) for layer in common]

    guide = ["Share and Direct are means over the runs. SD and Range show the spread between runs."]
    guide.append(DIRECT)
    if result.n_boot:
        guide.append(
            "A model's interval covers the sampling of rows, for the mean of these very runs. That "
            "of a difference covers the spread between runs too."
        )
    else:
        guide.append(f"There are no intervals, since the runs were fitted without {arg('n_boot')}.")
    if apart := [name for name in others if not set(shown[name]) & set(known[first])]:
        guide.append(
            f"Not compared with {first!r}, whose layers have other names: {quoted(apart)}."
        )
    if shown != known:
        guide.append(_more_layers())
    return Summary(tables, result.notes, guide=guide)


def _runs(model: CombinedResults) -> str:
    runs = model.runs
    text = count(len(runs), "run")
    if "rows" not in runs:
        return text
    sizes = runs.groupby("rows")["nobs"].max()
    if len(sizes) == 1:
        return f"{text} on {'the same ' * (len(runs) > 1)}{sizes.sum():,} rows"
    return f"{text} on {len(sizes)} separate sets of rows, {sizes.sum():,} in all"


def _runs_table(model: CombinedResults, name: str, layer: str, alpha: float) -> TextTable:
    ranked = model.importance[layer].sort_values(ascending=False, kind="stable").index
    order = [*ranked, UNEXPLAINED]
    spread = model.spread().xs(layer).loc[order]
    columns: dict[str, Any] = {
        "Concept": [concept + " (outcome)" * (concept == model.outcome) for concept in order],
        "Share": spread["mean"].map(share),
    }
    if model.n_boot:
        columns[f"{confidence(alpha)} interval"] = _pairs(
            model.conf_int(alpha).xs(layer).loc[order]
        )
    if len(model.runs) > 1:
        columns["SD"] = spread["sd"].map(share)
        columns["Range"] = spread["min"].map(share) + " to " + spread["max"].map(share)
    columns["Direct"] = [*model.direct[layer][ranked].map(share), ""]
    title = f"{name}, layer {layer}" if name else f"Layer: {layer}"
    return TextTable(list(zip(*columns.values(), strict=True)), list(columns), title=title)


def _difference_table(
    result: CombinedResults, name: str, first: str, layer: str, alpha: float
) -> TextTable:
    direct = result.difference(name, first, alpha=alpha, of="direct").xs(layer)
    gaps = result.difference(name, first, alpha=alpha).xs(layer).loc[direct.index]
    columns: list[Any] = [direct.index]
    for table in (gaps, direct):
        columns += [table["estimate"].map(share), _pairs(table)]
    one, other = (set(result.model(model).runs["rows"]) for model in (name, first))
    pairing = "paired" if one == other else "partly paired" if one & other else "on different rows"
    interval = f"{confidence(alpha)} interval"
    return TextTable(
        list(zip(*columns, strict=True)),
        ["Concept", "Share", interval, "Direct", interval],
        title=f"{name} less {first}, layer {layer} ({pairing})",
    )


def _pairs(table: Any) -> list[str]:
    return [f"[{share(row.lower)}, {share(row.upper)}]" for row in table.itertuples()]
