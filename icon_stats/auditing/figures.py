"""An audit's evidence, concept by concept."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from icon_stats.auditing.audit_verdicts import SERIOUS, UNDECIDED, WORDS, AuditVerdict
from icon_stats.auditing.result import Audit
from icon_stats.auditing.summary import scale
from icon_stats.display.canvas import GRID, INK, Canvas, row_pitch, set_rows
from icon_stats.display.labels import SMALL, labels
from icon_stats.display.palette import COLORS
from icon_stats.display.wording import confidence

_MOST_ROWS = 20
_FILLS = {SERIOUS[0]: COLORS[5], SERIOUS[1]: COLORS[1]} | dict.fromkeys(
    [*UNDECIDED, AuditVerdict.UNEVEN], COLORS[3]
)
_LEGEND = {_FILLS[kind]: WORDS[kind] for kind in SERIOUS}
_LEGEND |= {COLORS[3]: "undecided or uneven", "white": "no sign that it reaches the prediction"}


def evidence_panels(result: Audit, ax: Sequence[Axes] | None) -> Figure:
    """The direct share of the prediction beside the harm to the metric."""
    every = result.evidence
    table = every.head(_MOST_ROWS)
    ticks, fills = labels(table.index), [_FILLS.get(kind, "white") for kind in table["kind"]]
    canvas = Canvas(ax, (2.7, row_pitch(ticks) * (len(ticks) + 0.2)), 2, 2)
    titles = {
        "direct": f"Direct share of the {scale(result)}",
        "delta": f"Harm to the {result.metric}",
    }
    for axes, (key, title) in zip(canvas.axes, titles.items(), strict=True):
        rows = set_rows(axes, ticks)
        axes.axvline(0, color=INK, linewidth=0.6)
        axes.hlines(rows, table[f"{key}_lower"], table[f"{key}_upper"], color=INK, linewidth=1.1)
        axes.scatter(table[key], rows, 26, fills, edgecolors=INK, linewidths=0.7, zorder=3)
        for row in rows[table[key].isna()]:
            axes.text(
                0.5, row, "n/a", transform=axes.get_yaxis_transform(), va="center", size=SMALL
            )
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.grid(axis="x", **GRID)
        some = f"The first {len(table)} of {len(every)} concepts" * (len(table) < len(every))
        canvas.title(axes, title, some)
    canvas.axes[0].xaxis.set_major_formatter(PercentFormatter(1))
    canvas.axes[1].tick_params(labelleft=not canvas.owned)
    shown = [fill for fill in _LEGEND if fill in fills]
    handles = [Line2D([], [], marker="o", ms=5, ls="none", mec=INK, mfc=fill) for fill in shown]
    names = [*(_LEGEND[fill] for fill in shown), f"{confidence(result.alpha)} interval"]
    return canvas.finish([*handles, Line2D([], [], color=INK, linewidth=1.1)], names)
