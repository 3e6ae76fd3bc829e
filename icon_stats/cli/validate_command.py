"""``icon-stats validate``."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import icon_stats
from icon_stats.cli.common import Categorical, Output, Seed, option_groups
from icon_stats.cli.predicted import Predicted
from icon_stats.cli.reading import FileOptions
from icon_stats.cli.words import split_names

_OOD = "The OOD test"


@dataclass(frozen=True)
class Matching:
    """The options of the OOD test."""

    keep_distribution: Annotated[
        bool,
        Option(
            help="Keep the concept's distribution, or make its levels equal as the paper does.",
            rich_help_panel=_OOD,
        ),
    ] = True
    bin_width: Annotated[
        float | None,
        Option(help="Of the outcome's bins. By default 0.27 SD.", rich_help_panel=_OOD),
    ] = None
    concept_bins: Annotated[
        int, Option(help="Quantile bins of a numeric concept.", rich_help_panel=_OOD)
    ] = 5
    max_correlation: Annotated[
        float, Option(help="What may remain in the OOD set.", rich_help_panel=_OOD)
    ] = 0.03
    mean_tolerance: Annotated[
        float | None,
        Option(help="For the outcome's mean. By default SD / 150.", rich_help_panel=_OOD),
    ] = None
    variance_tolerance: Annotated[
        float, Option(help="For its variance, as a fraction.", rich_help_panel=_OOD)
    ] = 0.01
    min_size: Annotated[int, Option(help="The fewest rows in a set.", rich_help_panel=_OOD)] = 200
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="mae, error, auc, brier, log_loss or concordance. By default the MAE or error.",
            rich_help_panel=_OOD,
        ),
    ] = None
    reweight: Annotated[
        bool, Option(help="Weight all rows instead of drawing sets.", rich_help_panel=_OOD)
    ] = False
    curved: Annotated[
        bool, Option(help="Test numeric concepts as splines.", rich_help_panel=_OOD)
    ] = False


@option_groups
def command(
    data: Annotated[
        Path, Argument(metavar="TABLE", help="Held-out rows: outcome, predictions and concepts.")
    ],
    results: Annotated[
        list[str],
        Option(
            "--results",
            "-r",
            metavar="[NAME=]FILE",
            help="A file from 'fit --save', or a CSV from 'compare --out'. Repeat it for folds, "
            "and name the files to keep models apart.",
        ),
    ],
    predicted: Predicted,
    reading: FileOptions,
    matching: Matching,
    output: Output,
    outcome: Annotated[
        str | None, Option(metavar="COLUMN", help="By default, that of the results.")
    ] = None,
    top: Annotated[int, Option(help="How many concepts to take from each method.")] = 5,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="Where to rank. By default the last hidden layer.")
    ] = None,
    methods: Annotated[
        list[str] | None, Option(metavar="NAMES", help="The methods to rank by. By default all.")
    ] = None,
    reference: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table whose outcome distribution the sets copy."),
    ] = None,
    cluster: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Repeated units. By default, those of the results."),
    ] = None,
    categorical: Categorical = None,
    groups: Annotated[
        list[str] | None, Option(metavar="NAME=COLUMNS", help="By default, those of the results.")
    ] = None,
    robust: Annotated[
        bool, Option(help="Require the robust test to agree with the partial R² F-test.")
    ] = True,
    correction: Annotated[
        str, Option(metavar="METHOD", help="Of the partial R² p-values, or 'none'.")
    ] = "bonferroni",
    ood_correction: Annotated[
        str, Option(metavar="METHOD", help="Of the OOD test's p-values, such as holm.")
    ] = "none",
    alpha: Annotated[float, Option(help="The level of the tests.")] = 0.05,
    seed: Seed = None,
) -> None:
    """Test whether the model's predictions bear out the concepts that were ranked highest.

    \b
    One model:
      icon-stats validate heldout.csv --results audit.icon --prediction predicted_age
    \b
    Two folds:
      icon-stats validate heldout.csv -r fold1.icon -r fold2.icon --prediction 'pred_*'
    """
    from icon_stats.cli.selection import parse_groups, pick

    table = reading.open(data)
    result = icon_stats.validate(
        _by_name(results),
        table,
        outcome=outcome,
        top=top,
        layer=layer,
        methods=split_names(methods),
        reference=None if reference is None else reading.open(reference),
        seed=seed,
        cluster=cluster,
        robust=robust,
        alpha=alpha,
        correction=correction,
        ood_correction=ood_correction,
        categorical=pick(categorical or [], table.names),
        groups=parse_groups(groups or [], table.names),
        **predicted.arguments(table.names),
        **reading.cell_options(),
        **dataclasses.asdict(matching),
    )
    output.write(result)


def _by_name(words: list[str]) -> list[Any]:
    """Each file as `validate` takes it. Those of one name, or of none, are folds."""
    named = [(word, *word.partition("=")) for word in words]
    return [
        {name: path} if name and sign and not Path(word).exists() else word
        for word, name, sign, path in named
    ]
