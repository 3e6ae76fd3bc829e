"""The one entry point that R calls, and the way from R's arguments to Python's."""

import io
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

import icon_stats
from icon_stats._util import errors
from icon_stats._util.errors import InputError, speaking
from icon_stats.data.concepts.formula import Formula
from icon_stats.rbridge import _wire
from icon_stats.rbridge._objects import InR, for_r
from icon_stats.rbridge._rows import LAYERS, aligned

# What the R side sends beside a function's own arguments.
_R_ONLY = ("blocks", "complete_layers", "subset")
# These hold a value for each row, unless they are the name of a column or of a file.
_ROW_VALUES = (*LAYERS, "data", "outcome", "reference", "subset", "weights")
_FILES = (*LAYERS, "images", "results")


def serve(request: dict[str, Any]) -> dict[str, _wire.Node]:
    """Answer a request with a ``value`` or an ``error``, and its ``warnings``.

    An exception is returned and not raised, since each bridge would report it in its own way.
    """
    # Progress bars would end up in a knitted document.
    bars = redirect_stderr(io.StringIO() if "quiet" in request else sys.stderr)
    with warnings.catch_warnings(record=True) as caught, bars, speaking(InR()):
        # Python would show a warning only the first time that this line causes it.
        warnings.simplefilter("always", errors.IconWarning)
        try:
            value, drew = _run(request)
            response = {"value": _wire.encode(for_r(value)), "drew": _wire.encode(drew)}
        except Exception as error:
            response = {"error": _wire.encode(_describe(error))}
    texts = dict.fromkeys(str(warning.message) for warning in caught)
    return response | {"warnings": _wire.encode(list(texts))}


def _run(request: dict[str, Any]) -> tuple[Any, bool]:
    """The value, and whether it used the seed that R drew."""
    if request["version"] != _wire.VERSION:
        raise errors.MissingExtraError(
            f"The R package iconstats and the Python package icon_stats {icon_stats.__version__} "
            "come from releases that cannot work together. Install both from one clone."
        )
    owner = _wire.decode(request["owner"]) if "owner" in request else icon_stats
    if request["operation"] == "read":
        return owner, False
    given = _wire.decode(request["arguments"])
    if request["operation"] == "draw":
        return _drawn(
            owner, {n: as_argument(n, v) for n, v in given.items() if v is not None}
        ), False
    if owner is not icon_stats and not hasattr(owner, request["operation"]):
        raise InputError("This function is for another kind of result. Its help page says which.")
    function = getattr(owner, request["operation"])
    accepted = signature(function).parameters
    # In R, NULL means the default. Its name may be misspelt all the same.
    arguments = {n: value for n, value in given.items() if value is not None or n not in accepted}
    if request["operation"] == "audit":
        arguments.setdefault("activations", None)
    seeded = "seed" in request and "seed" in accepted and accepted["seed"].default is None
    if seeded:
        arguments["seed"] = int(request["seed"])
    value = call(function, arguments, as_argument)
    return value, seeded and _drew(value)


def _drawn(result: Any, options: dict[str, Any]) -> Any:
    """The pixels of a figure: a ``kind`` of the result's ``plot``, or its ``plot_<kind>``."""
    from matplotlib.image import imread

    is_method = hasattr(result, name := f"plot_{options.get('kind')}")
    plot = getattr(result, name if is_method else "plot")
    options = {key: value for key, value in options.items() if key != "kind" or not is_method}
    try:
        figure = plot(**options)
    except TypeError as error:
        raise InputError(f"This figure does not take these arguments: {error}.") from error
    figure.savefig(png := io.BytesIO(), format="png", dpi=150, facecolor="white")
    return imread(io.BytesIO(png.getvalue()))[..., :3]


def _drew(result: Any) -> bool:
    """Whether a result may depend on its seed."""
    match result:
        case icon_stats.IconResults():
            return result.settings["seed"] is not None
        case icon_stats.Comparison():
            return not {*result.methods} <= {"icon", "marginal_r2", "coefficients", "partial_r2"}
        case icon_stats.ValidationResults():
            return _drew(result.ood)
    return getattr(result, "seed", None) is not None and getattr(result, "n_boot", None) != 0


