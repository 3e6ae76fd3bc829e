"""The arguments of a call from Python, any of which may be an R object."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from icon_stats.rbridge import _embedded
from icon_stats.rbridge._arguments import (
    as_argument,
    call,
    parameters,
    takes_layers,
    with_r_missing,
)
from icon_stats.rbridge._embedded import is_r_object


def call_with(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    """Call a function as the R package would have, had it been given these arguments."""
    given = {name: _mended(value) for name, value in given.items()}
    place = "concepts" if takes_layers(function) else "data"
    from_r, formula = is_r_object(given.get(place)), given.get("formula")
    if from_r or is_r_object(formula) or (isinstance(formula, str) and "~" in formula):
        given = _prepared(given, place, "formula" not in parameters(function))
    return call(function, given, _converted, r_rows=from_r)


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mended(item) for key, item in value.items()}
    return value if is_r_object(value) else with_r_missing(value)


def _prepared(given: dict[str, Any], place: str, as_columns: bool) -> dict[str, Any]:
    """Let R evaluate the formula, and read what only it can read in its own table."""
    table: Any = given.get(place)
    sent = {name: value for name, value in given.items() if is_r_object(value) or _is_plain(value)}
    is_pandas = isinstance(table, pd.DataFrame)
    if is_pandas and is_r_object(given.get("formula")):
        sent[place] = table.reset_index(drop=True)
    if isinstance(given.get("outcome"), pd.Series):
        sent["outcome"] = given["outcome"].to_numpy()
    changes = _embedded.prepared(sent, place, as_columns=as_columns)
    if is_pandas and place in changes:
        columns = _embedded.from_r(changes[place], f"`{place}`").set_axis(table.index)
        known = set(map(str, table))
        table = table[[name for name in table if not as_columns or str(name) in columns]]
        changes[place] = table.assign(**{n: columns[n] for n in columns if n not in known})
    changed = given | changes
    return {name: value for name, value in changed.items() if name != "formula" or not as_columns}


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float)


def _converted(name: str, value: Any) -> Any:
    if is_r_object(value):
        return as_argument(name, _embedded.from_r(value, f"`{name}`"))
    if isinstance(value, dict):
        return {key: _converted(name, item) for key, item in value.items()}
    if isinstance(value, list | tuple) and any(map(is_r_object, value)):
        return [_converted(name, item) for item in value]
    return value
