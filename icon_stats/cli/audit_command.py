"""``icon-stats audit``."""

import dataclasses
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import icon_stats
from icon_stats._util.errors import InputError
from icon_stats.cli.common import Inputs, Output, Seed, option_groups
from icon_stats.cli.predicted import Predicted


class Curved(StrEnum):
    auto = "auto"
    always = "all"
    never = "none"


@option_groups
def command(
    inputs: Inputs,
    predicted: Predicted,
    output: Output,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the HTML report.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The report's heading.")] = None,
    description: Annotated[
        str | None, Option(metavar="TEXT", help="A paragraph on the model and the data.")
    ] = None,
    images: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Images named after the ids, for the report's patterns."),
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="By default auc, mae or concordance.")
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="The layer to explore. By default the last hidden.")
    ] = None,
    curved: Annotated[Curved, Option(help="Which numbers enter as splines.")] = Curved.auto,
    n_boot: Annotated[int, Option(help="Bootstrap resamples, for intervals.")] = 1000,
    n_perm: Annotated[int, Option(help="Permutations, for the layers' p-values.")] = 999,
    n_patterns: Annotated[int, Option(help="How many unnamed patterns to look for.")] = 10,
    alpha: Annotated[float, Option(help="The chance of any false serious verdict.")] = 0.05,
    seed: Seed = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the whole result, for icon_stats.load.")
    ] = None,
) -> None:
    """Run the whole audit, and give each concept one verdict.

    \b
    From predictions alone:
      icon-stats audit heldout.csv --outcome melanoma --prediction p -c site,sex,age
    \b
    With the model's layers, and a report:
      icon-stats audit heldout.csv -a layers/ --id image --outcome melanoma --prediction p \\
          -c site,sex,age --cluster lesion --report audit.html
    """
    from icon_stats.auditing.report import checked_target

    if inputs.outcome is None:
        raise InputError("Name the column that the model predicts with --outcome.")
    if inputs.formula is not None:
        raise InputError("An audit takes no --formula. Pick its columns with --concepts.")
    if report is not None:
        if not checked_target(report).parent.is_dir():
            raise InputError(f"Cannot write {report}: there is no folder {report.parent}.")
    elif images is not None or title or description:
        raise InputError("--images, --title and --description are for a report. Add --report FILE.")
    result = icon_stats.audit(
        **_data(inputs, predicted),
        metric=metric,
        layer=layer,
        curved=None if curved is Curved.auto else curved is Curved.always,
        n_boot=n_boot,
        n_perm=n_perm,
        n_patterns=n_patterns,
        alpha=alpha,
        seed=seed,
    )
    if save is not None:
        result.save(save)
    output.write(result)
    if report is not None:
        result.report(report, title=title, description=description, images=images)
        typer.echo(f"Wrote {report}", err=True)


def _data(inputs: Inputs, predicted: Predicted) -> dict[str, Any]:
    """The data's arguments. The table keeps the prediction and the event, whatever is picked."""
    from icon_stats.cli.selection import parse_groups, pick

    words = inputs.concepts or []
    table = None if inputs.table is None else inputs.open(inputs.table)
    is_file = (
        len(words) == 1
        and Path(words[0]).is_file()
        and words[0] not in (table.names if table else ())
    )
    if is_file:
        table = inputs.open(words[0])
    if table is None:
        raise InputError("Give a TABLE with the outcome, the prediction and the concepts.")
    roles = predicted.arguments(table.names)
    named = roles["prediction"]
    named = [c for columns in named.values() for c in columns] if isinstance(named, dict) else named
    named = [*named, *filter(None, [predicted.event])]
    if inputs.activations:
        words = words if is_file else [*(words or ["*"]), *named]
        arguments = dataclasses.replace(inputs, concepts=words).arguments()
        del arguments["formula"]
        return arguments | roles
    groups = parse_groups(inputs.groups or [], table.names)
    if words and not is_file:
        members = [column for columns in groups.values() for column in columns]
        others = [inputs.outcome, inputs.id, inputs.cluster, *named]
        table = table.select([*pick(words, table.names), *members], also=others)
    return {
        "activations": None,
        "concepts": table,
        "outcome": inputs.outcome,
        "categorical": pick(inputs.categorical or [], table.names),
        "groups": groups or None,
        "cluster": inputs.cluster,
        "missing": inputs.missing.value,
        **inputs.cell_options(),
        **roles,
    }
