"""Carry nodes of `_wire` to and from the R that rpy2 embeds.

This keeps to rpy2's low level, which converts nothing by itself, whatever rules the user has
switched on.
"""

from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from icon_stats._util.errors import IconError, InputError, require
from icon_stats.rbridge import _wire

_HERE = Path(__file__).parent


@cache
def _rinterface() -> ModuleType:
    try:
        require("rpy2.robjects", "r")  # Importing it starts R.
    except (OSError, RuntimeError, ValueError) as error:
        raise IconError(
            f"rpy2 could not start R ({error}). Put R on the PATH, or set R_HOME."
        ) from error
    return require("rpy2.rinterface", "r")


def is_r_object(value: object) -> bool:
    """Whether rpy2 made this value. Asking does not start R."""
    return any(kind.__module__.startswith("rpy2.") for kind in type(value).__mro__)


@cache
def package() -> Any:
    """The R package's functions, read from its source, so that it need not be installed."""
    bundled = _HERE / "iconstats"
    source = bundled if (bundled / "R").is_dir() else _HERE.parents[1] / "r-wrapper"
    ri = _rinterface()
    load = ri.evalr((_HERE / "embed.R").read_text(encoding="utf-8"))
    return load(ri.StrSexpVector([str(source)]))


def from_r(value: Any, where: str) -> Any:
    """Decode an R value, as the R package would send it."""
    ri = _rinterface()
    return _wire.decode(_read(package()["try_encode"](_quoted(value), ri.StrSexpVector([where]))))


def prepared(arguments: dict[str, Any], place: str, *, as_columns: bool) -> dict[str, Any]:
    """The arguments that R's ``prepared`` changes, as R objects, or None for one to leave out."""
    ri = _rinterface()
    given = ri.ListSexpVector(
        [value if is_r_object(value) else _decoded(value) for value in arguments.values()]
    )
    given.names = ri.StrSexpVector(list(arguments))
    answer = package()["try_prepared"](
        given, ri.StrSexpVector([place]), ri.NULL, ri.BoolSexpVector([as_columns])
    )
    if answer.typeof == ri.RTYPES.STRSXP:
        raise InputError(answer[0])
    changes = zip(answer.names if len(answer) else (), answer, strict=True)
    return {name: None if value is ri.NULL else value for name, value in changes}


def _decoded(value: object) -> Any:
    return package()["decode"](_write(_wire.encode(value)))


def _quoted(value: Any) -> Any:
    # R evaluates the arguments of a call, and a formula is code.
    return _rinterface().ListSexpVector([value])


def to_r(value: object) -> Any:
    """Make an R value, as the R package would receive it."""
    decoded = _decoded(value)
    with require("rpy2.robjects", "r").default_converter.context() as plain:
        return plain.rpy2py(decoded)


def attach() -> None:
    """Put the R package's functions on R's search path, served by this Python."""
    from icon_stats.rbridge._service import serve

    if not _SERVERS:
        _SERVERS.append(_rinterface().rternalize(lambda request: _write(serve(_read(request)))))
    package()["attach_exports"](_SERVERS[0])


# R holds only a weak reference to a Python function.
_SERVERS: list[Any] = []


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
