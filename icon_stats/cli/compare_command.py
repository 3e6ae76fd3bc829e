"""``icon-stats compare``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import icon_stats
from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError
from icon_stats.cli.common import Inputs, Output, Seed, option_groups
from icon_stats.cli.words import split_names


@option_groups
def command(
    inputs: Inputs,
    destination: Output,
    methods: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Any of icon, probe, cav_classic, cav_signal, marginal_r2, coefficients, "
            "partial_r2 and shapley_r2. By default all; the CAVs only if there are gradients.",
        ),
    ] = None,
    gradients: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]SOURCE",
            help="For the CAVs, a file with each layer's gradient, or a store captured with them. "
            "By default, those in the store of activations.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(metavar="CLASS", help="The model's output that the CAVs explain, such as 1."),
    ] = None,
    binarize: Annotated[
        bool, Option("--binarize", help="For the CAVs, split concepts that are not binary.")
    ] = False,
    n_orders: Annotated[
        int, Option(help="Orders to sample for the Shapley values of many concepts.")
    ] = 2000,
    adjust: Annotated[bool, Option(help="Subtract ICON's chance share.")] = True,
    seed: Seed = None,
) -> None:
    """Run ICON and the baseline methods on the same rows and concepts.

    \b
    Features and concepts as columns of one table:
      icon-stats compare cohort.csv --activations '*_thickness' --concepts age,sex,site
    \b
    A store captured with gradients, explaining class 1:
      icon-stats compare -a store --concepts labels.csv --id image --output 1 --out scores.csv
    """
    if output and output.lower().endswith((".csv", ".json", ".txt")):
        raise InputError(f"--output names a class of the model. To write a file: --out {output}")
    result = icon_stats.compare(
        **inputs.arguments(),
        methods=split_names(methods) or None,
        gradients=_gradient_files(gradients) if gradients else _stored_gradients(inputs),
        output=output,
        binarize=binarize,
        n_orders=n_orders,
        adjust=adjust,
        seed=seed,
    )
    destination.write(result)


def _gradient_files(words: list[str]) -> Path | dict[str, Path]:
    if len(words) == 1 and ("=" not in words[0] or Path(words[0]).exists()):
        return Path(words[0])
    files = {name: Path(path) for name, _, path in (w.partition("=") for w in words) if path}
    if len(files) < len(words):
        raise InputError("Give each layer's gradient once, as in --gradients fc=fc_gradient.npy.")
    return files


def _stored_gradients(inputs: Inputs) -> Any:
    """The store that --layers picks from: the picked layers alone no longer lead to it."""
    if not inputs.layers or not inputs.activations or len(inputs.activations) > 1:
        return None
    path = check_path("--activations", inputs.activations[0])
    store = icon_stats.open_store(path) if (path / "store.json").is_file() else None
    return store if store is not None and store.gradients else None