def _describe(error: Exception) -> dict[str, str]:
    if isinstance(error, errors.MissingExtraError):
        return {"class": "icon_setup_error", "message": str(error)}
    if isinstance(error, errors.IconError):
        kind = "icon_input_error" if isinstance(error, ValueError) else "icon_error"
        return {"class": kind, "message": str(error)}
    # R cuts a long message short, so the cause goes before the traceback.
    lines = [*traceback.format_exception_only(error), *traceback.format_tb(error.__traceback__)]
    return {"class": "icon_python_error", "message": "".join(lines)}


def call(
    function: Callable[..., Any],
    given: dict[str, Any],
    convert: Callable[[str, Any], Any],
    *,
    r_rows: bool = True,
) -> Any:
    """Call a function with the arguments that the R side has prepared.

    Without `r_rows` the table is Python's own, and its index holds no row numbers of R's.
    """
    accepted = signature(function).parameters
    for name in given.keys() - {*accepted, *_R_ONLY}:
        raise errors.unknown_name("argument", name, accepted)
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in given:
            raise InputError(f"`{name}` is NULL or was left out, but is needed. Check its name.")
    # Elsewhere `layer` is a name or a position.
    alias = {"layer": "activations"} if list(accepted)[:1] == ["layer"] else {}
    arguments = {alias.get(n, n): convert(alias.get(n, n), value) for n, value in given.items()}
    if isinstance(arguments.get("layer"), int) and "int" not in str(accepted["layer"].annotation):
        raise InputError("Here `layer` must be a layer's name, not its position.")
    blocks, complete, subset = (arguments.pop(name, None) for name in _R_ONLY)
    if blocks:
        arguments["groups"] = _with_blocks(arguments, blocks)
    if r_rows:
        arguments = aligned(arguments, subset, complete, gradients="gradients" in accepted)
    if alias:
        arguments["layer"] = arguments.pop("activations")
    return function(**arguments)


def as_argument(name: str, value: Any) -> Any:
    """A value from R, which has no scalars and writes whole numbers as doubles, as `name` takes it.

    >>> as_argument("n_boot", pd.Series([1000.0]))
    1000
    >>> as_argument("groups", {"size": pd.Series(["height", "weight"])})
    {'size': ['height', 'weight']}
    """
    if isinstance(value, dict):
        return {key: as_argument(name, item) for key, item in value.items()}
    if isinstance(value, list):
        if name in LAYERS:
            raise InputError(
                f"The layers in `{name}` need names, as in list(hidden = ..., output = ...)."
            )
        return [as_argument(name, item) for item in value]
    if not isinstance(value, pd.Series):
        return value

    named = not isinstance(value.index, pd.RangeIndex)
    text = isinstance(value.dtype, pd.StringDtype)
    if name in (*_FILES, "prediction") and text and named and (name in _FILES or len(value) > 1):
        return dict(value)
    if name in _ROW_VALUES and not (text and len(value) == 1):
        return value
    if name == "na_values":
        value = value.dropna()
        if named:
            return {key: _plain(name, codes) for key, codes in value.groupby(level=0)}
    items = _plain(name, value)
    if name.endswith("correction") and items == ["none"]:
        return None
    if name in ("layer", "channels") and len(items) == 1 and isinstance(items[0], int):
        if items[0] < 1:
            raise InputError(f"A position in `{name}` counts from 1.")
        return items[0] - 1
    return items[0] if len(items) == 1 and name != "ids" else items


def _plain(name: str, vector: "pd.Series[Any]") -> list[Any]:
    if vector.isna().any():
        raise InputError(f"`{name}` is or holds NA. Give a value, or leave the argument out.")
    return [
        int(item) if isinstance(item, float) and item.is_integer() else item
        for item in vector.tolist()
    ]


def _with_blocks(arguments: dict[str, Any], blocks: dict[str, list[str]]) -> Any:
    """`groups`, with a group for each term that holds a block: a term of R's in several columns."""
    groups = arguments.get("groups") or {}
    if not isinstance(groups, dict):
        return groups
    made = dict(blocks)
    if "formula" in arguments:
        table = arguments["concepts"]
        names = [*(table[0] if isinstance(table, list) else table), "outcome"]
        owner = {column: label for label, columns in blocks.items() for column in columns}
        made = {}
        for name, factors in Formula(arguments["formula"], names).terms.items():
            if (label := ":".join(owner.get(f.label, f.label) for f in factors)) != name:
                made.setdefault(label, []).append(name)
    merged = {
        name: [part for member in np.ravel(members).tolist() for part in made.pop(member, [member])]
        for name, members in groups.items()
    }
    return merged | made
