"""What each kind of result adds to the report: its figures, tables and words."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from icon_stats._util.errors import quoted
from icon_stats.auditing import summary as audit_summary
from icon_stats.auditing.result import Audit
from icon_stats.baselines.result import Comparison
from icon_stats.display.canvas import page_style
from icon_stats.display.text import TextTable, confidence, size
from icon_stats.inspection.figure import associations as association_map
from icon_stats.patterns.find_leaks import Leaks
from icon_stats.patterns.result import Exploration
from icon_stats.performance.result import SubgroupResults
from icon_stats.performance.transfer_result import Transfer
from icon_stats.reliance.results import OodResults, ValidationResults
from icon_stats.reliance.verdicts import Check
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.erasure_test import ErasureResults
from icon_stats.repair.intervene import Intervention
from icon_stats.scoring.metrics import METRIC_NAMES
from icon_stats.shares.interval_figures import across_layers, intervals
from icon_stats.shares.result import IconResults

_MOST_APPENDIX_ROWS = 5000
_MOST_SPLITS, _MOST_LEVELS, _MOST_METRICS = 4, 45, 3
_MOST_SHEETS, _SHEET = 4, 10
_PIXELS_PER_INCH = 112


@dataclass(frozen=True)
class Picture:
    source: str
    width: int
    title: str
    caption: str


@dataclass(frozen=True)
class Section:
    """One result's figures, tables and words."""

    figures: Sequence[Picture]
    tables: Sequence[TextTable]
    guide: Sequence[str]
    notes: Sequence[str]
    settings: TextTable | None
    appendix: Sequence[TextTable] = ()


def picture(draw: Callable[[], Figure], title: str, caption: str) -> Picture:
    """A figure as an image that a page can hold."""
    file = io.BytesIO()
    with page_style():
        figure = draw()
        for ax in figure.axes:
            # A browser prints each hatched shape with an image of its own, which bloats the PDF.
            if any(patch.get_hatch() for patch in ax.patches):
                for patch in ax.patches:
                    patch.set_rasterized(True)
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", dpi=200, metadata=unsigned)
    source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    return Picture(source, round(figure.get_figwidth() * _PIXELS_PER_INCH), title, caption)


def summary_part(result: Any, *figures: Picture, **options: Any) -> Section:
    """A result's own summary, whose first table is its settings."""
    summary = result.summary(**options)
    settings, *tables = summary.tables
    return Section(figures, tables, list(filter(None, summary.guide)), result.notes, settings)


def fit_part(
    result: IconResults, layer: str, categories: Any, related: Any, alpha: float, *, drawn: bool
) -> Section:
    """Its tables are the overview and that of `layer`. `related` is an inspection."""
    lines = f" The thin line is a {confidence(alpha)} interval." * bool(result.n_boot)
    figures = (
        [
            picture(
                partial(result.plot, categories=categories),
                "What each layer varies with.",
                "Each bar is one layer, and the first is at the bottom. A segment's length is a "
                "concept's share; grey is what no concept explains. Shares above 5% are labelled.",
            ),
            picture(
                partial(intervals, result, layer, alpha=alpha),
                "How firm the shares are.",
                f"The dot is the share of the layer that the title names.{lines} The pale bar "
                "runs from what a concept explains beyond all the others (unique) to what it "
                "explains alone (marginal). A long bar means that the concept overlaps with "
                "others, and its share depends on which is credited first.",
            ),
        ]
        if drawn
        else []
    )
    others = [name for name in result.importance.columns if name != layer]
    if drawn and len(others) > 1:
        caption = "A line that falls is a concept that takes up less of each later layer."
        draw = partial(across_layers, result, alpha=alpha)
        figures.append(picture(draw, "From layer to layer.", caption))
    if related is not None:
        caption = (
            "At 0 two concepts are unassociated, and at 1 one tells the other. The darker a "
            "square, the harder it is to divide credit between the two."
        )
        draw = partial(association_map, related)
        figures.append(picture(draw, "Which concepts go together.", caption))
    shown = others if result.importance.size <= _MOST_APPENDIX_ROWS else []
    part = summary_part(result, *figures, layers=[layer, *shown], alpha=alpha)
    rest = ["The other layers' tables are too long to print."] * (shown != others)
    return replace(
        part, tables=part.tables[:2], guide=[*part.guide, *rest], appendix=part.tables[2:]
    )


def grid_part(audit: Audit) -> Section:
    caption = "Each cell is a concept's size for one label, coloured by its status."
    return Section([picture(audit.plot, "Labels by concepts.", caption)], [], [], (), None)


def audit_part(audit: Audit, fitted: Section) -> Section:
    """The evidence and the effects, then the shares of the layers and of the prediction."""
    figures, appendix = [], [*fitted.appendix]
    if not audit.labels:
        caption = "A concept is clear only if the whole interval of its size lies below the margin."
        figures.append(picture(audit.plot, "The evidence.", caption))
    if len(audit.effects):
        caption = (
            "How the prediction varies with each of the gravest concepts when all else is fixed: "
            "against the commonest level (the open point), or against a number's median."
        )
        figures.append(picture(partial(audit.plot, "effects"), "The effects.", caption))
    if audit_summary.has_layers(audit):
        appendix += audit.prediction_fit.summary(alpha=audit.alpha).tables[2:]
    else:
        fitted, appendix = replace(fitted, tables=(), guide=()), [*fitted.tables[1:], *appendix]
    tables = (
        [audit_summary.evidence_table(audit)]
        if audit.labels
        else [audit_summary.reasons_table(audit)]
    )
    appendix = [audit_summary.reasons_table(audit)] if audit.labels else appendix
    return replace(
        fitted,
        figures=[*figures, *fitted.figures],
        tables=[*tables, *fitted.tables],
        notes=audit.notes,
        appendix=appendix,
    )


