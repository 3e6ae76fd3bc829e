"""The options that commands share, and the writing of their results."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from icon_stats._util.errors import InputError
from icon_stats.cli.reading import FileOptions
from icon_stats.cli.words import split_names


def option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take dataclasses, whose fields typer then sees as its options.

    Before the command runs, every path that it will write (``out``, ``save``) is checked.
    """
    declared = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: item.annotation
        for name, item in declared.items()
        if dataclasses.is_dataclass(item.annotation)
    }
    flat = [
        part.replace(kind=part.KEYWORD_ONLY)
        for name, item in declared.items()
        for part in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [item]
        )
    ]

    def run(**given: Any) -> None:
        _check_targets([given.get("out"), given.get("save")], given)
        for name, group in groups.items():
            fields = {field.name: given.pop(field.name) for field in dataclasses.fields(group)}
            given[name] = group(**fields)
        command(**given)

    functools.update_wrapper(run, command)
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {part.name: part.annotation for part in flat}
    return run


def _check_targets(targets: Sequence[Path | None], given: dict[str, Any]) -> None:
    """Refuse, before any long work, a path that cannot be written or would destroy an input."""
    taken = {
        # Unlike pathlib's, this expanduser lets a formula such as "~ age" be.
        Path(os.path.expanduser(text)).resolve()  # noqa: PTH111
        for name, value in given.items()
        if name not in ("out", "save")
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, str | Path) and not isinstance(item, StrEnum)
        for text in (str(item), str(item).partition("=")[2])
    }
    written = set()
    for target in filter(None, targets):
        path = target.expanduser().resolve()
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {target.parent}"
            raise InputError(f"Cannot write {target}: {cause}.")
        if path in written or (path in taken and path.exists()):
            raise InputError(f"Cannot write {target}: this command uses it too. Pick another name.")
        written.add(path)


class Missing(StrEnum):
    drop = "drop"
    refuse = "raise"
    impute = "impute"
    multiple = "multiple"


class Join(StrEnum):
    exact = "exact"
    inner = "inner"


class Format(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"


Categorical = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Columns to read as factors, such as site codes."),
]
Seed = Annotated[int | None, Option(help="Makes the random draws repeatable.")]


@dataclass(frozen=True)
class _Sources:
    table: Annotated[
        Path | None,
        Argument(metavar="[TABLE]", help="A table whose columns the options below may pick."),
    ] = None
    activations: Annotated[
        list[str] | None,
        Option(
            "--activations",
            "--features",
            "-a",
            metavar="[NAME=]SOURCE",
            help="A file, a store, or columns of TABLE by name or pattern ('*_thickness'). "
            "Repeat it for several layers, input side first.",
        ),
    ] = None
    concepts: Annotated[
        list[str] | None,
        Option(
            "--concepts",
            "-c",
            metavar="SOURCE",
            help="A file, or columns of TABLE by name or pattern (age,sex,site). "
            "By default, the columns of TABLE that are not activations.",
        ),
    ] = None
    outcome: Annotated[
        str | None, Option(metavar="COLUMN", help="The concept that the model predicts.")
    ] = None
    layers: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="The layers of a store to use, by name or pattern."),
    ] = None
    formula: Annotated[
        str | None,
        Option(metavar="TERMS", help="Concepts as terms: 'sex + C(site) + bs(age, df=4)'."),
    ] = None
    categorical: Categorical = None
    groups: Annotated[
        list[str] | None,
        Option(metavar="NAME=COLUMNS", help="Columns that count as one concept. Repeatable."),
    ] = None
    cluster: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of repeated units, such as the person."),
    ] = None
    missing: Annotated[Missing, Option(help="What to do with incomplete rows.")] = Missing.drop
    join: Annotated[
        Join, Option(help="'exact' refuses unmatched ids; 'inner' uses their overlap.")
    ] = Join.exact


@dataclass(frozen=True)
class Inputs(FileOptions, _Sources):
    """The data of an analysis."""

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that `fit` and `compare` share, the data among them."""
        from icon_stats.cli.selection import select

        return {
            **select(self),
            **self.cell_options(),
            "outcome": self.outcome,
            "formula": self.formula,
            "cluster": self.cluster,
            "missing": self.missing.value,
            "join": self.join.value,
        }


CurvedConcepts = Annotated[
    list[str] | None,
    Option(metavar="CONCEPTS", help="Numeric concepts that enter as splines, or 'all'."),
]


def curved_concepts(words: list[str] | None) -> bool | list[str]:
    return words == ["all"] or _concepts(words) or False


@dataclass(frozen=True)
class FitInputs(Inputs):
    """The data of a fit, and how its concepts and rows enter."""

    given: Annotated[
        list[str] | None,
        Option(metavar="CONCEPTS", help="Concepts that are credited first, in this order."),
    ] = None
    curved: CurvedConcepts = None
    select: Annotated[bool, Option(help="Give zero to concepts that a layer does not need.")] = (
        False
    )
    scale: Annotated[
        bool, Option(help="Standardise the layers' columns. Turn it off for principal components.")
    ] = True
    weights: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of sampling weights.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `fit`, but for those of `Inference`."""
        return {
            **super().arguments(),
            "given": _concepts(self.given),
            "curved": curved_concepts(self.curved),
            "select": self.select,
            "scale": self.scale,
            "weights": self.weights,
        }


def _concepts(words: list[str] | None) -> list[str]:
    """As `split_names`, but a term such as ``bs(age, df=4)`` keeps its commas."""
    return [name for w in words or () for name in ([w] if "(" in w else split_names([w]))]


@dataclass(frozen=True)
class Inference:
    """The chance correction, intervals and p-values."""

    adjust: Annotated[bool, Option(help="Subtract what each concept would earn by chance.")] = True
    n_boot: Annotated[int, Option(help="Bootstrap resamples, for confidence intervals.")] = 0
    n_perm: Annotated[int, Option(help="Permutations, for p-values.")] = 0
    seed: Seed = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `fit`."""
        return dataclasses.asdict(self)


@dataclass(frozen=True)
class Output:
    """Where a result goes, and in which form."""

    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Write here, not to the screen.")
    ] = None
    format: Annotated[
        Format | None, Option(help="By default the ending of --out, or else text.")
    ] = None

    def __post_init__(self) -> None:
        endings = ("", ".txt", ".log", ".csv", ".json")
        if self.out and not self.format and self.out.suffix.lower() not in endings:
            raise InputError(
                f"The name {self.out} does not tell which format to write. End it in .txt, .csv "
                "or .json, or give --format."
            )

    def write(self, result: Any) -> None:
        """Print or save anything that has ``summary()`` and ``to_frame()``."""
        from icon_stats.display import export

        chosen = self.format or (self.out.suffix.lower()[1:] if self.out else Format.text)
        if chosen == Format.csv:
            text = export.to_csv(result.to_frame())
        elif chosen == Format.json:
            names = ("nobs", "seed", "notes")
            facts = {name: getattr(result, name) for name in names if hasattr(result, name)}
            text = export.to_json(result.to_frame(), **facts)
        else:
            text = str(result.summary()).rstrip("\n") + "\n"
        if self.out is None:
            typer.echo(text, nl=False)
        else:
            export.write_text(text, self.out)
            typer.echo(f"Wrote {self.out}", err=True)
