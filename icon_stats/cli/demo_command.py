"""``icon-stats demo``."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import icon_stats
from icon_stats.cli.common import option_groups

_REPLICATES = 200
_WIDTH = 79
_STORY = (
    "These data are simulated. A small network predicts age from brain measures. It can use site "
    "as a shortcut, while grip_strength only goes with age."
)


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
    from icon_stats.auditing.report import checked_target
    from icon_stats.auditing.summary import audit_findings, verdict_table
    from icon_stats.datasets import brain_age
    from icon_stats.display.wording import percent

    checked_target(out)
    cohort = brain_age(seed=seed)
    typer.echo(textwrap.fill(_STORY, _WIDTH))
    result = icon_stats.audit(
        cohort.activations,
        cohort.data,
        "age",
        prediction="predicted_age",
        n_boot=_REPLICATES,
        n_perm=_REPLICATES - 1,
        seed=seed,
    )
    comparison = icon_stats.compare(
        cohort.activations, cohort.concepts, "age", methods=["icon", "probe"], seed=seed
    )
    probe, icon = (comparison.normalized[m]["output"]["grip_strength"] for m in ("probe", "icon"))
    sentences = [
        *map(str, audit_findings(result)),
        f"Of its credit at the output, a linear probe gives {percent(probe)} to the harmless "
        f"'grip_strength', and ICON {percent(icon)}.",
    ]
    typer.echo(f"\n{verdict_table(result).as_text()}\n{textwrap.fill(' '.join(sentences), _WIDTH)}")
    result.report(
        out,
        title="Audit of a brain-age network (simulated data)",
        description=cohort.description,
        comparison=comparison,
        associations=icon_stats.inspect_table(cohort.concepts),
    )
    typer.echo(f"\nWrote {out}: open it in a browser.")
