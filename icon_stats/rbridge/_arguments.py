"""From R's arguments to Python's. R has no scalars, and writes whole numbers as doubles."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, unknown_name
from icon_stats.rbridge._rows import aligned
from icon_stats.rbridge._wording import warn

R_ONLY = ("blocks", "complete_layers", "remarks", "subset")
"""What the R side sends beside a function's own arguments."""

_INTEGER_NA = np.iinfo(np.int32).min
_LAYERS = ("activations", "gradients")
# These hold a value for each row, unless they are the name of a column or of a file.
_ROW_VALUES = (*_LAYERS, "data", "outcome", "reference", "subset", "weights")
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
    if name in (*_FILES, "prediction") and text and named and (name in _FILES or len(value) > 1):
        return dict(value)
    if name in _ROW_VALUES and not (text and len(value) == 1):
        return value.astype("category") if _has_level_na(value) else value
    if name == "na_values":
        value = value.dropna()
        if named:
            return {key: _plain(name, codes) for key, codes in value.groupby(level=0)}
    items = _plain(name, value)
    if name.endswith("correction") and items == ["none"]:
        return None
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


def call(
    function: Callable[..., Any],
    given: dict[str, Any],
    convert: Callable[[str, Any], Any] = as_argument,
    *,
    r_rows: bool = True,
) -> Any:
    """Call a function with the arguments that the R side has prepared.

    Without `r_rows` the table is Python's own, and its index holds no row numbers of R's.
    """
    accepted = inspect.signature(function).parameters
    # Elsewhere `layer` is a name or a position.
    alias = {"layer": "activations"} if takes_one_layer(function) else {}
    arguments = {alias.get(n, n): convert(alias.get(n, n), value) for n, value in given.items()}
    if isinstance(arguments.get("layer"), int) and "int" not in str(accepted["layer"].annotation):
        raise InputError("Here `layer` must be a layer's name, not its position.")
    extras = {name: arguments.pop(name, None) for name in R_ONLY}
    for remark in _listed(extras["remarks"] or []):
        warn(remark)
    if extras["blocks"]:
        arguments["groups"] = _with_blocks(arguments, extras["blocks"])
    if r_rows:
        arguments = aligned(
            arguments,
            extras["subset"],
            complete_layers=bool(extras["complete_layers"]),
            gradients="gradients" in accepted,
        )
    if alias:
        arguments["layer"] = arguments.pop("activations")
    return function(**arguments)


def takes_one_layer(function: Callable[..., Any]) -> bool:
    """Whether a function's first parameter is a layer's values."""
    return next(iter(inspect.signature(function).parameters)) == "layer"


def takes_layers(function: Callable[..., Any]) -> bool:
    """Whether a function's table is its `concepts`, and not its `data`."""
    return "concepts" in list(inspect.signature(function).parameters)[1:2]


def _with_blocks(arguments: dict[str, Any], blocks: dict[str, list[str]]) -> Any:
    """`groups`, with a group for each term that holds a block: a term of R's in several columns."""
    groups = arguments.get("groups") or {}
    if not isinstance(groups, dict):
        return groups
    made = dict(blocks)
    if "formula" in arguments:
        from icon_stats.data.concepts.formula import Formula

        table = arguments["concepts"]
        names = [*(table[0] if isinstance(table, list) else table), "outcome"]
        owner = {column: label for label, columns in blocks.items() for column in columns}
        made = {}
        for name, factors in Formula(arguments["formula"], names).terms.items():
            if (label := ":".join(owner.get(f.label, f.label) for f in factors)) != name:
                made.setdefault(label, []).append(name)
    merged = {
        name: [part for member in _listed(members) for part in made.pop(member, [member])]
        for name, members in groups.items()
    }
    return merged | made


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def with_r_missing(value: Any) -> Any:
    """A table or an array that rpy2 has converted, with its stand-ins for NA made missing.

    >>> with_r_missing(np.array([1, -(2**31)], np.int32)).tolist()
    [1.0, nan]
    """
    if isinstance(value, pd.DataFrame):
        mended = value.copy(deep=False)
        for place, (_, column) in enumerate(value.items()):
            if (cells := with_r_missing(column)) is not column:
                mended.isetitem(place, cells)
        return mended
    if not isinstance(value, np.ndarray | pd.Series):
        return value
    if value.dtype == np.int32 and (gaps := value == _INTEGER_NA).any():
        if isinstance(value, pd.Series):
            return value.astype("Int32").mask(gaps)
        return np.where(gaps, np.nan, value)
    if isinstance(value, pd.Series) and value.dtype == object:
        gaps = value.map(lambda cell: type(cell).__module__.startswith("rpy2.")).astype(bool)
        return value.mask(gaps, None) if gaps.any() else value
    return value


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
