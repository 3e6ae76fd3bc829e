"""``icon-stats subgroups``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import icon_stats
from icon_stats.cli.common import Categorical, Output, Seed, option_groups
from icon_stats.cli.predicted import Predicted
from icon_stats.cli.reading import FileOptions
from icon_stats.cli.words import split_names


@option_groups
def command(
    data: Annotated[
        Path, Argument(metavar="TABLE", help="Held-out rows: outcome, predictions and concepts.")
    ],
    outcome: Annotated[str, Option(metavar="COLUMN", help="What the model predicts.")],
    by: Annotated[list[str], Option(metavar="COLUMNS", help="The columns to split by.")],
    predicted: Predicted,
    reading: FileOptions,
    output: Output,
    metrics: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Such as auc,sensitivity. By default the usual ones."),
    ] = None,
    intersect: Annotated[bool, Option(help="Also split by all the columns at once.")] = False,
    bins: Annotated[int, Option(help="Quantile bins of a number.")] = 4,
    cluster: Annotated[
        str | None, Option(metavar="COLUMN", help="Repeated units, such as the person.")
    ] = None,
    categorical: Categorical = None,
    n_boot: Annotated[int, Option(help="Resamples, for intervals and p-values.")] = 1000,
    seed: Seed = None,
    alpha: Annotated[float, Option(help="The level of the tests.")] = 0.05,
    correction: Annotated[
        str, Option(metavar="METHOD", help="Of the p-values, or 'none'.")
    ] = "holm",
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the result, for Python or a report.")
    ] = None,
) -> None:
    """Measure the model's performance in each level of some concepts.

    \b
      icon-stats subgroups heldout.csv --outcome melanoma --prediction p --by site,sex,age
    """
    from icon_stats.cli.selection import pick

    table = reading.open(data)
    result = icon_stats.subgroups(
        table,
        outcome=outcome,
        by=pick(by, table.names),
        metrics=split_names(metrics),
        intersect=intersect,
        bins=bins,
        cluster=cluster,
        categorical=pick(categorical or [], table.names),
        n_boot=n_boot,
        seed=seed,
        alpha=alpha,
        correction=correction,
        **predicted.arguments(table.names),
        **reading.cell_options(),
    )
    if save is not None:
        result.save(save)
    output.write(result)
