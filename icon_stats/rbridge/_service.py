"""The one entry point that R calls, through reticulate or rpy2."""

import io
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr
from typing import Any

import numpy as np
import pandas as pd

import icon_stats
from icon_stats._util.errors import IconError, IconWarning, InputError, MissingExtraError
from icon_stats.baselines.result import Comparison
from icon_stats.data.layers.layer import Layer
from icon_stats.rbridge import _wire
from icon_stats.rbridge._arguments import R_ONLY, call, check_names, parameters
from icon_stats.rbridge._objects import for_r
from icon_stats.rbridge._wording import in_r_words
from icon_stats.reliance.results import ValidationResults
from icon_stats.shares.result import IconResults


class _VersionError(IconError):
    pass


def serve(request: dict[str, Any]) -> dict[str, _wire.Node]:
    """Answer a request with a ``value`` or an ``error``, and its ``warnings``.

    An exception is returned and not raised, since each bridge would report it in its own way.
    """
    # Progress bars would end up in a knitted document.
    bars = redirect_stderr(io.StringIO() if "quiet" in request else sys.stderr)
    with warnings.catch_warnings(record=True) as caught, bars:
        # Python would show a warning only the first time that this line causes it.
        warnings.simplefilter("always", IconWarning)
        try:
            value, drew = _run(request)
            response = {"value": _wire.encode(for_r(value)), "drew": _wire.encode(drew)}
        except Exception as error:
            response = {"error": _wire.encode(_describe(error))}
    texts = dict.fromkeys(in_r_words(str(warning.message)) for warning in caught)
    return response | {"warnings": _wire.encode(list(texts))}


def _drew(result: Any) -> bool:
    """Whether a result may depend on its seed."""
    if isinstance(result, IconResults):
        return result.settings["seed"] is not None
    if isinstance(result, Comparison):
        return not {*result.methods} <= {"icon", "marginal_r2", "coefficients", "partial_r2"}
    if isinstance(result, ValidationResults):
        return result.ood is not None and _drew(result.ood)
    return result.seed is not None and getattr(result, "n_boot", None) != 0


def _run(request: dict[str, Any]) -> tuple[Any, bool]:
    """The value, and whether it used the seed that R drew."""
    if request["version"] != _wire.VERSION:
        raise _VersionError(
            f"The R package iconstats and the Python package icon_stats {icon_stats.__version__} "
            "come from releases that cannot work together. Install both from one clone."
        )
    owner = _wire.decode(request["result"]) if "result" in request else None
    given = [name for name in _wire.decode(request["given"]) if name not in R_ONLY]
    function = operation(request["operation"], given, owner)
    arguments = _wire.decode(request["arguments"])
    accepted = parameters(function)
    if request["operation"] == "audit":
        arguments.setdefault("activations", None)
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"`{name}` is NULL or was left out, but is needed. Check its name.")
    seeded = "seed" in request and "seed" in accepted and accepted["seed"].default is None
    if seeded:
        arguments["seed"] = int(request["seed"])
    value = call(function, arguments)
    return value, seeded and _drew(value)


def operation(name: str, options: Iterable[str], result: object = None) -> Callable[..., Any]:
    """A function, or a result's method, once it is known to take these options."""
    function: Callable[..., Any] = _FOR_R_ONLY.get(name) or getattr(result or icon_stats, name)
    receivers = [function]
    if name in ("validate", "balance_rows"):
        receivers.append(icon_stats.ood_test if name == "validate" else icon_stats.balance)
    check_names(options, parameters(*receivers))
    return function


def _describe(error: Exception) -> dict[str, str]:
    if isinstance(error, MissingExtraError | _VersionError):
        return {"class": "icon_setup_error", "message": str(error)}
    if isinstance(error, IconError):
        kind = "icon_input_error" if isinstance(error, ValueError) else "icon_error"
        return {"class": kind, "message": in_r_words(str(error))}
    # R cuts a long message short, so the cause goes before the traceback.
    lines = [*traceback.format_exception_only(error), *traceback.format_tb(error.__traceback__)]
    return {"class": "icon_python_error", "message": "".join(lines)}


def _balance_rows(data: pd.DataFrame, **options: Any) -> Any:
    """The positions, from 1, of the rows that `balance` draws, so that R can subset its own."""
    return icon_stats.balance(data.reset_index(drop=True), **options).index.to_numpy() + 1


def _read_layer(stored: Layer) -> _wire.Matrix:
    values = np.asarray(stored)
    return _wire.Matrix(values[:, None] if values.ndim == 1 else values, stored.ids)


_FOR_R_ONLY: dict[str, Callable[..., Any]] = {
    "balance_rows": _balance_rows,
    "read_layer": _read_layer,
}
