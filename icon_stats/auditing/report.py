"""The audit report: one HTML file that needs nothing else."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from icon_stats._util.arguments import check_between, check_flag, check_path
from icon_stats._util.errors import InputError, call
from icon_stats._util.files import write_text
from icon_stats._version import __version__
from icon_stats.auditing import sections
from icon_stats.auditing import summary as audit_summary
from icon_stats.auditing.methods_text import Methods, left_out
from icon_stats.auditing.result import Audit
from icon_stats.baselines.result import Comparison
from icon_stats.display.text import TextTable, count, layer_name, percent
from icon_stats.patterns.find_leaks import Leaks
from icon_stats.performance.transfer_result import Transfer
from icon_stats.reliance.verdicts import Check, Status, judged
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.erasure_test import ErasureResults
from icon_stats.repair.intervene import Intervention
from icon_stats.results.base import without_rows
from icon_stats.shares.interval_figures import chosen_layer
from icon_stats.shares.result import IconResults

_NOTICED = 0.01  # of the output's standard deviation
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
    intervention: object = (),
    transfer: object = (),
    leaks: object = (),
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
    more = [
        *_listed("leaks", leaks, Leaks, "find_leaks"),
        *_listed("intervention", intervention, Intervention, "intervene"),
        *_listed("transfer", transfer, Transfer, "transfer"),
    ]
    alpha = check_between("alpha", alpha, 0, 0.5)
    if not check_flag("rows", rows) and images is None:
        given = (result, tests, repairs, comparisons, more)
        result, tests, repairs, comparisons, more = without_rows(given)
    if isinstance(result, Audit):
        audit, fit, layer = result, result.fit, audit_summary.main_layer(result)
        checked = result.validation
        tests = [test for test in (checked.partial_r2, checked.ood) if test] if checked else []
    else:
        audit, fit, layer = None, result, chosen_layer(result, layer)

    has_layers = audit is None or audit_summary.has_layers(audit)
    main = sections.fit_part(fit, layer, categories, associations, alpha, drawn=has_layers)
    if audit is None:
        opening = _fit_opening(fit, layer, main, tests)
        main = replace(main, tables=main.tables[:1], guide=())
    else:
        opening, main = _audit_opening(audit, more), sections.audit_part(audit, main)
    parts = {
        **_audit_parts(audit, images),
        **{
            name: [sections.further_part(item) for item in more if isinstance(item, kind)]
            for name, kind in {"leaks": Leaks, "edits": Intervention, "transfers": Transfer}.items()
        },
        "repairs": [sections.repair_part(item) for item in repairs],
        "baselines": [sections.comparison_part(item, layer, categories) for item in comparisons],
        "checks": list(map(sections.summary_part if audit else sections.check_part, tests)),
    }
    every = [main, *(part for group in parts.values() for part in group)]
    settings = [part.settings for part in every if part.settings]
    page = _PAGES.get_template("report.html").render(
        title="Audit report" if title is None else title,
        description=description,
        version=__version__,
        facts=_facts(fit, audit),
        fit=fit,
        audit=audit,
        has_layers=has_layers,
        **opening,
        main=main,
        **parts,
        notes=[*dict.fromkeys(note for part in every for note in part.notes)],
        settings=[*settings, *_reproduction(fit)],
        appendix=[table for part in every for table in part.appendix],
        methods=Methods(fit, audit, tests, [*more, *repairs], alpha),
    )
    write_text(page, target)
    return target


def _fit_opening(
    fit: IconResults, layer: str, part: sections.Section, tests: list[Check]
) -> dict[str, Any]:
    """The layer's table from the fit's summary, and the tests' own verdicts."""
    supplied, explained = count(len(fit.importance), "concept"), 1 - fit.unexplained[layer]
    total = f"The {supplied} supplied can explain {percent(explained)} of {layer_name(layer)}."
    verdicts = dict.fromkeys(row for test in tests for row in judged(test)["verdict"].items())
    table = TextTable(
        list(verdicts), ["Concept", "What a test of the predictions shows"], align="ll"
    )
    opening = sections.Section(
        [], [part.tables[1], *[table] * bool(verdicts)], part.guide, (), None
    )
    return {"headline": total, "findings": {}, "opening": opening, "grid": None}


def _audit_opening(audit: Audit, more: Sequence[Any]) -> dict[str, Any]:
    """The verdicts in words, with what the edits of a concept show beside its own."""
    table, edits = audit.to_frame(), {}
    for item in (item for item in more if isinstance(item, Intervention)):
        for name, rows in item.to_frame().groupby("edit", sort=False):
            is_used = rows.set_index("measure")["lower"]["output"] > _NOTICED * item.output_sd
            verdict = "The model uses" if is_used else "The model hardly responds to"
            what = "it" if name in set(table["concept"]) else "what was edited"
            edits[name] = f"{replace(item, _table=rows).finding} {verdict} {what}."
    is_listed = table["status"].isin([Status.CONCERN, Status.UNDECIDED]) & (not audit.labels)
    for at, name in table["concept"][is_listed].items():
        table.loc[table.index == at, "finding"] += f" {edits.pop(name)}" if name in edits else ""
    findings = audit_summary.findings(replace(audit, _evidence=table))
    findings["Interventions"] = list(edits.values())
    findings["Another cohort"] = [x.summary().lead[0] for x in more if isinstance(x, Transfer)]
    findings["Leaks"] = [item.finding for item in more if isinstance(item, Leaks)]
    tables = [] if audit.labels else [audit_summary.evidence_table(audit)]
    return {
        "headline": audit_summary.headline(audit),
        "findings": {title: sentences for title, sentences in findings.items() if sentences},
        "opening": sections.Section([], tables, audit_summary.table_guide(audit), (), None),
        "grid": sections.grid_part(audit) if audit.labels else None,
    }


def _audit_parts(audit: Audit | None, images: object) -> dict[str, list[sections.Section]]:
    parts: dict[str, list[sections.Section]] = {"subgroups": [], "patterns": []}
    if audit is not None and audit.subgroups is not None:
        parts["subgroups"].append(sections.subgroup_part(audit.subgroups, audit))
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


def _facts(result: IconResults, audit: Audit | None) -> list[str]:
    concepts, layers = result.importance.shape
    rows = count(result.nobs, "row") + f" ({left_out(result)})" * bool(result.n_dropped)
    if audit is not None:
        concepts, layers = (
            audit.to_frame()["concept"].nunique(),
            layers * audit_summary.has_layers(audit),
        )
    outcome = [] if result.outcome is None else [f"outcome: {result.outcome}"]
    return [rows, count(concepts, "concept"), *[count(layers, "layer")] * bool(layers), *outcome]


def _reproduction(result: IconResults) -> list[TextTable]:
    options = result.settings
    versions = options.pop("versions")
    arguments = [(name, repr(value)) for name, value in options.items()]
    return [
        TextTable(arguments, title="Arguments of fit", align="ll"),
        TextTable(list(versions.items()), title="Versions used by fit", align="ll"),
    ]
