"""From R's arguments to Python's. R has no scalars, and writes whole numbers as doubles."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from icon_stats._util.errors import InputError, unknown_name, warn
from icon_stats.io.ids import id_text

_LAYERS = ("activations", "gradients")
# These hold a value for each row, unless they are the name of a column or of a file.
_ROW_VALUES = (*_LAYERS, "outcome", "reference")
_FILES = (*_LAYERS, "images", "results")


def as_argument(name: str, value: Any) -> Any:
    """A value decoded from R, as the parameter `name` takes it.

    >>> as_argument("n_boot", pd.Series([1000.0]))
    1000
    >>> as_argument("groups", {"size": pd.Series(["height", "weight"])})
    {'size': ['height', 'weight']}
    """
    if isinstance(value, dict):
        return {key: as_argument(name, item) for key, item in value.items()}
    if isinstance(value, list):
        if name in _LAYERS:
            raise InputError(
                f"The layers in `{name}` need names, as in list(hidden = ..., output = ...)."
            )
        return [as_argument(name, item) for item in value]
    if isinstance(value, pd.DataFrame) and name not in _LAYERS:
        spelt = [label for label, column in value.items() if _has_level_na(column)]
        return value.astype(dict.fromkeys(spelt, "category")) if spelt else value
    if not isinstance(value, pd.Series):
        return value

    named = not isinstance(value.index, pd.RangeIndex)
    text = isinstance(value.dtype, pd.StringDtype)
    if name in _FILES and text and named:
        return dict(value)
    if name in _ROW_VALUES and not (text and len(value) == 1):
        return value.astype("category") if _has_level_na(value) else value
    if name == "na_values":
        value = value.dropna()
        if named:
            return {key: _plain(name, codes) for key, codes in value.groupby(level=0)}
    items = _plain(name, value)
    if name == "layer" and len(items) == 1 and isinstance(items[0], int):
        if items[0] < 1:
            raise InputError("`layer` must be a layer's name, or its position counting from 1.")
        return items[0] - 1
    return items[0] if len(items) == 1 and name != "ids" else items


def _has_level_na(column: "pd.Series[Any]") -> bool:
    """R has an NA of its own, so among words the text "NA" is a level, such as North America.

    The table reader takes that text for a missing value, except in a factor.
    """
    if not isinstance(column.dtype, pd.StringDtype) or not (column == "NA").any():
        return False
    return not column.str.match(r"\W*\d").any()


def _plain(name: str, vector: "pd.Series[Any]") -> list[Any]:
    if vector.isna().any():
        raise InputError(f"`{name}` is or holds NA. Give a value, or leave the argument out.")
    return [
        int(item) if isinstance(item, float) and item.is_integer() else item
        for item in vector.tolist()
    ]


def with_row_numbers(arguments: dict[str, Any]) -> dict[str, Any]:
    """Allow for R's row numbers, which start at 1 and which ``fitted`` hands on as names."""
    concepts, id = arguments.get("concepts"), arguments.get("id")
    if "activations" not in arguments or not isinstance(concepts, pd.DataFrame):
        return arguments
    layers = arguments["activations"]
    sources = [*(layers.values() if isinstance(layers, dict) else [layers])]
    numbers = [str(row + 1) for row in range(len(concepts))]

    if not any(
        isinstance(source, pd.DataFrame | pd.Series) and list(source.index) == numbers
        for source in [*sources, arguments.get("outcome")]
    ):
        return arguments
    if not isinstance(concepts.index, pd.RangeIndex):
        labels = [str(label) for label in concepts.index]
        if labels != numbers and sorted(labels) == sorted(numbers):
            warn(
                "The row names of the concepts show that they were sorted or shuffled. Another "
                "input has the names 1, 2, 3, ... and is joined on them, which is right only if "
                "it was made before that. If it is in the concepts' present order, remove its "
                "names with unname()."
            )
        return arguments
    if isinstance(id, str) and id in concepts:
        ids = [str(id_text(value)) for value in concepts[id]]
        if ids != numbers and sorted(ids) == sorted(numbers):
            raise InputError(
                f"The row names 1, 2, 3, ... could be the ids in column {id!r}, or only row "
                f"numbers. If they are ids, make that input a data frame with a column {id!r}; "
                "if not, remove them with unname()."
            )
    return arguments | {"concepts": concepts.set_axis(numbers)}


def parameters(*functions: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters of these functions, the first taking precedence."""
    return {
        name: parameter
        for function in reversed(functions)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def check_names(given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a misspelt argument, suggesting the nearest."""
    names = list(known)
    for name in given:
        if name not in names:
            raise unknown_name("argument", name, names)