def further_part(result: Intervention | Leaks | Transfer) -> Section:
    summary = result.summary()
    if isinstance(result, Leaks):  # Its pairs name rows, and its figure shows each one's distance.
        return Section([], [], [result.finding], result.notes, None)
    title, caption = (
        ("From one cohort to the other.", "Each bar is a part of the change, and they add up.")
        if isinstance(result, Transfer)
        else ("What the edits change.", "Each row is compared with itself, edited and untouched.")
    )
    figure = picture(result.plot, title, caption)
    return Section([figure], summary.tables, [*summary.lead, *summary.guide], result.notes, None)


def comparison_part(comparison: Comparison, layer: str, categories: Any) -> Section:
    figure = picture(
        partial(comparison.plot, categories=categories),
        "The methods side by side.",
        "Only ICON has an unexplained share. The scores of any other method are scaled to fill "
        "the bar, however small they are, so compare the order of concepts and not the numbers.",
    )
    part = summary_part(comparison, figure)
    tables, layers = list(part.tables), list(comparison.importance[comparison.methods[0]].columns)
    chosen = tables.pop(layers.index(layer) if layer in layers else -1)
    return replace(part, tables=[chosen], appendix=tables)


def check_part(test: Check) -> Section:
    ood = test.ood if isinstance(test, ValidationResults) else test
    if not isinstance(ood, OodResults):
        return summary_part(test)
    caption = (
        "Left: the control keeps a concept's correlation with the outcome, and the balanced (OOD) "
        f"rows remove it. Right: how much worse the {ood.metric} is in the balanced rows."
    )
    return summary_part(test, picture(ood.plot, "The out-of-distribution test.", caption))


def subgroup_part(result: SubgroupResults, audit: Audit) -> Section:
    """All rows, and the levels of the gravest concepts: of several labels, for the surest harm."""
    evidence, frame = audit.to_frame(), result.to_frame()
    label = (
        evidence["label"].iloc[evidence["harm_lower"].fillna(0).argmax()]
        if audit.labels
        else audit.outcome
    )
    chosen, of_label = ({"label": label}, f" for {label}") if "label" in frame else ({}, "")
    by = list(frame["by"].unique())
    shown = [name for name in evidence["concept"].unique() if name in by][:_MOST_SPLITS]
    levels = frame.groupby("by")["level"].nunique()[shown].cumsum()
    drawn, figures = list(levels.index[levels <= _MOST_LEVELS]) or shown[:1], []
    if drawn:
        metrics = list(frame["metric"].unique()[:_MOST_METRICS])
        caption = (
            "A filled point differs from the other levels of its concept. A number is cut into "
            "quarters."
        )
        draw = partial(result.plot, by=drawn, metrics=metrics, **chosen)
        figures.append(picture(draw, f"Performance in each subgroup{of_label}.", caption))
    if drawn and result.calibration is not None and drawn[0] in set(result.calibration["by"]):
        draw = partial(result.plot, "calibration", by=drawn[0], **chosen)
        figures.append(
            picture(
                draw,
                f"Calibration{of_label}.",
                "On the diagonal, predictions are right on average.",
            )
        )
    part = summary_part(result)
    splits = [table for table in part.tables if table.title in [f"By {name}" for name in shown]]
    if audit.labels:
        table = result.overall.pivot_table("estimate", "label", "metric", sort=False)
        table = table.loc[:, table.columns.isin(audit_summary.HEADLINE)]
        cells = [[name, *(size(value, 0.5) for value in row)] for name, row in table.iterrows()]
        overall = TextTable(
            cells, ["Label", *map(METRIC_NAMES.get, table.columns)], title="All rows"
        )
        return Section(
            figures, [overall], part.guide, result.notes, part.settings, [result.overall_table()]
        )
    return Section(
        figures, [result.overall_table()], part.guide, result.notes, part.settings, splits
    )


def pattern_part(result: Exploration, images: Any) -> Section:
    figures = []
    if result.repeating:
        caption = "A filled bar is a pattern that two halves of the data each give."
        figures.append(picture(result.plot, f"Patterns in {result.layer!r}.", caption))
    for name in result.repeating[:_MOST_SHEETS] if images is not None else ():
        caption = "If these images share something, label it and add it to the concepts."
        draw = partial(result.plot_images, name, images, _SHEET)
        figures.append(picture(draw, f"{name}.", caption))
    part = summary_part(result, *figures)
    return replace(part, tables=part.tables[:1], notes=())


def repair_part(result: Eraser | ErasureResults | Audit) -> Section:
    if isinstance(result, Audit):
        table = audit_summary.evidence_table(result)
        findings = f"After the repair. {audit_summary.headline(result)}"
        return Section([], [table], [findings], result.notes, None)
    title = f"Erasing {quoted(result.removed)} from {result.layer!r}."
    caption = (
        "Each concept's share before and after, on the rows that the eraser was fitted on."
        if isinstance(result, Eraser)
        else "The change in the model's output and performance, beside that for random directions."
    )
    return summary_part(result, picture(result.plot, title, caption))
