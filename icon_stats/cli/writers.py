"""The commands that write a store, an erased layer or a report."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import icon_stats
from icon_stats._util.errors import InputError, arg
from icon_stats.cli.analyses import DATA, IMAGES, OUTPUT, READING, argument
from icon_stats.cli.flags import FILE_OPTIONS, Flag, Of, command, pick, pick_groups, split_names

if TYPE_CHECKING:
    from icon_stats.cli.given import Given

_CELLS = ("id", "na_values", "date_format", "as_is", *FILE_OPTIONS)


def _refuse(given: Given, names: Any, reason: str) -> None:
    for name in given.only(names).typed:
        raise InputError(f"{arg(name)} {reason}.")


def _pools(words: list[str], _: object) -> dict[str, str]:
    rules = {layer: kind for layer, _, kind in (w.rpartition("=") for w in split_names(words))}
    # The first rule that matches counts, so the general one comes last.
    return {layer or "**": rules[layer] for layer in sorted(rules, key=lambda layer: not layer)}


def _classes(text: str, _: object) -> bool | list[int]:
    names = split_names([text])
    if text != "all" and not all(name.isdecimal() for name in names):
        raise InputError(f"--gradients takes class numbers, such as 0,1, or all; not {text!r}.")
    return text == "all" or [int(name) for name in names]


@command(
    argument(
        "data",
        "DATA...",
        "NIfTI files, a pattern or a folder. For a model, also images such as PNG or JPEG, a .npy "
        "array with rows first, or a .npz of its keyword arguments.",
        list[str],
    ),
    Flag("out", "FOLDER", "Where to write the store."),
    Flag("ids", "TABLE", "A row for each row of DATA, in order. Otherwise files' names are ids."),
    Flag("id", "COLUMN", "The column of --ids that holds the ids."),
    Of("read_nifti"),
    Flag(
        "model",
        "FILE",
        "A torch.export or TorchScript file, whose layers are stored in place of the voxels. It is "
        "a program: open only one that you trust.",
    ),
    Flag("list_layers", None, "Show the model's layers, and write nothing.", bool),
    Flag("layers", "NAMES", "The model's layers, by name or pattern.", list[str], split_names),
    Flag("pool", "[LAYER=]KIND", "spatial, tokens, first or last.", list[str], _pools),
    Flag("gradients", "CLASSES", "Also store these outputs' gradients: 0,1 or all.", str, _classes),
    Of("capture"),
    READING,
)
def extract(given: Given) -> None:
    """Write a store of voxels, or of a model's layers.

    \b
    The voxels of a folder of scans:
      icon-stats extract scans/ --mask brain.nii.gz --out voxels
    \b
    The layers of an exported network:
      icon-stats extract scans/ --model net.pt2 --list-layers
      icon-stats extract scans/ --model net.pt2 --layers 'features.*,output' --out layers
    """
    voxels, layers = (
        set(signature(f).parameters) for f in (icon_stats.read_nifti, icon_stats.capture)
    )
    if (model := given["model"]) is None:
        _refuse(given, {*layers, "list_layers"} - {*voxels, "data"}, "needs --model")
    else:
        _refuse(given, voxels - layers, "is for voxels; a model gets whole images")
    if not given["out"] and not given["list_layers"]:
        raise InputError("Name a folder for the store with --out.")
    source, ids = _inputs(given["data"], model), _ids(given)
    if given["list_layers"]:
        table = given.call(icon_stats.list_layers, model, source, ids=None)
        typer.echo(table.astype(object).where(table.notna(), "").to_string())
    elif model is None:
        typer.echo(repr(given.call(icon_stats.read_nifti, source, ids=ids)))
    else:
        typer.echo(repr(given.call(icon_stats.capture, model, source, ids=ids)))


def _inputs(words: list[str], model: str | None) -> Any:
    if len(words) > 1 or Path(words[0]).suffix.lower() not in (".npy", ".npz"):
        return words if len(words) > 1 else words[0]
    if model is None:
        raise InputError(f"{words[0]} needs --model. Activations can go straight to fit.")
    from icon_stats.data.layers.activations import open_numpy

    found = open_numpy(Path(words[0]).expanduser())
    return found.popitem()[1] if isinstance(found, dict) and len(found) == 1 else found


def _ids(given: Given) -> Any:
    table, column = given["ids"], given["id"]
    if table is None and column is None:
        return _refuse(given, FILE_OPTIONS, "needs --ids")
    if table is None or column is None:
        raise InputError("Give --ids TABLE and --id COLUMN together.")
    reading = given.only(FILE_OPTIONS).typed
    return icon_stats.read_table(table, id=column, columns=[column], **reading)[column]


@command(
    *DATA,
    Flag("remove", "CONCEPTS", "The concepts to erase.", list[str], split_names),
    Of("erase"),
    Flag("apply", "FILE", "Use this saved eraser instead of fitting one."),
    Flag(
        "erased", "PATH", "A new .csv file, .npy file or store for the erased layer.", written=True
    ),
    Flag("labels", None, "Erase by the rows' own labels, not as read from the layer.", bool),
    *OUTPUT,
)
def erase(given: Given) -> None:
    """Take concepts out of a layer, on these rows or others.

    \b
    Fit an eraser and save it:
      icon-stats erase train.csv -a '*_thickness' --remove site --keep age --save site.icon
    \b
    Apply it to other rows:
      icon-stats erase test.csv -a '*_thickness' --id sub --apply site.icon --erased clean.csv
    """
    saved, labels = given["apply"], given["labels"]
    if bool(given["remove"]) == bool(saved) or (saved and given.only({"keep", "shrinkage"}).typed):
        raise InputError("Give either --remove, to fit an eraser, or --apply with a saved one.")
    path = given["erased"] and Path(given["erased"]).expanduser()
    if not path and (saved or labels):
        raise InputError("Say where the erased layer goes, with --erased.")
    if path and (path.exists() or path.suffix.lower() not in ("", ".csv", ".npy")):
        raise InputError(
            f"Cannot write {path}. Give --erased a new name: that of a .csv file, of a .npy file "
            "or, without an ending, of a store."
        )
    if saved and given["activations"] and not labels:
        table = given["table"] and given.open(given["table"])
        layer, concepts = given.layers(table, [given["id"]])[0], None
    else:
        layer, concepts = given.data()
    eraser = icon_stats.load(saved) if saved else given.call(icon_stats.erase, layer, concepts)
    if not isinstance(eraser, icon_stats.Eraser):
        raise InputError(f"{saved} holds no eraser. Make one with --remove and --save.")
    if not saved or given["out"] or given["save"]:
        given.write(eraser)
    if path:
        out, id = None if path.suffix else path, given["id"]
        erased = eraser.transform(layer, concepts if labels else None, id=id, out=out)
        if path.suffix:
            _write_layer(erased, path, id)
        given.wrote("erased")


def _write_layer(values: Any, path: Path, id: str | None) -> None:
    import numpy as np
    import pandas as pd

    from icon_stats._util.files import atomic_path, write_text
    from icon_stats.display.text import to_csv

    ids = None
    if isinstance(values, icon_stats.Store):
        ids, (values,) = values.ids, map(np.asarray, values.values())
    if path.suffix.lower() == ".npy":
        with atomic_path(path) as draft, draft.open("wb") as file:
            return np.save(file, np.asarray(values))
    if not isinstance(values, pd.DataFrame):
        values = pd.DataFrame(values.reshape(len(values), -1), ids and list(ids))
    if not isinstance(values.index, pd.RangeIndex):
        values = values.reset_index(names=values.index.name or id or "id")
    write_text(to_csv(values), path)


@command(
    *DATA,
    Flag("out", "FILE", "The HTML file. By default icon-report.html.", written=True),
    Flag("categories", "NAME=CONCEPTS", "Concepts that share a colour.", list[str]),
    Of("IconResults.report"),
    IMAGES,
    Flag("methods", "NAMES", "Baselines to show beside ICON, such as probe.", list[str]),
    Flag("data", "FILE", "Outcome, predictions and concepts, for the validation tests."),
    Flag("prediction", "COLUMNS", "The predictions in --data, one for each fold.", list[str], pick),
    Of("fit"),
    READING,
)
def report(given: Given) -> None:
    """Write a fit or a saved audit as one HTML file.

    \b
    From what 'fit --save' wrote, with validation tests:
      icon-stats report audit.icon --data heldout.csv --prediction predicted_age
    \b
    From the data, with the options of 'fit' and a baseline:
      icon-stats report cohort.csv -a '*_thickness' -c age,sex,site --methods probe
    """
    from icon_stats._util.arguments import choose_seed
    from icon_stats.auditing.report import checked_target

    # One seed for every part, so that a single --seed repeats the page.
    out, seed = checked_target(given["out"] or "icon-report.html"), choose_seed(given["seed"])
    given = replace(given, typed={**given.typed, "out": out, "seed": seed})
    if bool(given["data"]) != bool(given["prediction"]):
        raise InputError("The validation tests need both --data FILE and --prediction COLUMNS.")
    parts: dict[str, Any] = {}
    if given["activations"]:
        _refuse(given, {"images"}, "is for a saved audit")
        if given["methods"]:
            _refuse(given, {"weights", "curved", "scale"}, "is not for the baselines of --methods")
        data = given.only(given.typed.keys() - {"prediction"}).data()
        result = given.call(icon_stats.fit, *data)
        if given["methods"]:
            methods = list(dict.fromkeys(["icon", *split_names(given["methods"])]))
            parts["comparison"] = given.call(icon_stats.compare, *data, methods=methods)
    else:
        result = _saved(given)
    if given["data"]:
        testing = given.only({"prediction", "layer", "seed", "alpha", *_CELLS})
        ranked = parts.get("comparison", result)
        parts["checks"] = testing.call(icon_stats.validate, ranked, given.open(given["data"]))
    concepts = list(getattr(result, "fit", result).importance.index)
    categories = pick_groups(given["categories"] or (), concepts, "concept")
    given.call(result.report, out, categories=categories, **parts)
    given.wrote("out")


def _saved(given: Given) -> Any:
    """The result in TABLE, unless options were given that only a new analysis could honour."""
    from icon_stats.data.tables import is_table_path

    if given["table"] is None or is_table_path(Path(given["table"])):
        raise InputError(
            "Give a file that 'icon-stats fit --save' wrote, or the data with --activations."
        )
    result = icon_stats.load(given["table"])
    if not isinstance(result, icon_stats.Audit | icon_stats.IconResults):
        raise InputError(f"{given['table']} holds no fit or audit, but a {type(result).__name__}.")
    usable = {"table", "out", "seed", *signature(result.report).parameters}
    usable |= {"data", "prediction", *_CELLS} if "checks" in usable else set()
    _refuse(given, given.typed.keys() - usable, "cannot change a saved result. Leave it out")
    return result


@command(
    Flag("out", "FILE", "The HTML file. By default icon-demo.html.", written=True),
    Flag("seed", None, "Seeds the cohort, the network and the audit. By default 0.", int),
)
def demo(given: Given) -> None:
    """Audit a small network on simulated data, and write a report.

    The network has learned a planted shortcut. Nothing is downloaded.
    """
    from icon_stats.auditing.report import checked_target
    from icon_stats.display.text import percent

    out, seed = checked_target(given["out"] or "icon-demo.html"), given["seed"] or 0
    cohort = icon_stats.datasets.brain_age(n=10_000, seed=seed)
    story = (
        "These data are simulated. A small network predicts age from brain measures. It can use "
        "site as a shortcut, while grip_strength only goes with age."
    )
    typer.echo(textwrap.fill(story, 79))
    layers = cohort.activations
    result = icon_stats.audit(
        layers, cohort.data, "age", prediction="predicted_age", n_boot=200, n_perm=199, seed=seed
    )
    methods = ["icon", "probe"]
    comparison = icon_stats.compare(layers, cohort.concepts, "age", methods=methods, seed=seed)
    icon, probe = (percent(comparison.normalized[m]["output"]["grip_strength"]) for m in methods)
    contrast = (
        f"Of its credit at the output, a linear probe gives {probe} to the harmless "
        f"'grip_strength', and ICON {icon}."
    )
    for text in ["", *result.summary().lead, "", contrast]:
        typer.echo(textwrap.fill(text, 79, subsequent_indent="    "))
    result.report(
        out,
        title="Audit of a brain-age network (simulated data)",
        description=cohort.description,
        comparison=comparison,
        associations=icon_stats.inspect_table(cohort.concepts),
    )
    typer.echo(f"\nWrote {out}: open it in a browser.")
