"""``icon-stats erase``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import icon_stats
from icon_stats._util.errors import InputError
from icon_stats.cli.common import Inputs, Output, _concepts, option_groups


@option_groups
def command(
    inputs: Inputs,
    output: Output,
    remove: Annotated[
        list[str] | None, Option(metavar="CONCEPTS", help="The concepts to erase.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="CONCEPTS", help="Concepts whose effects must stay.")
    ] = None,
    shrinkage: Annotated[
        float | None, Option(help="Of the covariance, from 0 to 1. By default it is estimated.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Save the eraser, for --apply or icon_stats.load.")
    ] = None,
    apply: Annotated[
        Path | None, Option(metavar="FILE", help="Use this saved eraser instead of fitting one.")
    ] = None,
    erased: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="A new place for the erased layer: a .csv or .npy file, or a folder for a store.",
        ),
    ] = None,
    labels: Annotated[
        bool, Option(help="Erase by the rows' own labels, instead of reading them from the layer.")
    ] = False,
) -> None:
    """Take concepts out of a layer: fit on some rows, and apply to others.

    \b
    Fit an eraser and save it:
      icon-stats erase train.csv -a '*_thickness' --remove site --keep age --save site.icon
    \b
    Apply it to other rows:
      icon-stats erase test.csv -a '*_thickness' --id sub --apply site.icon --erased clean.csv
    """
    if bool(remove) == bool(apply) or (apply and (keep or shrinkage is not None)):
        raise InputError("Give either --remove, to fit an eraser, or --apply with a saved one.")
    if erased is None and (apply or labels):
        raise InputError("Say where the erased layer goes, with --erased.")
    if erased is not None:
        erased = erased.expanduser()
        others = [path.expanduser().resolve() for path in (save, output.out) if path]
        if erased.exists() or erased.resolve() in others:
            raise InputError(f"{erased} is in use. Give --erased a new name.")
        if erased.suffix.lower() not in ("", ".csv", ".npy") or not erased.parent.is_dir():
            raise InputError(
                f"Cannot write {erased}. Give a .csv file, a .npy file or a store's name without "
                "an ending, in a folder that exists."
            )
    if inputs.outcome:
        raise InputError("erase has no outcome. To protect it, name it in --keep.")

    if apply is None:
        arguments = inputs.arguments()
        layer, concepts = arguments.pop("activations"), arguments.pop("concepts")
        del arguments["outcome"]
        removed, kept = _concepts(remove), _concepts(keep)
        eraser = icon_stats.erase(
            layer, concepts, removed, keep=kept, shrinkage=shrinkage, **arguments
        )
    else:
        if not isinstance(loaded := icon_stats.load(apply), icon_stats.Eraser):
            raise InputError(f"{apply} holds no eraser. Make one with --remove and --save.")
        eraser, (layer, concepts) = loaded, _new_rows(inputs, labels)
    if save is not None:
        eraser.save(save)
    if apply is None or output.out is not None:
        output.write(eraser)
    if erased is not None:
        _write(eraser, layer, concepts if labels else None, inputs.id, erased)


def _new_rows(inputs: Inputs, labels: bool) -> tuple[Any, Any]:
    from icon_stats.cli.selection import pick_layers

    if labels or not inputs.activations:
        arguments = inputs.arguments()
        return arguments["activations"], arguments["concepts"]
    table = None if inputs.table is None else inputs.open(inputs.table)
    return pick_layers(inputs, table, {inputs.id or ""})[0], None


def _write(
    eraser: "icon_stats.Eraser", layer: Any, concepts: Any, id: str | None, path: Path
) -> None:
    import numpy as np
    import pandas as pd

    from icon_stats._util.atomic import atomic_path
    from icon_stats.display import export

    values = eraser.transform(layer, concepts, id=id, out=None if path.suffix else path)
    if path.suffix and isinstance(values, icon_stats.Store):
        ids, (values,) = values.ids, map(np.asarray, values.values())
    else:
        ids = None
    if path.suffix.lower() == ".npy":
        with atomic_path(path) as draft, draft.open("wb") as file:
            np.save(file, np.asarray(values))
    elif path.suffix:
        if not isinstance(values, pd.DataFrame):
            values = pd.DataFrame(values.reshape(len(values), -1), ids and list(ids))
        if not isinstance(values.index, pd.RangeIndex):
            values = values.reset_index(names=values.index.name or id or "id")
        export.write_text(export.to_csv(values), path)
    typer.echo(f"Wrote {path}", err=True)
