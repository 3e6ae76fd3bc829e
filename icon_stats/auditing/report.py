"""The audit report: one HTML file that needs nothing else."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from icon_stats._util.errors import InputError
from icon_stats._version import __version__
from icon_stats.auditing import findings, sections
from icon_stats.auditing import summary as audit_summary
from icon_stats.auditing.methods_text import Methods, left_out
from icon_stats.auditing.pictures import Categories
from icon_stats.auditing.result import Audit
from icon_stats.baselines.result import Comparison
from icon_stats.display.export import write_text
from icon_stats.display.text import TextTable
from icon_stats.display.wording import confidence, count
from icon_stats.reliance.verdicts import Check
from icon_stats.shares.interval_figures import chosen_layer
from icon_stats.shares.result import IconResults
from icon_stats.shares.summary import DIRECT


def write_report(
    result: IconResults | Audit,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    description: str | None = None,
    layer: str | None = None,
    categories: Categories = None,
    comparison: Comparison | None = None,
    checks: Check | Sequence[Check] = (),
    associations: object = None,
    images: object = None,
    repair: object = (),
    alpha: float = 0.05,
) -> Path:
    """Write the report to `path`. The results' ``report`` methods describe the options."""
    target = checked_target(path)
    tests = _checked_tests(checks)
    if comparison is not None and not isinstance(comparison, Comparison):
        found = type(comparison).__name__
        raise InputError(f"comparison must be what icon_stats.compare returns; found a {found}.")
    if not isinstance(alpha, float) or not 0 < alpha <= 0.5:
        raise InputError(f"alpha must be above 0 and at most 0.5, as in 0.05; got {alpha!r}.")
    repairs = sections.repairs(repair)
    if isinstance(result, Audit):
        audit, fit, layer = result, result.fit, result.validation.layers[0]
        tests = [test for test in (result.validation.partial_r2, result.validation.ood) if test]
    else:
        audit, fit, layer = None, result, chosen_layer(result, layer)

    main = sections.fit_part(fit, layer, categories, associations, alpha)
    main = main if audit is None else sections.audit_part(audit, main)
    parts = {
        **_audit_parts(audit, images),
        "repairs": [sections.repair_part(item) for item in repairs],
        "baselines": [sections.comparison_part(c, layer, categories) for c in [comparison] if c],
        "checks": [sections.check_part(test, brief=audit is not None) for test in tests],
    }
    every = [main, *(part for group in parts.values() for part in group)]
    page = _template().render(
        title="Audit report" if title is None else title,
        description=description,
        version=__version__,
        facts=_facts(fit),
        **(_fit_opening(fit, layer, tests, alpha) if audit is None else _audit_opening(audit)),
        intervals=confidence(alpha) if fit.n_boot else "",
        cautions=findings.cautions(fit),
        main=main,
        **parts,
        notes=list(dict.fromkeys(note for part in every for note in part.notes)),
        settings=[*(part.settings for part in every if part.settings), *_reproduction(fit)],
        appendix=[table for part in every for table in part.appendix],
        methods=Methods(fit, audit, tests, repairs, alpha),
    )
    write_text(page, target)
    return target


def _fit_opening(fit: IconResults, layer: str, tests: list[Check], alpha: float) -> dict[str, Any]:
    guide = "Share: the part of the layer's variance that is credited to the concept. "
    guide += f"{DIRECT} " * hasattr(fit, "direct") + "Unique: what it explains beyond the others."
    guide += " Its p-value is corrected for the number of concepts." * bool(fit.n_perm)
    if tests:
        guide += (
            " Of a concept's tests, the gravest result is shown, with the p-value that it gave."
        )
    return {
        "opening": findings.fit_table(fit, layer, tests, alpha),
        "findings": findings.fit_findings(fit, layer, tests, alpha),
        "guide": [guide],
        "reasons": None,
    }


def _audit_opening(audit: Audit) -> dict[str, Any]:
    return {
        "opening": audit_summary.evidence_table(audit, verdicts=True),
        "findings": audit_summary.audit_findings(audit),
        "guide": audit_summary.table_guide(audit),
        "reasons": audit_summary.reasons_table(audit),
    }


def _audit_parts(audit: Audit | None, images: object) -> dict[str, list[sections.Part]]:
    parts: dict[str, list[sections.Part]] = {"subgroups": [], "patterns": []}
    if audit is not None and audit.subgroups is not None:
        ranked, flagged = list(audit.evidence.index), audit_summary.flagged(audit)
        parts["subgroups"].append(sections.subgroup_part(audit.subgroups, ranked, flagged))
    if audit is not None and audit.exploration is not None:
        parts["patterns"].append(sections.pattern_part(audit.exploration, images))
    elif images is not None:
        raise InputError("images shows the patterns of a layer, and this audit explored none.")
    return parts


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
        loader=PackageLoader("icon_stats.auditing"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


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
