"""The study's tables and figures, from the rows that `audit` gives."""

import pandas as pd
from matplotlib.figure import Figure

from validation.methods import METHODS, add_legend, draw_lines
from validation.toybrains.audit import Setting
from validation.toybrains.graph import NULL_ROLES
from validation.toybrains.network import LAYERS
from validation.workspace import Workspace

ROLES = ("signal", "confounder", "image only", *NULL_ROLES)
_ROLE_COLOURS = ("#08519c", "#4292c6", "#9ecae1", "#a50f15", "#ef6548", "#fdbb84")


def _over_networks(rows: pd.DataFrame, by: str, quantile: float = 0.5) -> pd.DataFrame:
    """A quantile over networks of the summed error, with a column for each method."""
    totals = rows.groupby([by, "method", "network"])["error"].sum()
    return totals.groupby([by, "method"]).quantile(quantile).unstack()[list(METHODS)]


def _distances(rows: pd.DataFrame) -> pd.DataFrame:
    quantiles = {"median": 0.5, "lower quartile": 0.25, "upper quartile": 0.75}
    parts = {name: _over_networks(rows, "layer", value) for name, value in quantiles.items()}
    return pd.concat(parts).swaplevel().loc[list(LAYERS)].T


def _response(rows: pd.DataFrame) -> pd.DataFrame:
    """Mean normalised importance of a null concept, by its correlation with a cause."""
    null = rows[rows["role"].isin(["correlated", "independent"])]
    return null.groupby(["r", "method"])["share"].mean().unstack()[list(METHODS)]


def _error_figure(rows: pd.DataFrame, distances: pd.DataFrame) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    axes = figure.subplots(1, len(LAYERS), sharex=True, sharey=True)
    for ax, layer in zip(axes, LAYERS, strict=True):
        at_layer = rows[rows["layer"] == layer]
        means = at_layer.groupby(["method", "role"])["error"].sum() / rows["network"].nunique()
        parts = means.unstack().loc[list(METHODS), list(ROLES)]
        parts.plot.barh(stacked=True, ax=ax, color=[*_ROLE_COLOURS], width=0.75, legend=False)
        median, lower, upper = distances[layer].to_numpy().T
        ax.errorbar(
            median,
            range(len(METHODS)),
            xerr=[median - lower, upper - median],
            fmt="ko",
            markersize=3,
            label="median, quartiles",
        )
        ax.set(title=layer, xlabel="mean TVD from the truth, by role", ylabel="")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    add_legend(figure, axes[0], columns=4)
    return figure


def _sweep_figure(response: pd.DataFrame, sweeps: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure((10, 6.4), layout="constrained")
    axes = figure.subplots(2, 2).ravel()
    draw_lines(axes[0], response)
    axes[0].set(
        xticks=response.index, xlabel="r with a cause", ylabel="importance of a null concept"
    )
    labels = {"q": "concepts (q)", "n": "images (n)", "width": "width of L-2 (L-1 has a quarter)"}
    for ax, (name, table) in zip(axes[1:], sweeps.items(), strict=True):
        draw_lines(ax, table)
        ax.set(xscale="log", ylim=(0, None), xlabel=labels[name], ylabel="median TVD")
        ax.set_xticks(table.index, table.index)
        ax.minorticks_off()
    figure.suptitle("Layer L-1")
    add_legend(figure, axes[0])
    return figure


def write(space: Workspace, rows: pd.DataFrame) -> None:
    """Print and save every table and figure."""
    networks = rows.groupby(["scenario", "width"])[["accuracy", "best_accuracy"]].mean()
    space.write_table("accuracy", "Balanced accuracy on the test split", networks)

    blind, rows = rows[~rows["with_causes"]], rows[rows["with_causes"]]
    usual_n, usual_q, hidden = (
        rows["n"] == Setting.n,
        rows["q"] == Setting.q,
        rows["layer"] == "L-1",
    )
    default, last = rows[usual_n & usual_q], rows[usual_n & usual_q & hidden]
    distances = _distances(default)
    space.write_table("tvd", "TVD from the truth", distances)

    roles = _over_networks(last, "role").T[list(ROLES)]
    roles["all null"] = _over_networks(last[last["role"].isin(NULL_ROLES)], "layer").iloc[0]
    space.write_table("roles", "Median TVD at L-1, by causal role", roles)
    response = _response(last)
    space.write_table("response", "Importance of a null concept at L-1, by r", response.T)

    sweeps = {
        "q": _over_networks(rows[usual_n & hidden], "q"),
        "n": _over_networks(rows[usual_q & hidden], "n"),
        "width": _over_networks(last, "width"),
    }
    for name, table in sweeps.items():
        space.write_table(f"sweep-{name}", f"Median TVD at L-1, by {name}", table.T)

    omitted = _over_networks(blind, "layer").T[list(LAYERS)]
    null = blind[blind["role"].isin(NULL_ROLES)]
    omitted["null at L-1"] = _over_networks(null, "layer").T["L-1"]
    space.write_table("omitted", "Median TVD when proxies may lack their cause", omitted)

    space.write_figure("error", _error_figure(default, distances))
    space.write_figure("sweeps", _sweep_figure(response, sweeps))
