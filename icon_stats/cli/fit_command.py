"""``icon-stats fit``."""

from pathlib import Path
from typing import Annotated

from typer import Option

import icon_stats
from icon_stats.cli.common import FitInputs, Inference, Output, option_groups


@option_groups
def command(
    inputs: FitInputs,
    inference: Inference,
    output: Output,
    save: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also save the whole result, for icon_stats.load."),
    ] = None,
) -> None:
    """Split each layer's variance among the concepts.

    \b
    Features and concepts as columns of one table:
      icon-stats fit cohort.csv --activations '*_thickness' --concepts age,sex,site
    \b
    Layers in files of their own:
      icon-stats fit -a conv=conv.npy -a fc=fc.npy --concepts participants.tsv --id participant_id
    """
    result = icon_stats.fit(**inputs.arguments(), **inference.arguments())
    if save is not None:
        result.save(save)
    output.write(result)
