"""The audit report: one HTML file that needs nothing else."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from icon_stats._util.arguments import check_between, check_flag, check_path
from icon_stats._util.atomic import write_text
from icon_stats._util.errors import InputError
from icon_stats._util.spelling import call
from icon_stats._version import __version__
from icon_stats.auditing import sections
from icon_stats.auditing import summary as audit_summary
from icon_stats.auditing.methods_text import Methods, left_out
from icon_stats.auditing.result import Audit
from icon_stats.baselines.result import Comparison
from icon_stats.display.text import TextTable
from icon_stats.display.wording import Finding, count, layer_name, percent
from icon_stats.reliance.verdicts import Check, judged
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.erasure_test import ErasureResults
from icon_stats.results.base import without_rows
from icon_stats.shares.interval_figures import chosen_layer
from icon_stats.shares.result import IconResults

_PAGES = Environment(
    loader=PackageLoader("icon_stats.auditing"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    result: IconResults | Audit,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    description: str | None = None,
    layer: str | None = None,
    categories: Any = None,
    comparison: object = None,
    checks: object = (),
    associations: object = None,
    images: object = None,
    repair: object = (),
    alpha: float = 0.05,
    rows: bool = False,
) -> Path:
    """Write the report to `path`. The results' ``report`` methods describe the options."""
    target = checked_target(path)
    tests = _listed("checks", checks, Check, "validate", "ood_test", "partial_r2_test")
    repairs = _listed(
        "repair", repair, Eraser | ErasureResults | Audit, "erase", "erasure_test", "audit"
    )
    comparisons = _listed("comparison", comparison, Comparison, "compare")
    alpha = check_between("alpha", alpha, 0, 0.5)
    if not check_flag("rows", rows) and images is None:
        result, tests, repairs, comparisons = without_rows((result, tests, repairs, comparisons))
    if isinstance(result, Audit):
        audit, fit, layer = result, result.fit, audit_summary.main_layer(result)
        checked = result.validation
        tests = [test for test in (checked.partial_r2, checked.ood) if test] if checked else []
    else:
        audit, fit, layer = None, result, chosen_layer(result, layer)

    main = sections.fit_part(fit, layer, categories, associations, alpha)
    if audit is None:
        opening = _fit_opening(fit, layer, main, tests)
        main = replace(main, tables=main.tables[:1], guide=())
    else:
        opening, main = _audit_opening(audit), sections.audit_part(audit, main)
    parts = {
        **_audit_parts(audit, images),
        "repairs": [sections.repair_part(item) for item in repairs],
        "baselines": [sections.comparison_part(item, layer, categories) for item in comparisons],
        "checks": list(map(sections.summary_part if audit else sections.check_part, tests)),
    }
    every = [main, *(part for group in parts.values() for part in group)]
    page = _PAGES.get_template("report.html").render(
        title="Audit report" if title is None else title,
        description=description,
        version=__version__,
        facts=_facts(fit),
        fit=fit,
        **opening,
        main=main,
        **parts,
        notes=list(dict.fromkeys(note for part in every for note in part.notes)),
        settings=[*(part.settings for part in every if part.settings), *_reproduction(fit)],
        appendix=[table for part in every for table in part.appendix],
        methods=Methods(fit, audit, tests, repairs, alpha),
    )
    write_text(page, target)
    return target


def _fit_opening(
    fit: IconResults, layer: str, part: sections.Part, tests: list[Check]
) -> dict[str, Any]:
    """The layer's table from the fit's summary, and the tests' own verdicts."""
    supplied, explained = count(len(fit.importance), "concept"), 1 - fit.unexplained[layer]
    total = f"The {supplied} supplied can explain {percent(explained)} of {layer_name(layer)}"
    verdicts = dict.fromkeys(row for test in tests for row in judged(test)["verdict"].items())
    table = TextTable(
        list(verdicts), ["Concept", "What a test of the predictions shows"], align="ll"
    )
    opening = [part.tables[1], *[table] * bool(verdicts)]
    return {"findings": [Finding(total)], "opening": opening, "guide": part.guide, "reasons": None}


def _audit_opening(audit: Audit) -> dict[str, Any]:
    found = [Finding(audit_summary.headline(audit)[:-1])]
    for title, sentences in audit_summary.findings(audit).items():
        found.append(Finding(title, f": {' '.join(sentences)[:-1]}"))
    return {
        "opening": [audit_summary.evidence_table(audit)],
        "findings": found,
        "guide": audit_summary.table_guide(audit),
        "reasons": audit_summary.reasons_table(audit),
    }


def _audit_parts(audit: Audit | None, images: object) -> dict[str, list[sections.Part]]:
    parts: dict[str, list[sections.Part]] = {"subgroups": [], "patterns": []}
    if audit is not None and audit.subgroups is not None:
        ranked, flagged = list(audit.to_frame()["concept"].unique()), audit_summary.flagged(audit)
        parts["subgroups"].append(sections.subgroup_part(audit.subgroups, ranked, flagged))
    if audit is not None and audit.exploration is not None:
        parts["patterns"].append(sections.pattern_part(audit.exploration, images))
    elif images is not None:
        raise InputError("The images are for a layer's patterns, and this audit explored none.")
    return parts


def checked_target(path: str | os.PathLike[str]) -> Path:
    """`path`, unless its ending says that it is something else, such as the saved result."""
    target = check_path("The report's name", path)
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report is an HTML file, so end the name {str(path)!r} in .html. For a PDF, "
            "print it from a browser."
        )
    return target


def _listed(option: str, value: object, kind: Any, *makers: str) -> list[Any]:
    """An option that takes one result of a `kind`, or several, as a list."""
    items = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    for item in items:
        if not isinstance(item, kind):
            raise InputError(
                f"{option} must be what {' or '.join(map(call, makers))} returns, or a list of "
                f"those; found a {type(item).__name__}."
            )
    return items


def _facts(result: IconResults) -> list[str]:
    concepts, layers = result.importance.shape
    rows = count(result.nobs, "row") + f" ({left_out(result)})" * bool(result.n_dropped)
    outcome = [] if result.outcome is None else [f"outcome: {result.outcome}"]
    return [rows, count(concepts, "concept"), count(layers, "layer"), *outcome]


def _reproduction(result: IconResults) -> list[TextTable]:
    options = result.settings
    versions = options.pop("versions")
    arguments = [(name, repr(value)) for name, value in options.items()]
    return [
        TextTable(arguments, title="Arguments of fit", align="ll"),
        TextTable(list(versions.items()), title="Versions used by fit", align="ll"),
    ]
