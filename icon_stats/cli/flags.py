"""A command's flags, taken from the signatures and docstrings of the public functions."""

import ast
import inspect
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from operator import attrgetter
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import typer

import icon_stats
from icon_stats._util.errors import InputError, arg, quoted, unknown_name

FILE_OPTIONS = ("decimal", "sheet", "encoding", "sep", "label_rows")
SWITCHED = ("curved", "as_is")
"""The options that take names, or else ``all`` or ``none``."""

_ALIASES = {
    "activations": ["--features", "-a"],
    "concepts": ["-c"],
    "out": ["-o"],
    "results": ["-r"],
}
_LISTS = (Sequence, Iterable, Collection, list)


@dataclass(frozen=True)
class Flag:
    """An option, or with `positional` an argument.

    `read` turns what was typed into Python's value, given the names of the table's columns.
    `written` marks a file that the command writes.
    """

    name: str
    metavar: str | None
    help: str
    type: Any = str
    read: Callable[[Any, Sequence[str]], Any] = lambda typed, _: typed
    required: bool = False
    positional: bool = False
    written: bool = False

    def parameter(self) -> inspect.Parameter:
        """As typer takes it. One that is not typed is None, so Python owns every default."""
        default, spelt = ... if self.required else None, self.name.replace("_", "-")
        shown: dict[str, Any] = {"metavar": self.metavar, "help": self.help, "show_default": False}
        if self.positional:
            default = typer.Argument(default, **shown)
        else:
            names = f"--{spelt}/--no-{spelt}" if self.type is bool else f"--{spelt}"
            default = typer.Option(default, names, *_ALIASES.get(self.name, ()), **shown)
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(self.name, kind, default=default, annotation=self.type)


@dataclass(frozen=True)
class Of:
    """The options of a public function or method: all, or `only` some.

    Its data, and whatever cannot be typed, such as a Dask client, are left to the command.
    """

    function: str
    only: Collection[str] = ()

    def flags(self, taken: Collection[str]) -> Iterator[Flag]:
        """A flag for each option whose name is not `taken`."""
        function = attrgetter(self.function)(icon_stats)
        for name, parameter in inspect.signature(function).parameters.items():
            if name in taken or (self.only and name not in self.only):
                continue
            required = parameter.default is parameter.empty
            if required and parameter.kind is not parameter.KEYWORD_ONLY and name != "outcome":
                continue
            if form := _form(name, _alternatives(parameter.annotation, function)):
                help = _in_shell(described(function, name), function, name) + _default(parameter)
                yield Flag(name, help=help, required=required, **form)


COMMANDS: dict[str, tuple[Callable[[Any], None], Sequence[Flag | Of]]] = {}


def command(*parts: Flag | Of) -> Callable[[Callable[[Any], None]], None]:
    """Make a function of `Given` a command. Of two flags with one name, the first counts."""
    return lambda function: COMMANDS.update({function.__name__: (function, parts)})


def _alternatives(hint: Any, function: Any) -> list[Any]:
    """The members of a union. A hint that names a type for checkers only has none."""
    if isinstance(hint, str):
        with suppress(NameError, TypeError):
            return _alternatives(eval(hint, inspect.unwrap(function).__globals__), function)
    if get_origin(hint) in (Union, UnionType):
        return [member for part in get_args(hint) for member in _alternatives(part, function)]
    return [hint]


def _form(name: str, types: list[Any]) -> dict[str, Any] | None:
    """How a value of one of these types is typed."""

    def several(metavar: str, read: Callable[[Any, Sequence[str]], Any]) -> dict[str, Any]:
        return {"metavar": metavar, "type": list[str], "read": read}

    if name in _OWN_FORMS:
        return several(*_OWN_FORMS[name])
    if os.PathLike[str] in types:
        return {"metavar": "PATH"}
    if any(get_origin(hint) in _LISTS and get_args(hint) == (str,) for hint in types):
        shape = _alone if str in types else list
        return several("NAMES", lambda words, columns: shape(split_names(words, columns)))
    if str in types or object in types:
        return {"metavar": "TEXT"}
    if words := [word for hint in types if get_origin(hint) is Literal for word in get_args(hint)]:
        return {"metavar": None, "type": Literal[tuple(words)]}
    plain = {float: "NUMBER", int: "N", bool: None}
    return next(({"metavar": plain[t], "type": t} for t in plain if t in types), None)


def described(function: Any, name: str) -> str:
    """A parameter's entry in a NumPy docstring, with that of the function which it refers to."""
    text = inspect.getdoc(function) or ""
    entries = re.findall(r"^(\w[\w, ]*?)(?: :.*)?((?:\n +.*)+)", text, re.MULTILINE)
    text = next((entry for names, entry in entries if name in names.split(", ")), "")
    return re.sub(
        r"As (?:in|for) `([\w.]+)`\.",
        lambda found: described(attrgetter(found[1])(icon_stats), name),
        " ".join(text.split()),
    )


