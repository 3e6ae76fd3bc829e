"""What an eraser does to the concepts' shares, and to a model."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icon_stats.display.canvas import GRID, INK, Canvas, row_pitch, set_rows
from icon_stats.display.labels import BODY, labels
from icon_stats.display.palette import COLORS
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.erasure_test import ErasureResults
from icon_stats.scoring.metrics import METRIC_NAMES

_GREY = "#999999"


def shares_before_and_after(result: Eraser, ax: Axes | None) -> Figure:
    """Two bars for each concept."""
    table = result.to_frame()
    ticks = labels(table["concept"] + " (" + table["role"] + ")")
    canvas = Canvas(ax, (3.6, 1.5 * row_pitch(ticks) * len(ticks) + 0.1))
    axes = canvas.axes[0]
    rows = set_rows(axes, ticks)
    bars = [
        axes.barh(rows + shift, table[f"marginal_{when}"], 0.36, color=color)
        for when, shift, color in (("before", -0.18, _GREY), ("after", 0.18, COLORS[0]))
    ]
    axes.grid(axis="x", **GRID)
    axes.set_xlabel("Marginal share, on the rows used for fitting", fontsize=BODY)
    canvas.title(axes, f"Erasing from {result.layer}")
    return canvas.finish([each[0] for each in bars], ["Before", "After"])


def changes_beside_random(result: ErasureResults, ax: Axes | Sequence[Axes] | None) -> Figure:
    """A panel for each measure."""
    records = result.to_frame().to_dict("records")
    canvas = Canvas(ax, (3.6, 0.7), len(records))
    spans = [("change", "lower", "upper"), ("random", "random_min", "random_max")]
    for axes, row in zip(canvas.axes, records, strict=True):
        places = set_rows(axes, ["Erased (95% interval)", "Random (range)"])
        for place, color, (middle, low, high) in zip(
            places, (COLORS[0], _GREY), spans, strict=True
        ):
            axes.hlines(place, row[low], row[high], color=color)
            axes.plot(row[middle], place, "o", color=color, markersize=5)
        axes.axvline(0, color=INK, linewidth=0.6)
        axes.grid(axis="x", **GRID)
        moved = "Mean absolute change in the output"
        changed = f"Change in {METRIC_NAMES.get(row['measure'])}, from {row['before']:.3g}"
        axes.set_xlabel(moved if row["measure"] == "output" else changed, fontsize=BODY)
    canvas.title(canvas.axes[0], f"Erasing {', '.join(result.removed)} from {result.layer}")
    return canvas.finish()
