"""``icon-stats report``."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import icon_stats
from icon_stats._util.arguments import choose_seed
from icon_stats._util.errors import InputError
from icon_stats.cli.common import FitInputs, Inference, Inputs, option_groups
from icon_stats.cli.reading import FileOptions
from icon_stats.cli.words import split_names


@dataclass(frozen=True)
class Additions:
    """The analyses that a report may have beside the fit."""

    methods: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Baselines to show beside ICON, such as probe,shapley_r2."),
    ] = None
    data: Annotated[
        Path | None,
        Option(metavar="FILE", help="Outcome, predictions and concepts, for the validation tests."),
    ] = None
    prediction: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="The predictions in --data, one column for each fold."),
    ] = None


@option_groups
def command(
    inputs: FitInputs,
    inference: Inference,
    additions: Additions,
    out: Annotated[
        Path, Option("--out", "-o", metavar="FILE", help="The HTML file to write.")
    ] = Path("icon-report.html"),
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    description: Annotated[
        str | None, Option(metavar="TEXT", help="A paragraph on the model and the data.")
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="The layer of the findings. By default the last.")
    ] = None,
    categories: Annotated[
        list[str] | None,
        Option(metavar="NAME=CONCEPTS", help="Concepts that share a colour. Repeatable."),
    ] = None,
    alpha: Annotated[float, Option(help="0.05 gives 95% intervals and tests at 5%.")] = 0.05,
) -> None:
    """Write an audit as one HTML file, from a saved result or from the data.

    \b
    From what 'fit --save' wrote, with validation tests:
      icon-stats report audit.icon --data heldout.csv --prediction predicted_age
    \b
    From the data, with the options of 'fit' and a baseline:
      icon-stats report cohort.csv -a '*_thickness' -c age,sex,site --methods probe
    """
    from icon_stats.auditing.report import checked_target
    from icon_stats.cli.selection import pick

    checked_target(out)
    if (additions.data is None) != (additions.prediction is None):
        raise InputError("The validation tests need both --data FILE and --prediction COLUMNS.")
    members = _members(categories or [])
    # One seed for every part, so that a single --seed repeats the page.
    inference = dataclasses.replace(inference, seed=choose_seed(inference.seed))
    comparison = None
    if inputs.activations:
        if additions.methods and (inputs.weights or inputs.curved or not inputs.scale):
            raise InputError(
                "The baselines of --methods know no --weights, --curved or --no-scale, so they "
                "would not describe the same analysis. Leave out one or the other."
            )
        result = icon_stats.fit(**inputs.arguments(), **inference.arguments())
        if additions.methods:
            methods = list(dict.fromkeys(["icon", *split_names(additions.methods)]))
            comparison = icon_stats.compare(
                **Inputs.arguments(inputs),
                methods=methods,
                adjust=inference.adjust,
                seed=inference.seed,
            )
    else:
        saved = icon_stats.load(_saved_result(inputs, inference, additions))
        if isinstance(saved, icon_stats.Audit):
            if additions.data or layer or alpha != 0.05:
                raise InputError(
                    "A saved audit has its own tests, layer and alpha. Leave those out."
                )
            colours = _categories(members, saved.fit)
            saved.report(out, title=title, description=description, categories=colours)
            return typer.echo(f"Wrote {out}", err=True)
        if not isinstance(saved, icon_stats.IconResults):
            raise InputError(
                f"{inputs.table} holds no fit. Give what 'fit --save' or 'audit --save' wrote."
            )
        result = saved
    checks = []
    if additions.data is not None:
        table = inputs.open(additions.data)
        checks.append(
            icon_stats.validate(
                result if comparison is None else comparison,
                table,
                prediction=pick(additions.prediction or [], table.names),
                layer=layer,
                seed=inference.seed,
                alpha=alpha,
                **inputs.cell_options(),
            )
        )
    result.report(
        out,
        title=title,
        description=description,
        layer=layer,
        categories=_categories(members, result),
        comparison=comparison,
        checks=checks,
        alpha=alpha,
    )
    typer.echo(f"Wrote {out}", err=True)


def _categories(members: dict[str, list[str]], fit: Any) -> dict[str, list[str]]:
    from icon_stats.cli.selection import pick

    concepts = list(fit.importance.index)
    return {name: pick(words, concepts, "concept") for name, words in members.items()}


def _members(words: list[str]) -> dict[str, list[str]]:
    members: dict[str, list[str]] = {}
    for word in words:
        name, _, concepts = word.partition("=")
        if not (name and concepts):
            raise InputError(f"Write --categories {word!r} as NAME=CONCEPTS: scanner=site,coil.")
        members.setdefault(name, []).append(concepts)
    return members


def _saved_result(inputs: Inputs, inference: Inference, additions: Additions) -> Path:
    """The file to load, unless options were given that only a new fit could honour."""
    from icon_stats.data.tables import is_table_path

    if inputs.table is None or is_table_path(inputs.table):
        raise InputError(
            "Give a file that 'icon-stats fit --save' wrote, or the data with --activations."
        )
    usable = {"table", "seed", "data", "prediction", *dataclasses.asdict(FileOptions())}
    groups: list[Any] = [inputs, inference, additions]
    for group in groups:
        for field in dataclasses.fields(group):
            if field.name not in usable and getattr(group, field.name) != field.default:
                raise InputError(
                    f"--{field.name.replace('_', '-')} cannot change a saved result. Leave it "
                    "out, or give the data with --activations."
                )
    return inputs.table