def _in_shell(text: str, function: Any, own: str) -> str:
    """A docstring's words, with the options in them spelt as flags."""

    def spelt(found: re.Match[str]) -> str:
        name, sign, value = found[2].partition("=")
        if name in inspect.signature(function).parameters and (sign or found[1] == "`"):
            with suppress(ValueError, SyntaxError):
                return arg(name, ast.literal_eval(value or "..."))
        return found[2]

    text = re.sub(r"(`+)(.+?)\1", spelt, text)
    return re.sub(r"\b(True|False)\b", lambda found: arg(own, found[1] == "True"), text)


def _default(parameter: inspect.Parameter) -> str:
    value = parameter.default
    if isinstance(value, bool):
        return f"  [default: {arg(parameter.name, value)}]"
    return f"  [default: {value}]" if isinstance(value, str | int | float) else ""


def split_names(words: Iterable[str] | None, known: Collection[str] = ()) -> list[str]:
    """The names in a repeatable option. One that is `known`, or a formula's term, keeps its commas.

    >>> split_names(["age, sex", "bs(bmi, df=4),site"])
    ['age', 'sex', 'bs(bmi, df=4)', 'site']
    """
    parts = ([word] if word in known else re.split(r",(?![^(]*\))", word) for word in words or ())
    return [name for part in parts for name in map(str.strip, part) if name]


def pick(
    words: Iterable[str], names: Sequence[str], what: str = "column", skip: Collection[str] = ()
) -> list[str]:
    """The `names` that a repeatable option lists or matches. A pattern passes over `skip`.

    >>> pick(["b,a*"], ["a1", "a2", "b"], skip=["a2"])
    ['b', 'a1']
    """
    known = set(names)
    picked: list[str] = []
    for word in split_names(words, known):
        if word in known:
            picked.append(word)
        elif found := [name for name in names if fnmatchcase(name, word) and name not in skip]:
            picked += found
        elif set(word) & set("*?["):
            raise InputError(f"No {what} is left to match {word!r}. Found: {quoted(names)}.")
        else:
            raise unknown_name(what, word, names)
    return list(dict.fromkeys(picked))


def pick_groups(
    words: Iterable[str], names: Sequence[str], what: str = "column", skip: Collection[str] = ()
) -> dict[str, list[str]]:
    """What each ``NAME=a,b`` picks."""
    groups: dict[str, list[str]] = {}
    for word in words:
        name, _, members = word.partition("=")
        if not (name and members):
            raise InputError(f"Write {word!r} as NAME={what.upper()}S: cognition=memory,speed.")
        groups.setdefault(name, []).extend(pick([members], names, what, skip))
    return groups


def named(word: str, columns: Collection[str] = ()) -> tuple[str | None, str]:
    """The parts of ``[NAME=]SOURCE``. A file or a column may have the sign in its own name."""
    name, sign, source = word.partition("=")
    whole = os.path.exists(word) or word in columns  # noqa: PTH110
    return (name, source) if sign and name and not whole else (None, word)


def _alone(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _switched(words: list[str], columns: Sequence[str]) -> bool | list[str]:
    return words == ["all"] if words in (["all"], ["none"]) else split_names(words, columns)


def _prediction(words: list[str], columns: Sequence[str]) -> Any:
    words = split_names(words, columns)
    plain = [word for word in words if "=" not in word or word in columns]
    if plain == words:
        return _alone(pick(words, columns))
    if plain:
        raise InputError(f"--prediction {plain[0]} lacks its class. Write CLASS={plain[0]}.")
    return {name: _alone(picked) for name, picked in pick_groups(words, columns).items()}


def _missing_codes(words: list[str], _: Sequence[str]) -> dict[str, list[str]]:
    from icon_stats.data.tables.missing import EVERY_COLUMN

    codes: dict[str, list[str]] = {}
    for word in words:
        column, __, value = word.rpartition("=")
        # "<=5" is a value, not the value 5 in a column "<".
        column, value = (column, value) if column.strip("<>") else ("", word)
        known = codes.setdefault(column or EVERY_COLUMN, [])
        known[:] = dict.fromkeys([*known, value, *split_names([value])])
    return codes


_OWN_FORMS: dict[str, tuple[str, Callable[[Any, Sequence[str]], Any]]] = {
    **dict.fromkeys(["by", "categorical", "columns"], ("COLUMNS", pick)),
    **dict.fromkeys(SWITCHED, ("NAMES|all|none", _switched)),
    "groups": ("NAME=COLUMNS", pick_groups),
    "na_values": ("[COLUMN=]VALUES", _missing_codes),
    "prediction": ("[CLASS=]COLUMNS", _prediction),
}
