"""``icon-stats demo``."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import icon_stats
from icon_stats.cli.common import option_groups

_REPLICATES = 200


@option_groups
def command(
    out: Annotated[
        Path, Option("--out", "-o", metavar="FILE", help="The HTML report to write.")
    ] = Path("icon-demo.html"),
    seed: Annotated[int, Option(help="Seeds the cohort, the network and the audit.")] = 0,
) -> None:
    """Audit a small brain-age network on simulated data, and write a report.

    The network has learned a planted shortcut. Nothing is downloaded.
    """
    from icon_stats.datasets import brain_age
    from icon_stats.report.findings import check_findings, fit_findings
    from icon_stats.report.html import checked_target
    from icon_stats.report.wording import percent

    checked_target(out)
    cohort = brain_age(seed=seed)
    _say(cohort.description)
    audit = (cohort.activations, cohort.concepts, "age")
    result = icon_stats.fit(*audit, n_boot=_REPLICATES, n_perm=_REPLICATES - 1, seed=seed)
    typer.echo(f"\n{result.summary(layers='output')}\n")
    comparison = icon_stats.compare(*audit, methods=["icon", "probe"], seed=seed)
    checks = icon_stats.validate(result, cohort.data, prediction="predicted_age", seed=seed)

    typer.echo("Findings")
    for finding in [*fit_findings(result, "output", 0.05), *check_findings(checks)]:
        _say(f"- {finding.claim} {finding.detail}", indent="  ")
    probe = comparison.normalized["probe"]["output"]["grip_strength"]
    icon = comparison.normalized["icon"]["output"]["grip_strength"]
    _say(
        f"- Of all the credit that each gives at the output, a linear probe gives {percent(probe)} "
        f"to the harmless 'grip_strength', and ICON {percent(icon)}.",
        indent="  ",
    )
    result.report(
        out,
        title="Audit of a brain-age network (simulated data)",
        description=cohort.description,
        comparison=comparison,
        checks=checks,
        associations=icon_stats.inspect_table(cohort.concepts),
    )
    typer.echo(f"\nWrote {out}: open it in a browser.")


def _say(text: str, indent: str = "") -> None:
    typer.echo(textwrap.fill(text, 88, subsequent_indent=indent))
