"""The one entry point that R calls, through reticulate or rpy2."""

import traceback
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

import icon_stats
from icon_stats._util.errors import IconError, IconWarning, InputError, MissingExtraError
from icon_stats.io.layers.layer import Layer
from icon_stats.rbridge import _wire
from icon_stats.rbridge._arguments import as_argument, check_names, parameters, with_row_numbers
from icon_stats.rbridge._objects import for_r
from icon_stats.results.base import Results
from icon_stats.results.icon_results import IconResults


class _VersionError(IconError):
    pass


def serve(request: dict[str, Any]) -> dict[str, _wire.Node]:
    """Answer a request with a ``value`` or an ``error``, and its ``warnings``.

    An exception is returned and not raised, since each bridge would report it in its own way.
    """
    with warnings.catch_warnings(record=True) as caught:
        # Python would show a warning only the first time that this line causes it.
        warnings.simplefilter("always", IconWarning)
        try:
            response = {"value": _wire.encode(for_r(_run(request)))}
        except Exception as error:
            response = {"error": _wire.encode(_describe(error))}
    return response | {"warnings": _wire.encode([str(warning.message) for warning in caught])}


def _run(request: dict[str, Any]) -> Any:
    if request["version"] != _wire.VERSION:
        raise _VersionError(
            f"The R package iconstats and the Python package icon_stats {icon_stats.__version__} "
            "come from releases that cannot work together. Install both from one clone."
        )
    function = operation(request["operation"], _wire.decode(request["given"]))
    given = _wire.decode(request["arguments"])
    arguments = {name: as_argument(name, value) for name, value in given.items()}
    accepted = parameters(function)
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"`{name}` is NULL, but is needed. Check the name that you passed.")
    if "seed" in request and "seed" in accepted and accepted["seed"].default is None:
        arguments["seed"] = int(request["seed"])
    return function(**with_row_numbers(arguments))


def operation(name: str, options: Iterable[str]) -> Callable[..., Any]:
    """The function behind an operation, once it is known to take these options."""
    function: Callable[..., Any] = _FOR_R_ONLY.get(name) or getattr(icon_stats, name)
    receivers = [function]
    if name in ("validate", "balance_rows"):
        receivers.append(icon_stats.ood_test if name == "validate" else icon_stats.balance)
    elif name == "report":
        from icon_stats.report.html import write_report

        receivers.append(write_report)
    check_names(options, parameters(*receivers))
    return function


def _describe(error: Exception) -> dict[str, str]:
    if isinstance(error, MissingExtraError | _VersionError):
        return {"class": "icon_setup_error", "message": str(error)}
    if isinstance(error, IconError):
        kind = "icon_input_error" if isinstance(error, ValueError) else "icon_error"
        return {"class": kind, "message": str(error)}
    # R cuts a long message short, so the cause goes before the traceback.
    lines = [*traceback.format_exception_only(error), *traceback.format_tb(error.__traceback__)]
    return {"class": "icon_python_error", "message": "".join(lines)}


def _conf_int(result: IconResults, alpha: float) -> pd.DataFrame:
    return result.conf_int(alpha)


def _difference(result: IconResults, first: Any, second: Any, alpha: float) -> "pd.Series[float]":
    return result.difference(first, second, alpha=alpha)


def _summary(result: IconResults, alpha: float, layers: Any = None) -> str:
    return result.summary(layers=layers, alpha=alpha).as_text()


def _report(result: IconResults, path: str, **options: Any) -> object:
    return result.report(path, **options)


def _save(result: Results, path: str) -> None:
    result.save(path)


def _balance_rows(data: pd.DataFrame, **options: Any) -> Any:
    """The positions, from 1, of the rows that `balance` draws, so that R can subset its own."""
    return icon_stats.balance(data.reset_index(drop=True), **options).index.to_numpy() + 1


def _read_layer(layer: Layer) -> _wire.Matrix:
    values = np.asarray(layer)
    return _wire.Matrix(values[:, None] if values.ndim == 1 else values, layer.ids)


_FOR_R_ONLY: dict[str, Callable[..., Any]] = {
    "balance_rows": _balance_rows,
    "conf_int": _conf_int,
    "difference": _difference,
    "read_layer": _read_layer,
    "report": _report,
    "save": _save,
    "summary": _summary,
}
