"""``icon-stats explore``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import icon_stats
from icon_stats._util.errors import InputError
from icon_stats.cli.common import (
    CurvedConcepts,
    Inputs,
    Output,
    Seed,
    curved_concepts,
    option_groups,
)
from icon_stats.cli.words import split_names


@option_groups
def command(
    inputs: Inputs,
    output: Output,
    n_patterns: Annotated[int, Option(help="How many patterns to look for.")] = 10,
    prediction: Annotated[
        list[str] | None,
        Option(
            metavar="[CLASS=]COLUMN",
            help="The model's output, to link the patterns with. Repeat it for folds or classes.",
        ),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that a column of scores stands for.")
    ] = None,
    images: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Images named after the ids, for contact sheets."),
    ] = None,
    details: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            help="A new folder for the rows' scores, the columns' shares and the figures.",
        ),
    ] = None,
    curved: CurvedConcepts = None,
    adjust: Annotated[bool, Option(help="Subtract chance from the columns' shares.")] = True,
    seed: Seed = None,
    save: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also save the whole result, for icon_stats.load."),
    ] = None,
) -> None:
    """Find patterns that no concept names, and the rows that show them most.

    \b
    Features and concepts as columns of one table:
      icon-stats explore cohort.csv --activations '*_thickness' --concepts age,sex
    \b
    One layer of a store, with a contact sheet for each pattern:
      icon-stats explore -a store --layers fc -c labels.csv --id image --images jpg --details found
    """
    if images is not None and details is None:
        raise InputError("--images needs a folder for the sheets. Add --details FOLDER.")
    if details is not None and details.exists() and (details.is_file() or any(details.iterdir())):
        raise InputError(f"{details} is in use. Give --details a new or empty folder.")
    words = split_names(prediction)
    by_class = dict(word.split("=", 1) for word in words if "=" in word)
    if by_class and len(by_class) < len(words):
        raise InputError("Give every --prediction its own class, as in mel=p_mel, or give none.")
    arguments = inputs.arguments()
    result = icon_stats.explore(
        arguments.pop("activations"),
        **arguments,
        n_patterns=n_patterns,
        prediction=by_class or words or None,
        positive=positive,
        curved=curved_concepts(curved),
        adjust=adjust,
        seed=seed,
    )
    if save is not None:
        result.save(save)
    output.write(result)
    if details is not None:
        _write_details(result, details, images)


def _write_details(result: Any, folder: Path, images: Path | None) -> None:
    from icon_stats.display import export
    from icon_stats.display.canvas import offscreen

    folder.mkdir(parents=True, exist_ok=True)
    patterns = result.patterns
    if patterns.index.names == [None]:
        patterns = patterns.rename_axis("row")
    tables = {"patterns": patterns, "units": result.units, "channels": result.channels}
    for name, table in tables.items():
        if table is not None:
            text = export.to_csv(table.reset_index(allow_duplicates=True))
            export.write_text(text, folder / f"{name}.csv")
    with offscreen():
        result.plot().savefig(folder / "shares.png", dpi=150)
        if len(result.shares) > 1:
            result.plot_rows().savefig(folder / "rows.png", dpi=150)
        for name in result.shares.index if images is not None else ():
            result.plot_images(name, images).savefig(folder / f"{name}.png", dpi=150)
    typer.echo(f"Wrote {folder}", err=True)
