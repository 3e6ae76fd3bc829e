"""``icon-stats extract``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import icon_stats
from icon_stats._util.errors import InputError, Notes
from icon_stats.cli.reading import Encoding, LabelRows, Sep
from icon_stats.cli.words import split_names


def command(
    data: Annotated[
        list[str],
        Argument(
            metavar="DATA...",
            help="NIfTI files, a pattern or a folder. For a model, also a .npy array with rows "
            "first, or a .npz of its keyword arguments.",
        ),
    ],
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FOLDER", help="Where to write the store.")
    ] = None,
    ids: Annotated[
        Path | None,
        Option(
            metavar="TABLE",
            help="A table with a row for each row of DATA, in order. Without it, NIfTI files "
            "take their ids from their names.",
        ),
    ] = None,
    id: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of --ids that holds the ids.")
    ] = None,
    encoding: Encoding = None,
    sep: Sep = None,
    label_rows: LabelRows = None,
    mask: Annotated[
        str | None,
        Option(
            metavar="FILE", help="Keep the voxels inside this mask, or those that are 'finite'."
        ),
    ] = None,
    atlas: Annotated[
        Path | None, Option(metavar="FILE", help="Store the mean of each of its regions.")
    ] = None,
    model: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A torch.export or TorchScript file, whose layers are stored in place of the "
            "voxels. It is a program: open only one that you trust.",
        ),
    ] = None,
    layers: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="The model's layers, by name or pattern ('blocks.*')."),
    ] = None,
    list_layers: Annotated[
        bool, Option("--list-layers", help="Show the model's layers, and write nothing.")
    ] = False,
    pool: Annotated[
        list[str] | None,
        Option(metavar="[LAYER=]KIND", help="spatial, tokens, first or last. Repeatable."),
    ] = None,
    gradients: Annotated[
        str | None,
        Option(metavar="CLASSES", help="Also store the gradients of these outputs: 0,1 or all."),
    ] = None,
    batch_size: Annotated[int | None, Option(help="The rows in one forward pass.")] = None,
) -> None:
    """Write a store of voxels, or of a model's layers.

    \b
    The voxels of a folder of scans:
      icon-stats extract scans/ --mask brain.nii.gz --out voxels
    \b
    The layers of an exported network:
      icon-stats extract scans/ --model net.pt2 --list-layers
      icon-stats extract scans/ --model net.pt2 --layers 'features.*,output' --out layers
    """
    if model is None:
        unused = {"layers": layers, "list-layers": list_layers, "pool": pool}
        _refuse(unused | {"gradients": gradients, "batch-size": batch_size}, "needs --model")
    else:
        _refuse({"mask": mask, "atlas": atlas}, "is for voxels; a model gets whole images")
    if out is None and not list_layers:
        raise InputError("Name a folder for the store with --out.")

    source: Any = data[0] if len(data) == 1 else data
    if len(data) == 1 and Path(source).suffix.lower() in (".npy", ".npz"):
        if model is None:
            raise InputError(f"{source} needs --model. Activations can go straight to fit.")
        source = _read_arrays(source)
    row_ids = _read_ids(ids, id, encoding=encoding, sep=sep, label_rows=label_rows)

    if list_layers:
        assert model is not None
        table = icon_stats.list_layers(model, source, batch_size=batch_size)
        typer.echo(table.astype(object).where(table.notna(), "").to_string())
        return
    if model is None:
        store = icon_stats.read_nifti(source, mask=mask, atlas=atlas, ids=row_ids, out=out)
    else:
        store = icon_stats.capture(
            model,
            source,
            split_names(layers) or None,
            ids=row_ids,
            out=out,
            batch_size=batch_size,
            pool=_pools(split_names(pool)),
            gradients=_classes(gradients),
        )
    typer.echo(repr(store))


def _refuse(options: dict[str, object], reason: str) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"--{name} {reason}.")


def _read_arrays(path: str) -> Any:
    import numpy as np

    from icon_stats.data.layers.activations import as_layers
    from icon_stats.data.tables.cell_options import CellOptions

    layers = as_layers(path, CellOptions(), Notes())
    arrays = {name: np.asarray(layer) for name, layer in layers.items()}
    return arrays if len(arrays) > 1 else next(iter(arrays.values()))


def _read_ids(table: Path | None, column: str | None, **reading: Any) -> Any:
    if table is None and column is None:
        _refuse({key.replace("_", "-"): value for key, value in reading.items()}, "needs --ids")
        return None
    if table is None or column is None:
        raise InputError("Give --ids TABLE and --id COLUMN together.")
    return icon_stats.read_table(table, id=column, columns=[column], **reading)[column]


def _pools(items: list[str]) -> dict[str, str] | None:
    rules = {layer: kind for layer, _, kind in (item.rpartition("=") for item in items)}
    everywhere = {"**": rules.pop("")} if "" in rules else {}
    return (rules | everywhere) or None


def _classes(text: str | None) -> bool | list[int]:
    if text is None or text == "all":
        return text is not None
    names = split_names([text])
    if not all(name.isdecimal() for name in names):
        raise InputError(f"--gradients takes class numbers, such as 0,1, or all; not {text!r}.")
    return [int(name) for name in names]
