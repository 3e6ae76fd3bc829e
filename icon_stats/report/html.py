"""The audit report: one HTML file that needs nothing else."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from icon_stats._util.errors import InputError
from icon_stats._version import __version__
from icon_stats.io.export import write_text
from icon_stats.report import findings, pictures
from icon_stats.report.figures.estimates import chosen_layer
from icon_stats.report.pictures import Categories, Picture
from icon_stats.report.text import Summary, TextTable
from icon_stats.report.wording import count
from icon_stats.results.comparison import Comparison
from icon_stats.results.icon_results import IconResults
from icon_stats.results.validation import OodResults, ValidationResults
from icon_stats.results.verdicts import Check, Verdict, judged

_MOST_APPENDIX_ROWS = 5000


@dataclass(frozen=True)
class _Part:
    """What one result adds to the page."""

    figures: Sequence[Picture]
    tables: Sequence[TextTable]
    guide: Sequence[str]
    notes: Sequence[str]
    settings: TextTable
    appendix: Sequence[TextTable] = ()


def write_report(
    result: IconResults,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    description: str | None = None,
    layer: str | None = None,
    categories: Categories = None,
    comparison: Comparison | None = None,
    checks: Check | Sequence[Check] = (),
    associations: object = None,
    alpha: float = 0.05,
) -> Path:
    """Write the report to `path`. `IconResults.report` describes the options."""
    target = checked_target(path)
    tests = _checked_tests(checks)
    if comparison is not None and not isinstance(comparison, Comparison):
        found = type(comparison).__name__
        raise InputError(f"comparison must be what icon_stats.compare returns; found a {found}.")
    if not isinstance(alpha, float) or not 0 < alpha <= 0.5:
        raise InputError(f"alpha must be above 0 and at most 0.5, as in 0.05; got {alpha!r}.")
    layer = chosen_layer(result, layer)

    main = _fit_part(result, layer, categories, associations, alpha)
    baselines = [] if comparison is None else [_comparison_part(comparison, layer, categories)]
    validation = [_check_part(test) for test in tests]
    parts = [main, *baselines, *validation]
    page = _template().render(
        title="Audit report" if title is None else title,
        description=description,
        version=__version__,
        facts=_facts(result),
        findings=[
            *findings.fit_findings(result, layer, alpha),
            *(finding for test in tests for finding in findings.check_findings(test)),
        ],
        cautions=findings.cautions(result),
        main=main,
        baselines=baselines,
        checks=validation,
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        settings=[*(part.settings for part in parts), *_reproduction(result)],
        appendix=[table for part in parts for table in part.appendix],
    )
    write_text(page, target)
    return target


def checked_target(path: str | os.PathLike[str]) -> Path:
    """`path`, unless its ending says that it is something else, such as the saved result."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the report's file name; found a {type(path).__name__}.")
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report is an HTML file, so end the name {str(path)!r} in .html. For a PDF, "
            "print it from a browser."
        )
    return target


def _checked_tests(checks: Any) -> list[Check]:
    tests = [] if checks is None else list(checks) if isinstance(checks, list | tuple) else [checks]
    for test in tests:
        if not isinstance(test, Check):
            raise InputError(
                "checks must be what icon_stats.validate, ood_test or partial_r2_test returns, "
                f"or a list of those; found a {type(test).__name__}."
            )
    return tests


def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("icon_stats.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def _facts(result: IconResults) -> list[str]:
    concepts, layers = result.importance.shape
    dropped = result.n_dropped
    rows = count(result.nobs, "row") + f" ({dropped:,} more left out)" * bool(dropped)
    outcome = [] if result.outcome is None else [f"outcome: {result.outcome}"]
    return [rows, count(concepts, "concept"), count(layers, "layer"), *outcome]


def _guide(summary: Summary) -> list[str]:
    return [line for line in summary.guide if line]


def _fit_part(
    result: IconResults, layer: str, categories: Categories, associations: object, alpha: float
) -> _Part:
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
    return _Part(figures, [overview, chosen], guide, result.notes, settings, appendix)


def _comparison_part(comparison: Comparison, layer: str, categories: Categories) -> _Part:
    summary = comparison.summary()
    settings, *tables = summary.tables
    layers = list(comparison.importance[comparison.methods[0]].columns)
    chosen = tables.pop(layers.index(layer) if layer in layers else -1)
    figure = pictures.comparison_picture(comparison, categories)
    return _Part([figure], [chosen], _guide(summary), comparison.notes, settings, tables)


def _check_part(test: Check) -> _Part:
    summary = test.summary()
    settings, *tables = summary.tables
    ood = test.ood if isinstance(test, ValidationResults) else test
    figures = [pictures.ood_picture(ood)] if isinstance(ood, OodResults) else []
    guide = _guide(summary)
    if not isinstance(test, ValidationResults):
        # The summary already says why a concept was not tested.
        table = judged(test)
        verdicts = table.loc[table["kind"] != Verdict.NOT_TESTED, "verdict"]
        guide[:0] = [f"{name}: {text}" for name, text in verdicts.items()]
    return _Part(figures, tables, guide, test.notes, settings)


def _reproduction(result: IconResults) -> list[TextTable]:
    options = result.settings
    versions = options.pop("versions")
    arguments = [(name, repr(value)) for name, value in options.items()]
    return [
        TextTable(arguments, title="Arguments of fit", align="ll"),
        TextTable(list(versions.items()), title="Versions used by fit", align="ll"),
    ]
