"""The summary of combined fits."""

from collections.abc import Sequence
from typing import Any

from icon_stats._util.errors import quoted, unknown_name
from icon_stats.data.concepts.model import UNEXPLAINED
from icon_stats.display.text import Summary, TextTable, share
from icon_stats.display.wording import confidence, count
from icon_stats.shares.combined import CombinedResults
from icon_stats.shares.summary import DIRECT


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
        tables += [_layer_table(model, name, layer, alpha) for layer in shown[name]]
    first, *others = models
    for name in others if result.n_boot else ():
        common = [layer for layer in shown[name] if layer in known[first]]
        tables += [_difference_table(result, name, first, layer, alpha) for layer in common]

    guide = ["Share and Direct are means over the runs. SD and Range show the spread between runs."]
    guide.append(DIRECT)
    if result.n_boot:
        guide.append(
            "An interval covers the sampling of rows, for the mean of these very runs. It does not "
            "cover training anew: judge that by the spread."
        )
    else:
        guide.append("There are no intervals, since the runs were fitted without n_boot.")
    if apart := [name for name in others if not set(shown[name]) & set(known[first])]:
        guide.append(
            f"Not compared with {first!r}, whose layers have other names: {quoted(apart)}."
        )
    if shown != known:
        guide.append("summary(layers=[...]) shows other layers, and to_frame() has them all.")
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


def _layer_table(model: CombinedResults, name: str, layer: str, alpha: float) -> TextTable:
    order = [
        *model.importance[layer].sort_values(ascending=False, kind="stable").index,
        UNEXPLAINED,
    ]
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
    columns["Direct"] = [*model.direct[layer][order[:-1]].map(share), ""]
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
