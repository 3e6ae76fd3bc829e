"""The summary of a comparison."""

import pandas as pd

from icon_stats._util.arguments import check_count, check_flag
from icon_stats.baselines.result import Comparison
from icon_stats.display.text import Summary, TextTable, share

_SCALES = {
    "icon": "share of the layer's variance",
    "probe": "cross-validated R² or kappa",
    "cav_classic": "sensitivity from 0 to 1",
    "cav_signal": "sensitivity from 0 to 1",
    "marginal_r2": "R² alone",
    "coefficients": "mean squared coefficient",
    "partial_r2": "R² lost without the concept",
    "shapley_r2": "mean added R²",
}


def summarise(result: Comparison, *, normalize: bool, top: int | None) -> Summary:
    """The settings, then a table of concepts by methods for each layer."""
    normalize = check_flag("normalize", normalize)
    scores = result.normalized if normalize else result.importance
    concepts, layers = scores[result.methods[0]].axes
    shown = len(concepts) if top is None else min(check_count("top", top, 1), len(concepts))
    tables = [_settings(result, len(concepts), len(layers))]
    for layer in layers:
        frame = pd.DataFrame({method: table[layer] for method, table in scores.items()})
        rows = [[name, *map(share, row)] for name, row in _leading(frame, shown).iterrows()]
        title = f"{'Normalised scores' if normalize else 'Scores'} in {layer!r}"
        tables.append(TextTable(rows, ["Concept", *result.methods], title=title))

    if normalize:
        guide = [
            "Each method's scores are scaled to sum to one in each layer, however small they are. "
            "Their own sizes are in importance and to_frame()."
        ]
    else:
        guide = ["; ".join(f"{method}: {_SCALES[method]}" for method in result.methods) + "."]
    if shown < len(concepts):
        guide.append(
            f"Each table has the {shown} of {len(concepts)} concepts that some method ranks "
            "highest. to_frame() has them all."
        )
    return Summary(tables, result.notes, guide=guide)


def _leading(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """The concepts that any method ranks highest, in falling order of the first method."""
    # Ties take their worst rank, so a method that scores all concepts alike picks none of them.
    best = frame.rank(ascending=False, method="max", na_option="bottom").min(axis=1)
    leading = frame.loc[best.nsmallest(count).index]
    return leading.sort_values(list(frame.columns), ascending=False, kind="stable")


def _settings(result: Comparison, n_concepts: int, n_layers: int) -> TextTable:
    dropped = f" ({result.n_dropped:,} left out)" if result.n_dropped else ""
    shapley = None
    if (se := result.shapley_se) is not None:
        shapley = "exact"
        if result.n_orders:
            shapley = (
                f"{result.n_orders:,} orders, largest standard error {se.to_numpy().max():.1e}"
            )
    adjusted = None if result.icon is None else result.icon.settings["adjust"]
    facts = {
        "Rows": f"{result.nobs:,}{dropped}",
        "Concepts": f"{n_concepts:,}",
        "Layers": f"{n_layers:,}",
        "Outcome": result.outcome,
        "Cluster": result.cluster,
        "Chance correction": {True: "ICON only", False: "none", None: None}[adjusted],
        "Output for the CAVs": result.output,
        "Shapley values": shapley,
        "Seed": result.seed,
    }
    rows = [[name, value] for name, value in facts.items() if value is not None]
    return TextTable(rows, title="Comparison of methods", align="ll")
