"""The commands that run one analysis and print its result."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import typer

import icon_stats
from icon_stats._util.errors import InputError
from icon_stats.cli.flags import FILE_OPTIONS, Flag, Of, command, named

if TYPE_CHECKING:
    from icon_stats.cli.given import Given

DATA = (
    Flag("table", "[TABLE]", "A table whose columns the options may pick.", positional=True),
    Flag(
        "activations",
        "[NAME=]SOURCE",
        "A file, a store, or columns of TABLE by name or pattern ('*_thickness'). Repeat it for "
        "several layers, input side first.",
        list[str],
    ),
    Flag(
        "concepts",
        "SOURCE",
        "A file, or columns of TABLE by name or pattern (age,sex,site). By default, the columns of "
        "TABLE that are not activations.",
        list[str],
    ),
    Flag("layers", "NAMES", "The layers of a store to use, by name or pattern.", list[str]),
)
READING = Of("read_table", FILE_OPTIONS)
OUTPUT = (
    READING,
    Flag("out", "FILE", "Write here, not to the screen.", written=True),
    Flag("format", None, "By default the ending of --out.", Literal["text", "csv", "json"]),
    Flag("save", "FILE", "Also save the whole result, for Python or a report.", written=True),
    Flag("rows", None, "Keep ids and single rows' values in the files that are written.", bool),
)
IMAGES = Flag("images", "FOLDER", "Images named after the ids, to show each pattern's rows.")
argument = partial(Flag, required=True, positional=True)
_FAILING = Literal["concern", "undecided"]
_HELD_OUT = argument("data", "TABLE", "Held-out rows: outcome, predictions and concepts.")


@command(
    *DATA,
    Of("audit"),
    *OUTPUT,
    Flag("report", "FILE", "Also write the HTML report.", written=True),
    IMAGES,
    Of("Audit.report"),
    Flag("fail_on", None, "Exit with 3 if a concept has this status or a graver one.", _FAILING),
)
def audit(given: Given) -> None:
    """Run the whole audit, and give each concept one verdict.

    \b
    From predictions alone:
      icon-stats audit heldout.csv --outcome melanoma --prediction p -c site,sex,age
    \b
    With the model's layers, and a report:
      icon-stats audit heldout.csv -a layers/ --id image --outcome melanoma --prediction p \\
          -c site,sex,age --cluster lesion --report audit.html
    \b
    Several outcomes, or a figure for each row:
      icon-stats audit xrays.csv --outcome Edema,Mass --prediction Edema=p1,Mass=p2 -c view,sex
      icon-stats audit masks.csv --score dice -c scanner,sex
    """
    from icon_stats.auditing.report import checked_target

    if given["report"]:
        checked_target(given["report"])
    elif given["images"] or given["title"] or given["description"]:
        raise InputError("--images, --title and --description are for a report. Add --report FILE.")
    result = given.call(icon_stats.audit, *given.data(needs_layers=False))
    given.write(result)
    if given["report"]:
        given.call(result.report, given["report"])
        given.wrote("report")
    if given["fail_on"] and result.evidence["status"].isin(["concern", given["fail_on"]]).any():
        raise typer.Exit(3)


@command(
    argument("table", "TABLE", "A table of concepts or features."), Of("inspect_table"), *OUTPUT
)
def inspect(given: Given) -> None:
    """Show how a table will be read, and which concepts go together."""
    given.write(given.call(icon_stats.inspect_table, given.open(given["table"])))


@command(*DATA, Of("fit"), *OUTPUT)
def fit(given: Given) -> None:
    """Split each layer's variance among the concepts.

    \b
    Features and concepts as columns of one table:
      icon-stats fit cohort.csv --activations '*_thickness' --concepts age,sex,site
    \b
    Layers in files of their own:
      icon-stats fit -a conv=conv.npy -a fc=fc.npy --concepts participants.tsv --id participant_id
    """
    given.write(given.call(icon_stats.fit, *given.data()))


@command(
    argument("results", "[MODEL=]FILE...", "Files that 'icon-stats fit --save' wrote.", list[str]),
    Of("combine"),
    *OUTPUT[1:],
)
def combine(given: Given) -> None:
    """Average the fits of folds or seeds, and compare models.

    \b
    Five folds in one table:
      icon-stats combine fold*.icon
    \b
    Each model against the first. A name holds for the files after it too:
      icon-stats combine old=old-1.icon old-2.icon new=new-1.icon new-2.icon
    """
    models: dict[str, list[Any]] = {}
    model = ""
    for name, path in map(named, given["results"]):
        model = name or model
        models.setdefault(model, []).append(icon_stats.load(path))
    if "" in models and len(models) > 1:
        raise InputError(f"Name the first model too, as in NAME={given['results'][0]}.")
    given.write(given.call(icon_stats.combine, models.get("", models)))


@command(
    *DATA,
    Flag(
        "gradients",
        "[NAME=]SOURCE",
        "For the CAVs, a file with each layer's gradient, or a store captured with them. By "
        "default, those in the store of activations.",
        list[str],
    ),
    Of("compare"),
    *OUTPUT,
)
def compare(given: Given) -> None:
    """Run ICON and the baseline methods on the same data.

    \b
    Features and concepts as columns of one table:
      icon-stats compare cohort.csv --activations '*_thickness' --concepts age,sex,site
    \b
    A store captured with gradients, explaining class 1:
      icon-stats compare -a store --concepts labels.csv --id image --output 1 --out scores.csv
    """
    if (output := given["output"] or "").lower().endswith((".csv", ".json", ".txt")):
        raise InputError(f"--output names a class of the model. To write a file: --out {output}")
    given.write(given.call(icon_stats.compare, *given.data(), gradients=_gradients(given)))


def _gradients(given: Given) -> Any:
    if words := given["gradients"]:
        files = {name: Path(path) for name, path in map(named, words)}
        if len(files) < len(words) or (None in files and len(files) > 1):
            raise InputError("Give each layer's gradient once, as in --gradients fc=fc_slope.npy.")
        return files.get(None, files)
    # The layers that --layers picks no longer lead to their store.
    path, *others = (Path(word).expanduser() for word in given["activations"])
    if given["layers"] and not others and (path / "store.json").is_file():
        return store if (store := icon_stats.open_store(path)).gradients else None
    return None


@command(
    _HELD_OUT,
    Flag(
        "results",
        "[NAME=]FILE",
        "A file from 'fit --save', or a CSV from 'compare --out'. Repeat it for folds, and name "
        "the files to keep models apart.",
        list[str],
        required=True,
    ),
    Of("validate"),
    *OUTPUT,
)
def validate(given: Given) -> None:
    """Test the highest-ranked concepts against the predictions.

    \b
    One model:
      icon-stats validate heldout.csv --results audit.icon --prediction predicted_age
    \b
    Two folds:
      icon-stats validate heldout.csv -r fold1.icon -r fold2.icon --prediction 'pred_*'
    """
    results = [{name: path} if name else path for name, path in map(named, given["results"])]
    data, reference = (given[name] and given.open(given[name]) for name in ("data", "reference"))
    given.write(given.call(icon_stats.validate, results, data, reference=reference))


@command(_HELD_OUT, Of("subgroups"), *OUTPUT)
def subgroups(given: Given) -> None:
    """Measure the model's performance in each level of some concepts.

    \b
      icon-stats subgroups heldout.csv --outcome melanoma --prediction p --by site,sex,age
    """
    given.write(given.call(icon_stats.subgroups, given.open(given["data"])))


@command(
    argument("table", "DEVELOPMENT", "Held-out rows of the cohort that the model was built on."),
    argument("external", "EXTERNAL", "The other cohort, with or without predictions."),
    Flag("concepts", "COLUMNS", "By name or pattern. By default every other column.", list[str]),
    Of("transfer"),
    *OUTPUT,
)
def transfer(given: Given) -> None:
    """Forecast and explain the performance in another cohort.

    \b
      icon-stats transfer heldout.csv hospital.csv --outcome melanoma --prediction p -c sex,age
    """
    development, external = given.data(needs_layers=False)[1], given.open(given["external"])
    given.write(given.call(icon_stats.transfer, development, external=external))


@command(
    *DATA,
    Of("explore"),
    *OUTPUT,
    Flag(
        "details", "FOLDER", "A new folder for the rows' scores, the columns' shares and figures."
    ),
    IMAGES,
)
def explore(given: Given) -> None:
    """Find patterns that no concept names, and their rows.

    \b
    Features and concepts as columns of one table:
      icon-stats explore cohort.csv --activations '*_thickness' --concepts age,sex
    \b
    One layer of a store, with a contact sheet for each pattern:
      icon-stats explore -a store --layers fc -c labels.csv --id image --images jpg --details found
    """
    folder = given["details"] and Path(given["details"]).expanduser()
    if given["images"] and not folder:
        raise InputError("--images needs a folder for the sheets. Add --details FOLDER.")
    if folder and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use. Give --details a new or empty folder.")
    result = given.call(icon_stats.explore, *given.data())
    given.write(result)
    if folder:
        _write_details(result, folder, given["images"])
        given.wrote("details")


def _write_details(result: Any, folder: Path, images: str | None) -> None:
    from icon_stats._util.files import write_text
    from icon_stats.display.canvas import page_style
    from icon_stats.display.text import to_csv

    folder.mkdir(parents=True, exist_ok=True)
    for name in ("patterns", "units", "channels"):
        if (table := getattr(result, name)) is not None:
            table = table.rename_axis("row") if table.index.names == [None] else table
            write_text(to_csv(table.reset_index(allow_duplicates=True)), folder / f"{name}.csv")
    with page_style():
        result.plot().savefig(folder / "shares.png", dpi=150)
        if len(result.shares) > 1:
            result.plot_rows().savefig(folder / "rows.png", dpi=150)
        for name in result.shares.index if images else ():
            result.plot_images(name, images).savefig(folder / f"{name}.png", dpi=150)


@command(
    argument("train", "TRAIN", "A layer of the training rows: a file or a store."),
    argument("test", "TEST", "The same layer of the test rows."),
    DATA[-1],
    Flag("people", "TABLE", "The training rows' table. Repeat it for the test rows'.", list[str]),
    Flag("cluster", "COLUMN", "The person, lesion or slide, in both tables of --people."),
    Of("find_leaks"),
    *OUTPUT,
)
def leaks(given: Given) -> None:
    """Find people and near-duplicates in both training and test data.

    \b
      icon-stats leaks train/ test/ --cluster lesion --people train.csv --people test.csv
    """
    name, tables, reading = given["cluster"], given["people"] or [], given.only(FILE_OPTIONS).typed
    if len(tables) != 2 * bool(name):
        raise InputError(
            "Give --cluster with two --people: the training rows', and the test rows'."
        )
    only = {"columns": [name], "categorical": [name], **reading}
    people = tuple(icon_stats.read_table(table, **only)[name] for table in tables) or None
    layers = (given.layer(given[side]) for side in ("train", "test"))
    given.write(given.call(icon_stats.find_leaks, *layers, cluster=people))
