"""What each kind of result adds to the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from icon_stats._util.errors import InputError, quoted
from icon_stats.auditing import pictures
from icon_stats.auditing import summary as audit_summary
from icon_stats.auditing.pictures import Categories, Picture, picture
from icon_stats.auditing.result import Audit
from icon_stats.baselines.result import Comparison
from icon_stats.display.text import Summary, TextTable
from icon_stats.patterns.result import Exploration
from icon_stats.performance.result import SubgroupResults
from icon_stats.reliance.results import OodResults, ValidationResults
from icon_stats.reliance.verdicts import Check, Verdict, judged
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.erasure_results import ErasureResults
from icon_stats.shares.result import IconResults

_MOST_APPENDIX_ROWS = 5000
_MOST_SPLITS, _MOST_LEVELS, _MOST_METRICS = 4, 45, 3
_MOST_SHEETS, _SHEET = 4, 10


@dataclass(frozen=True)
class Part:
    """One result's figures, tables and words."""

    figures: Sequence[Picture]
    tables: Sequence[TextTable]
    guide: Sequence[str]
    notes: Sequence[str]
    settings: TextTable | None
    appendix: Sequence[TextTable] = ()


def _guide(summary: Summary) -> list[str]:
    return [line for line in summary.guide if line]


def fit_part(
    result: IconResults, layer: str, categories: Categories, associations: object, alpha: float
) -> Part:
    others = [name for name in result.importance.columns if name != layer]
    shown = others if result.importance.size <= _MOST_APPENDIX_ROWS else []
    summary = result.summary(layers=[layer, *shown], alpha=alpha)
    settings, overview, chosen, *appendix = summary.tables
    guide = _guide(summary)
    if shown != others:
        guide.append("The other layers' tables are too long to print: to_frame() has them.")
    figures = pictures.fit_pictures(result, layer, categories, alpha)
    if associations is not None:
        figures.append(pictures.association_picture(associations))
    return Part(figures, [overview, chosen], guide, result.notes, settings, appendix)


def audit_part(audit: Audit, fitted: Part) -> Part:
    """The part of the audit's fit, led by the evidence and followed by the prediction's shares."""
    evidence = picture(
        audit.plot,
        "The evidence.",
        f"Left: how much of the {audit_summary.scale(audit)} a concept accounts for when the "
        f"others are held fixed. Right: how much worse the {audit.metric} is once the concept no "
        f"longer goes with {audit.outcome}.",
    )
    own = audit.prediction_fit.summary(alpha=audit.alpha).tables[2:]
    tables = [*fitted.tables, *(own if audit_summary.has_layers(audit) else [])]
    figures = [evidence, *fitted.figures]
    return Part(figures, tables, fitted.guide, audit.notes, fitted.settings, fitted.appendix)


def comparison_part(comparison: Comparison, layer: str, categories: Categories) -> Part:
    summary = comparison.summary()
    settings, *tables = summary.tables
    layers = list(comparison.importance[comparison.methods[0]].columns)
    chosen = tables.pop(layers.index(layer) if layer in layers else -1)
    figure = pictures.comparison_picture(comparison, categories)
    return Part([figure], [chosen], _guide(summary), comparison.notes, settings, tables)


def check_part(test: Check, *, brief: bool = False) -> Part:
    """`brief` leaves out the test's figure and verdicts, where an audit has given its own."""
    summary = test.summary()
    settings, *tables = summary.tables
    ood = test.ood if isinstance(test, ValidationResults) else test
    figures = [pictures.ood_picture(ood)] if isinstance(ood, OodResults) and not brief else []
    guide = _guide(summary)
    if not isinstance(test, ValidationResults) and not brief:
        # The summary already says why a concept was not tested.
        table = judged(test)
        verdicts = table.loc[table["kind"] != Verdict.NOT_TESTED, "verdict"]
        guide = list(
            dict.fromkeys([*(f"{name}: {text}" for name, text in verdicts.items()), *guide])
        )
    return Part(figures, tables, guide, test.notes, settings)


def subgroup_part(result: SubgroupResults, ranked: Sequence[str], flagged: Sequence[str]) -> Part:
    """In full for a few concepts: the `flagged`, then those whose levels differ, then the rest."""
    summary, frame, differs = result.summary(), result.to_frame(), result.significant
    settings, *tables = summary.tables
    by = list(frame["by"].unique())
    order = sorted((n for n in ranked if n in by), key=lambda n: (n not in flagged, not differs[n]))
    shown, metrics = order[:_MOST_SPLITS], list(frame["metric"].unique()[:_MOST_METRICS])
    levels = frame.groupby("by")["level"].nunique()[shown].cumsum()
    drawn = list(levels.index[levels <= _MOST_LEVELS]) or shown[:1]
    figures = [
        picture(
            partial(result.plot, by=drawn, metrics=metrics),
            "Performance in each subgroup.",
            "A filled point differs from the other levels of its concept. A number is cut into "
            "quarters.",
        )
    ]
    if result.calibration is not None and (
        calibrated := [n for n in shown if n in set(result.calibration["by"])]
    ):
        figures.append(
            picture(
                partial(result.plot, "calibration", by=calibrated[:2]),
                "Calibration.",
                "On the diagonal, predictions are right on average.",
            )
        )
    guide = _guide(summary)
    if rest := order[_MOST_SPLITS:]:
        named = quoted((name for name in rest if differs[name]), 20) or "none of them"
        guide.append(f"Of {len(rest)} more concepts, the levels differ for {named}.")
    own = [tables[by.index(name)] for name in shown]
    return Part(figures, tables[len(by) :], guide, (), settings, own)


def pattern_part(result: Exploration, images: Any) -> Part:
    summary, figures = result.summary(), []
    settings, patterns, *_ = summary.tables
    if result.repeating:
        caption = "A filled bar is a pattern that two halves of the data each give."
        figures.append(picture(result.plot, f"Patterns in {result.layer!r}.", caption))
    for name in result.repeating[:_MOST_SHEETS] if images is not None else ():
        figures.append(
            picture(
                partial(result.plot_images, name, images, _SHEET),
                f"{name}.",
                "If these images share something, label it and add it to the concepts.",
            )
        )
    return Part(figures, [patterns], _guide(summary), (), settings)


def repairs(repair: Any) -> list[Eraser | ErasureResults | Audit]:
    """The option ``repair`` as a list."""
    items = [] if repair is None else list(repair) if isinstance(repair, list | tuple) else [repair]
    for item in items:
        if not isinstance(item, Eraser | ErasureResults | Audit):
            raise InputError(
                "repair must be what icon_stats.erase, erasure_test or audit returns, or a list "
                f"of those; found a {type(item).__name__}."
            )
    return items


def repair_part(result: Eraser | ErasureResults | Audit) -> Part:
    if isinstance(result, Audit):
        table = audit_summary.evidence_table(result, verdicts=True, title="After the repair")
        findings = " ".join(map(str, audit_summary.audit_findings(result)))
        return Part([], [table], [findings], result.notes, None)
    summary = result.summary()
    settings, *tables = summary.tables
    title = f"Erasing {quoted(result.removed)} from {result.layer!r}."
    caption = (
        "Each concept's share before and after, on the rows that the eraser was fitted on."
        if isinstance(result, Eraser)
        else "The change in the model's output and performance, beside that for random directions."
    )
    figure = picture(result.plot, title, caption)
    return Part([figure], tables, _guide(summary), result.notes, settings)
