"""From the words of a command line to the files, layers and columns that they pick."""

import os
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import icon_stats
from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, quoted, unknown_name
from icon_stats.cli.words import split_names
from icon_stats.data.layers.activations import LONE_LAYER
from icon_stats.data.tables import Table, is_table_path

if TYPE_CHECKING:
    from icon_stats.cli.common import Inputs


def pick(
    values: Iterable[str], names: Sequence[str], what: str = "column", skip: Collection[str] = ()
) -> list[str]:
    """The `names` that a repeatable option lists or matches. A pattern passes over `skip`.

    >>> pick(["b,a*"], ["a1", "a2", "b"], skip=["a2"])
    ['b', 'a1']
    """
    known = set(names)
    picked: list[str] = []
    for value in values:
        for word in [value] if value in known else split_names([value]):
            if word in known:
                picked.append(word)
            elif found := [name for name in names if fnmatchcase(name, word) and name not in skip]:
                picked += found
            elif set(word) & set("*?["):
                raise InputError(f"No {what} is left to match {word!r}. Found: {quoted(names)}.")
            else:
                raise unknown_name(what, word, names)
    return list(dict.fromkeys(picked))


def select(inputs: "Inputs") -> dict[str, Any]:
    """The ``activations``, ``concepts``, ``categorical`` and ``groups`` that `inputs` picks."""
    if not inputs.activations:
        raise InputError(
            "Give the activations with --activations: a file, a store, or columns of TABLE such "
            "as '*_thickness'."
        )
    table = None if inputs.table is None else inputs.open(inputs.table)
    words = inputs.concepts or []
    weights = getattr(inputs, "weights", None)
    roles = [name for name in (inputs.id, inputs.cluster, inputs.outcome, weights) if name]
    files = [word for word in words if _is_file(word, table)]
    named = {*roles, *split_names(words)}
    if not files:
        named.update(split_names(word.partition("=")[2] for word in inputs.groups or []))
    layers, features = pick_layers(inputs, table, skip=named)
    terms: list[str] = []
    if table is not None and inputs.formula and not words:
        from icon_stats.data.concepts.formula import Formula

        terms = Formula(inputs.formula, table.names, not_concepts=features).columns
        if features.intersection(terms):
            layers, features = pick_layers(inputs, table, skip={*named, *terms})

    if files and len(words) > 1:
        raise InputError(
            "--concepts takes one file, or columns of TABLE. To use some columns of "
            f"{files[0]}, give it as TABLE or add --formula."
        )
    if not files and table is None:
        raise InputError("Give the concepts with --concepts FILE, or as columns of TABLE.")
    if files and table is not None and not features:
        raise InputError(f"No column of {inputs.table} is used. Leave it out, or pick some.")
    concepts: Table = inputs.open(files[0]) if files or table is None else table
    groups = parse_groups(inputs.groups or [], concepts.names, skip=() if files else features)
    if not files:
        rest = [name for name in concepts.names if name not in features or name in terms]
        chosen = pick(words, concepts.names, skip=features) if words else rest
        members = [name for group in groups.values() for name in group]
        concepts = concepts.select([*chosen, *members], also=roles)
    return {
        "activations": layers,
        "concepts": concepts,
        "categorical": pick(inputs.categorical or [], concepts.names),
        "groups": groups or None,
    }


def _is_file(word: str, table: Table | None) -> bool:
    if table is None:
        return True
    # os.path.exists is False, where pathlib raises, for a list of columns too long to be a path.
    exists = os.path.exists(os.path.expanduser(word))  # noqa: PTH110, PTH111
    return word not in table.names and (exists or word.endswith((".npy", ".csv", ".tsv")))


def pick_layers(inputs: "Inputs", table: Table | None, skip: set[str]) -> tuple[Any, set[str]]:
    """The activations for `fit`, and the columns of `table` that they use."""
    sources: list[tuple[str | None, Any]] = []
    columns: dict[str | None, list[str]] = {}
    for word in inputs.activations or []:
        name, source = _named(word, table)
        if table is None or _is_file(source, table):
            sources.append((name, _open(source, inputs)))
        else:
            if name not in columns:
                sources.append((name, columns.setdefault(name, [])))
            columns[name] += pick([source], table.names, skip=skip)
    if inputs.layers and not any(isinstance(source, dict) for _, source in sources):
        raise InputError("--layers picks among the layers of a store, and no store was given.")

    layers: dict[str, Any] = {}
    for name, layer in sources:
        if table is not None and isinstance(layer, list):
            name, layer = name or LONE_LAYER, table.select(layer, also=[inputs.id])
        if name is None and len(sources) == 1:
            return layer, set()
        name = name or _stem(layer, len(layers))
        if name in layers:
            raise InputError(f"Two layers are named {name!r}. Name them, as in -a first=FILE.")
        layers[name] = layer
    return layers, {name for picked in columns.values() for name in picked}


def _named(word: str, table: Table | None) -> tuple[str | None, str]:
    whole = os.path.exists(word) or (table is not None and word in table.names)  # noqa: PTH110
    name, sign, source = word.partition("=")
    return (name, source) if sign and name and not whole else (None, word)


def _open(source: str, inputs: "Inputs") -> Any:
    path = check_path("--activations", source)
    if inputs.layers and path.is_dir():
        store = icon_stats.open_store(path)
        return {name: store[name] for name in pick(inputs.layers, list(store), "layer")}
    if inputs.file_options() and is_table_path(path):
        return inputs.open(path, features=True)
    return path


def _stem(source: Any, position: int) -> str:
    path = source.path if isinstance(source, Table) else source
    if not isinstance(path, Path):
        return f"store {position + 1}"
    return Path(path.name.removesuffix(".gz")).stem


def parse_groups(
    words: list[str], names: Sequence[str], skip: Collection[str] = ()
) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for word in words:
        name, sign, members = word.partition("=")
        if not (name and sign and members):
            raise InputError(f"Write --groups {word!r} as NAME=COLUMNS: cognition=memory,speed.")
        groups.setdefault(name, []).extend(pick([members], names, skip=skip))
    return groups
