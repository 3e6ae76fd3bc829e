"""What was typed for a command: the values, files, layers and columns that it means."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import typer

import icon_stats
from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError
from icon_stats._util.files import write_text
from icon_stats.cli.flags import FILE_OPTIONS, Flag, named, pick, pick_groups, split_names
from icon_stats.data.layers.activations import LONE_LAYER
from icon_stats.data.tables import Table, is_table_path, open_table

_ROLES = ("id", "cluster", "outcome", "weights", "prediction", "event", "score")
_FORMATS = ("", "text", "txt", "log", "csv", "json")


@dataclass(frozen=True)
class Given:
    """A command's flags, and the values of those that were `typed`."""

    flags: Mapping[str, Flag]
    typed: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.typed.get(name)

    def only(self, names: Collection[str]) -> Self:
        """As if no others had been typed."""
        return replace(self, typed={k: value for k, value in self.typed.items() if k in names})

    def options(self, function: Callable[..., Any], columns: Sequence[str] = ()) -> dict[str, Any]:
        """The typed options that `function` has, as it takes them."""
        names = inspect.signature(function).parameters.keys() & self.typed.keys()
        return {name: self.flags[name].read(self[name], columns) for name in sorted(names)}

    def call(self, function: Callable[..., Any], *data: Any, **fixed: Any) -> Any:
        """Call a public function. Columns are picked from the last table among `data`."""
        columns = next((item.names for item in data[::-1] if isinstance(item, Table)), ())
        settled = {*list(inspect.signature(function).parameters)[: len(data)], *fixed}
        rest = self.only(self.typed.keys() - settled - {*FILE_OPTIONS})
        return function(*data, **rest.options(function, columns), **fixed)

    def open(self, path: str, *, features: bool = False) -> Table:
        """The table at `path`, not yet read."""
        options = self.only(FILE_OPTIONS).typed
        if features and self["label_rows"]:
            # The option is meant for the concepts, unless this file shows such rows too.
            table = open_table(path, **{**options, "label_rows": None})
            if not table.label_warning:
                return table
        return open_table(path, **options)

    def check_targets(self) -> None:
        """Refuse, before any long work, a path that cannot be written or would destroy an input."""
        targets = {name: value for name, value in self.typed.items() if self.flags[name].written}
        taken = {
            # Unlike pathlib's, this expanduser lets a formula such as "~ age" be.
            Path(os.path.expanduser(text)).resolve()  # noqa: PTH111
            for name in self.typed.keys() - targets.keys()
            for word in (self[name] if isinstance(self[name], list) else [self[name]])
            for text in (str(word), str(word).partition("=")[2])
        }
        written = set()
        for target in map(Path, targets.values()):
            path = target.expanduser().resolve()
            if path.is_dir() or not path.parent.is_dir():
                cause = "it is a folder" if path.is_dir() else f"there is no folder {target.parent}"
                raise InputError(f"Cannot write {target}: {cause}.")
            if path in written or (path in taken and path.exists()):
                raise InputError(f"Cannot write {target}: the command uses it too. Name another.")
            written.add(path)
        if "format" in self.flags and self._format() not in _FORMATS:
            raise InputError(
                f"The name {self['out']} does not tell which format to write. End it in .txt, .csv "
                "or .json, or give --format."
            )

    def _format(self) -> str:
        return str(self["format"] or Path(self["out"] or "").suffix.lower()[1:])

    def write(self, result: Any) -> None:
        """Save a result if that was asked, and print it or write it to ``--out``."""
        from icon_stats.display.text import to_csv, to_json
        from icon_stats.results.base import without_rows

        if self["save"]:
            self.call(result.save, self["save"])
        keeps_rows = self["rows"] or inspect.signature(result.save).parameters["rows"].default
        if not keeps_rows and (self["out"] or self._format() == "json"):
            result = without_rows(result)
        if self._format() == "csv":
            text = to_csv(result.to_frame())
        elif self._format() == "json":
            names = ("nobs", "seed", "notes")
            facts = {name: getattr(result, name) for name in names if hasattr(result, name)}
            text = to_json(result.to_frame(), **facts)
        else:
            text = str(result.summary()).rstrip("\n") + "\n"
        if self["out"] is None:
            typer.echo(text, nl=False)
        else:
            write_text(text, self["out"])
            self.wrote("out")

    def wrote(self, name: str) -> None:
        """Say that the path which this flag names was written."""
        typer.echo(f"Wrote {self[name]}", err=True)

    def data(self, *, needs_layers: bool = True) -> tuple[Any, Table]:
        """The activations and the concepts that TABLE and the flags pick."""
        if needs_layers and not self["activations"]:
            raise InputError(
                "Give the activations with --activations: a file, a store, or columns of TABLE "
                "such as '*_thickness'."
            )
        table = self.open(self["table"]) if self["table"] else None
        words = self["concepts"] or []
        files = [word for word in words if table is None or _is_file(word, table)]
        if files and len(words) > 1:
            raise InputError(
                "--concepts takes one file, or columns of TABLE. To use some columns of "
                f"{files[0]}, give it as TABLE."
            )
        concepts = self.open(files[0]) if files else table
        if concepts is None:
            raise InputError("Give a TABLE with the concepts, or --concepts FILE.")
        roles = [
            column
            for name in _ROLES
            if self[name]
            for column in _flat(self.flags[name].read(self[name], concepts.names))
        ]
        if files:
            layers, features = self.layers(table, roles)
            if table is not None and not features:
                raise InputError(f"No column of {table.path} is used. Leave it out, or pick some.")
            return layers, concepts

        groups = self["groups"] or []
        spared = {*roles, *split_names([*words, *(word.partition("=")[2] for word in groups)])}
        layers, features = self.layers(table, spared)
        terms: list[str] = []
        if self["formula"] and not words:
            from icon_stats.data.concepts.formula import Formula

            terms = Formula(self["formula"], concepts.names, not_concepts=features).columns
            if features.intersection(terms):
                layers, features = self.layers(table, {*spared, *terms})
        rest = [name for name in concepts.names if name not in features or name in terms]
        chosen = pick(words, concepts.names, skip=features) if words else rest
        members = _flat(pick_groups(groups, concepts.names, skip=features))
        return layers, concepts.select([*chosen, *members], also=roles)

    def layers(self, table: Table | None, skip: Collection[str]) -> tuple[Any, set[str]]:
        """The activations, and the columns of `table` that they use."""
        sources: list[tuple[str | None, Any]] = []
        columns: dict[str | None, list[str]] = {}
        for word in self["activations"] or []:
            name, source = named(word, table.names if table else ())
            if table is None or _is_file(source, table):
                sources.append((name, self.layer(source)))
            else:
                if name not in columns:
                    sources.append((name, columns.setdefault(name, [])))
                columns[name] += pick([source], table.names, skip=skip)
        if self["layers"] and not any(isinstance(source, dict) for _, source in sources):
            raise InputError("--layers picks among the layers of a store, and no store was given.")

        layers: dict[str, Any] = {}
        for name, layer in sources:
            if table is not None and isinstance(layer, list):
                name, layer = name or LONE_LAYER, table.select(layer, also=[self["id"]])
            if name is None and len(sources) == 1:
                return layer, set()
            name = name or _stem(layer, len(layers))
            if name in layers:
                raise InputError(f"Two layers are named {name!r}. Name them, as in -a first=FILE.")
            layers[name] = layer
        return layers or None, set(_flat(columns))

    def layer(self, source: str) -> Any:
        """A file of activations, or the layers of a store that ``--layers`` picks."""
        path = check_path("activations", source)
        if self["layers"] and path.is_dir():
            store = icon_stats.open_store(path)
            return {name: store[name] for name in pick(self["layers"], list(store), "layer")}
        if self.only(FILE_OPTIONS).typed and is_table_path(path):
            return self.open(source, features=True)
        return path


def _flat(value: Any) -> list[str]:
    """The names in a name, a list or a mapping."""
    if isinstance(value, str):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    return [name for item in items for name in _flat(item)]


def _is_file(word: str, table: Table) -> bool:
    # os.path.exists is False, where pathlib raises, for a list of columns too long to be a path.
    places = word, word.rpartition(":")[0]  # An HDF5 path may end in the name of a dataset.
    exists = any(os.path.exists(os.path.expanduser(p)) for p in places)  # noqa: PTH110, PTH111
    return word not in table.names and (exists or word.endswith((".npy", ".csv", ".tsv")))


def _stem(source: Any, position: int) -> str:
    if isinstance(source, dict):
        return f"store {position + 1}"
    return Path(getattr(source, "path", source).name.removesuffix(".gz")).stem
