"""Use icon_stats on R's data from Python, through rpy2.

Each function of `icon_stats` has a namesake here, such as ``rbridge.fit`` and ``rbridge.audit``.
It takes the same arguments, any of which may be an R object, and returns the same Python result.
`to_r` turns a result into the S3 object of the R package, and `expose` lets an R script call the
R package's functions. The R package need not be installed. Importing this module does not start R.

Examples
--------
>>> from rpy2.robjects import r
>>> from icon_stats import rbridge
>>> result = rbridge.fit(r("as.matrix(iris[1:4])"), r("iris"), formula=r("~ Species"))
>>> round(float(result.rsquared["layer"]), 3)
0.722
"""

from collections.abc import Callable
from functools import cache, wraps
from inspect import signature
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

import icon_stats
from icon_stats._util.errors import IconError, InputError, require
from icon_stats.rbridge import _wire
from icon_stats.rbridge._objects import for_r
from icon_stats.rbridge._service import as_argument, call, serve

_INTEGER_NA = np.iinfo(np.int32).min
_NAMESAKES = [name for name in icon_stats.__all__ if name[0].islower()]

__all__ = ["expose", "from_r", "to_r"]
__all__ += _NAMESAKES


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _NAMESAKES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    function = getattr(icon_stats, name)

    @wraps(function)
    def on_r_objects(*arguments: Any, **options: Any) -> Any:
        placed = signature(function).bind_partial(*arguments).arguments
        return _call_with(function, dict(**placed, **options))

    return on_r_objects


def from_r(value: Any) -> Any:
    """Convert an R object, keeping its missing values, levels and names.

    Parameters
    ----------
    value : rpy2 object

    Returns
    -------
    object
        A data frame or a matrix with dimnames gives a DataFrame; a bare matrix or array, a
        read-only NumPy view; a vector, a Series; a list, a list or dictionary; a formula, its
        text; and a result of the R package, the Python result.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> from_r(r("c(1L, NA)")).tolist()
    [1, <NA>]
    """
    return _from_r(value, "the R object")


def to_r(value: object) -> Any:
    """Convert a result to the R package's S3 object, or data to its R form.

    Parameters
    ----------
    value : object
        A result, a store, a DataFrame, a Series, an array, a scalar, or a list or dictionary of
        those.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> result = to_r(icon_stats.fit([1.0, 3.0, 2.0, 5.0], {"age": [20, 40, 35, 70]}))
    >>> list(result.rclass), r["nobs"](result)[0]
    (['icon_fit', 'icon_result'], 4)
    """
    decoded = _decoded(for_r(value))
    with require("rpy2.robjects", "r").default_converter.context() as plain:
        return plain.rpy2py(decoded)


def expose() -> None:
    """Make `icon_fit` and the R package's other functions available to the embedded R.

    They run in this Python process. Calling this again does no harm.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> expose()
    >>> r("nobs(icon_fit(iris[1:4], iris, formula = ~ Species))")[0]
    150
    """
    _package()["attach_exports"](_server())


@cache
def _rinterface() -> ModuleType:
    """rpy2's low level, which converts nothing by itself, whatever rules the user has set."""
    try:
        require("rpy2.robjects", "r")  # Importing it starts R.
    except (OSError, RuntimeError, ValueError) as error:
        raise IconError(
            f"rpy2 could not start R ({error}). Put R on the PATH, or set R_HOME."
        ) from error
    return require("rpy2.rinterface", "r")


def _is_r_object(value: object) -> bool:
    """Whether rpy2 made this value. Asking does not start R."""
    return any(kind.__module__.startswith("rpy2.") for kind in type(value).__mro__)


@cache
def _package() -> Any:
    """The R package's functions, read from its source, so that it need not be installed."""
    here = Path(__file__).parent
    bundled = here / "iconstats"
    source = bundled if (bundled / "R").is_dir() else here.parents[1] / "r-wrapper"
    ri = _rinterface()
    load = ri.evalr((here / "embed.R").read_text(encoding="utf-8"))
    return load(ri.StrSexpVector([str(source)]))


@cache  # R holds only a weak reference to a Python function.
def _server() -> Any:
    """The R function that answers the R package's requests in this Python."""
    return _rinterface().rternalize(lambda request: _write(serve(_read(request))))


def _from_r(value: Any, where: str) -> Any:
    """Decode an R value, as the R package would send it."""
    # R evaluates the arguments of a call, and a formula is code, so the value goes in a list.
    boxed = _rinterface().ListSexpVector([value])
    return _wire.decode(_read(_package()["try_encode"](boxed, _write(where))))


def _decoded(value: object) -> Any:
    return value if _is_r_object(value) else _package()["decode"](_write(_wire.encode(value)))


