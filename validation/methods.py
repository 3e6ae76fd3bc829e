"""Names, colours and a line chart for the methods that the studies compare."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

ICON, RAW, TRUTH = "ICON", "ICON, adjust=False", "true effect"
BASELINES = {
    "probe": "probe",
    "cav_classic": "CAV-classic",
    "cav_signal": "CAV-signal",
    "marginal_r2": "marginal R²",
    "coefficients": "coefficients",
    "partial_r2": "partial R²",
    "shapley_r2": "Shapley R²",
}
PLAIN = {"curved": False, "scale": True}
"""The paper's model, which the recorded tables rest on: no curves or products are added."""
METHODS = (ICON, RAW, *BASELINES.values())
_PALETTE = ("#d55e00", "#d55e00", "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#999999", "#cc79a7")
_COLOURS = dict(zip((*METHODS, TRUTH), (*_PALETTE, "#6a3d9a", "black"), strict=True))


def draw_lines(ax: Axes, table: pd.DataFrame) -> None:
    """One line for each column of ``table``, which is named after a method."""
    for method in table.columns:
        ax.plot(
            table[method],
            color=_COLOURS[method],
            linestyle="--" if method in (RAW, TRUTH) else "-",
            linewidth=2.4 if method == ICON else 1.2,
            marker="o",
            markersize=3,
            label=method,
            zorder=3 if method in (ICON, TRUTH) else 2,
        )
    ax.spines[["top", "right"]].set_visible(False)


def add_legend(figure: Figure, *axes: Axes, columns: int = 5) -> None:
    """Put the legends of these panels, as one, below the figure."""
    entries = {}
    for ax in axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
    )