def _call_with(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    """Call a function as the R package would have, had it been given these arguments."""
    given = {name: _with_r_missing(value) for name, value in given.items()}
    accepted = list(signature(function).parameters)
    place = "concepts" if accepted[1:2] == ["concepts"] else "data"
    r_rows, formula = _is_r_object(given.get(place)), given.get("formula")
    if r_rows or _is_r_object(formula) or (isinstance(formula, str) and "~" in formula):
        given = _prepared(given, place, as_columns="formula" not in accepted)
    return call(function, given, _converted, r_rows=r_rows)


def _prepared(given: dict[str, Any], place: str, *, as_columns: bool) -> dict[str, Any]:
    """Let R evaluate the formula, and read what only it can read in its own table."""
    ri = _rinterface()
    table: Any = given.get(place)
    sent = {name: value for name, value in given.items() if _is_r_object(value) or _is_plain(value)}
    is_pandas = isinstance(table, pd.DataFrame)
    if is_pandas and _is_r_object(given.get("formula")):
        sent[place] = table.reset_index(drop=True)
    if isinstance(given.get("outcome"), pd.Series):
        sent["outcome"] = given["outcome"].to_numpy()
    arguments = ri.ListSexpVector([_decoded(value) for value in sent.values()])
    arguments.names = ri.StrSexpVector(list(sent))
    answer = _package()["try_prepared"](arguments, _write(place), ri.BoolSexpVector([as_columns]))
    if answer.typeof == ri.RTYPES.STRSXP:
        raise InputError(answer[0])
    changes = dict(zip(answer.names if len(answer) else (), answer, strict=True))
    if is_pandas and place in changes:
        columns = _from_r(changes[place], f"`{place}`").set_axis(table.index)
        known = set(map(str, table))
        table = table[[name for name in table if not as_columns or str(name) in columns]]
        changes[place] = table.assign(**{n: columns[n] for n in columns if n not in known})
    return {name: value for name, value in (given | changes).items() if value is not ri.NULL}


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float)


def _converted(name: str, value: Any) -> Any:
    if _is_r_object(value):
        return as_argument(name, _from_r(value, f"`{name}`"))
    if isinstance(value, dict):
        return {key: _converted(name, item) for key, item in value.items()}
    if isinstance(value, list | tuple) and any(map(_is_r_object, value)):
        return [_converted(name, item) for item in value]
    return value


def _with_r_missing(value: Any) -> Any:
    """Data that rpy2 has converted already, with its stand-ins for NA made missing."""
    if isinstance(value, dict):
        return {key: _with_r_missing(item) for key, item in value.items()}
    if isinstance(value, pd.DataFrame) and any(t in (object, np.int32) for t in value.dtypes):
        return pd.concat([_with_r_missing(column) for _, column in value.items()], axis=1)
    if isinstance(value, pd.Series) and value.dtype == np.int32:
        return value.astype("Int32").mask(value == _INTEGER_NA)
    if isinstance(value, pd.Series) and value.dtype == object:
        return value.mask(value.map(_is_r_object).astype(bool), None)
    if isinstance(value, np.ndarray) and value.dtype == np.int32 and _INTEGER_NA in value:
        return np.where(value == _INTEGER_NA, np.nan, value)
    return value


def _read(value: Any) -> Any:
    ri = _rinterface()
    match value.typeof:
        case ri.RTYPES.VECSXP:
            items = [_read(item) for item in ri.ListSexpVector(value)]
            names = ri.baseenv["names"](value)
            return items if names is ri.NULL else dict(zip(names, items, strict=True))
        case ri.RTYPES.STRSXP:
            return value[0]
        case ri.RTYPES.CLOSXP:
            return lambda node: _read(ri.SexpClosure(value)(_write(node)))
        case ri.RTYPES.RAWSXP:
            return np.asarray(value).tobytes() if len(value) else b""
        case ri.RTYPES.REALSXP | ri.RTYPES.INTSXP:
            return np.asarray(_ArrayView(value))
    raise InputError("An object made by reticulate cannot be passed through rpy2.")


class _ArrayView:
    """A read-only view of an R array that keeps the array alive, which rpy2's own does not."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._view = np.asarray(array) if len(array) else np.empty(tuple(array.do_slot("dim")))
        interface = self._view.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], True)}


def _write(node: Any) -> Any:
    ri = _rinterface()
    match node:
        case dict():
            fields = _write(list(node.values()))
            fields.names = ri.StrSexpVector(list(node))
            return fields
        case list():
            return ri.ListSexpVector([_write(item) for item in node])
        case str():
            return ri.StrSexpVector([node])
        case bytearray():
            return ri.ByteSexpVector.from_memoryview(memoryview(node))
    array = ri.FloatSexpVector.from_memoryview(memoryview(node.ravel(order="F")))
    array.do_slot_assign("dim", ri.IntSexpVector(node.shape))
    return array
