"""Results as R's S3 objects, and messages in R's syntax."""

import json
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

import icon_stats
from icon_stats._util.errors import Dialect, speaking
from icon_stats.data.ids import id_text
from icon_stats.data.layers.layer import Layer
from icon_stats.display.text import Summary
from icon_stats.rbridge._wire import S3, Matrix
from icon_stats.results.base import Results, without_rows
from icon_stats.results.storage import to_bytes

# The S3 classes that are not simply Python's names in lower case.
_CLASSES = {
    "CombinedResults": "combined",
    "ErasureResults": "erasure_test",
    "IconResults": "fit",
    "OodResults": "ood_test",
    "PartialR2Results": "partial_r2_test",
    "SubgroupResults": "subgroups",
    "ValidationResults": "validation",
}
_MATRICES = ["importance", "normalized", "direct", "unique", "marginal", "selected", "pvalues"]
_MATRICES += ["units", "channels"]
_METHODS = {"to_frame": "tidy", "conf_int": "confint", "transform": "predict"}

# R holds only a store's path, and a temporary store is deleted with its last Python reference.
_TEMPORARY_STORES: list[Any] = []


class InR(Dialect):
    """R's names and syntax, and rows counted from 1.

    >>> print(InR().option("na_values", {"iq": [-9, 0], "a b": "x"}), InR().function("fit"))
    na_values = list(iq = c(-9, 0), `a b` = "x") icon_fit
    """

    def option(self, name: str, value: object) -> str:
        return f"`{name}`" if value is ... else f"{name} = {self.code(value)}"

    def function(self, name: str) -> str:
        stem, bracket, rest = name.removeprefix("icon_stats.").partition("(")
        is_exported = stem in (*icon_stats.__all__, "save", "report", "difference")
        return (f"icon_{stem}" if is_exported else _METHODS.get(stem, stem)) + bracket + rest

    def position(self, index: int) -> str:
        return str(index + 1)

    def phrase(self, python: str, r: str | None, shell: str | None) -> str:
        return python if r is None else r

    def code(self, value: object) -> str:
        """A value as R writes it."""
        match value:
            case bool():
                return str(value).upper()
            case str():
                return json.dumps(value, ensure_ascii=False)
            case list() | tuple() if value:
                items = ", ".join(map(self.code, value))
                return items if len(value) == 1 else f"c({items})"
            case None | list() | tuple():
                return "NULL"
            case dict():
                pairs = (f"{_name(key)} = {self.code(item)}" for key, item in value.items())
                return f"list({', '.join(pairs)})"
        return "..." if value is ... else str(value)


def _name(key: object) -> str:
    return str(key) if re.fullmatch(r"[A-Za-z][\w.]*", str(key)) else f"`{key}`"


def s3_class(kind: type) -> str:
    """The S3 class of a kind of result."""
    return f"icon_{_CLASSES.get(kind.__name__, kind.__name__.lower())}"


def attributes(kind: Any) -> list[str]:
    """A result's public fields and properties, which are the elements of its S3 object."""
    names = [field.name for field in fields(kind)]
    names += [name for name in dir(kind) if isinstance(getattr(kind, name), property)]
    return [name for name in names if not name.startswith("_") and name != "positions"]


@speaking(InR())
def for_r(value: Any, name: str = "") -> Any:
    """A value with each result, store and layer in it replaced by its R form."""
    match value:
        case Results():
            return _result(value)
        case Summary():
            return value.as_text()
        case icon_stats.Store():
            return _store(value)
        case Layer():
            values = np.asarray(value)
            return Matrix(values[:, None] if values.ndim == 1 else values, value.ids)
        case pd.DataFrame() if name.removesuffix("_raw").removesuffix("_adj") in _MATRICES:
            return _matrix(value)
        case Mapping():
            return {key: for_r(item, name) for key, item in value.items()}
        case list() | tuple():
            return [for_r(item) for item in value]
    return value


def _result(result: Any) -> S3:
    """The result as its ``save`` would write it. R keeps ``with_rows`` for the session only."""
    held, shared = _held(result), without_rows(result)
    keeps_rows = signature(result.save).parameters["rows"].default
    if not keeps_rows and to_bytes(shared) != held["saved"]:
        held = _held(shared) | {"with_rows": held}
    return S3((s3_class(type(result)), "icon_result"), held)


def _held(result: Any) -> dict[str, Any]:
    # An attribute that was not computed raises an AttributeError.
    held = {name: for_r(getattr(result, name, None), name) for name in attributes(type(result))}
    held["saved"] = to_bytes(result)
    if isinstance(result, icon_stats.Leaks):
        held["nobs"] = result.n_test
        if not hasattr(result, "shared"):  # It was saved without its pairs.
            return held | {"frame": pd.DataFrame(), "text": for_r(result.summary())}
        result = _pairs_from_one(result)
    held |= {"frame": result.to_frame(), "text": for_r(result.summary())}
    match result:
        case icon_stats.CombinedResults():
            held["nobs"] = result.runs["nobs"]
        case icon_stats.Eraser():
            held["settings"] = {"id": result._reading["id"]}
        case icon_stats.Exploration() if hasattr(result, "positions"):
            held |= _counted_from_one(result)
        case icon_stats.OodResults() if hasattr(result, "_rows"):
            drawn = {name: result.rows(name) for name in result.sets.index[result.sets["feasible"]]}
            # Python's labels count from 0 where R's row names are automatic. `row` finds them.
            held["rows"] = {
                name: rows.assign(row=rows["row"] + 1).drop(columns="label").reset_index(drop=True)
                for name, rows in drawn.items()
            }
    return held


def _matrix(table: pd.DataFrame) -> Matrix:
    rows = None if isinstance(table.index, pd.RangeIndex) else map(id_text, table.index)
    columns = [":".join(name) if isinstance(name, tuple) else name for name in table.columns]
    return Matrix(table.to_numpy(), rows, columns)


def _counted_from_one(found: Any) -> dict[str, Any]:
    """What an exploration says of rows, of which some only have a position."""
    places = found.positions
    if places.index.name is None and places.index.tolist() == places.tolist():
        found = replace(found, _ids=places.to_frame().set_axis(pd.Index(places.to_numpy() + 1)))
    names = [*found.shares.index, *found.concepts]
    return {
        "patterns": _matrix(found.patterns),
        "scores": _matrix(pd.concat({name: found.scores(name) for name in names}, axis=1)),
        "concepts": found.concepts,
        # As numbers, row names would pick the wrong rows of a data frame.
        "top_rows": pd.DataFrame({name: found.top_rows(name).map(id_text) for name in names}),
        "text": for_r(found.summary()),
    }


def _pairs_from_one(leaks: Any) -> Any:
    """Leaks in which rows without names, whose labels are their positions, count from 1."""
    pairs = leaks._table
    bare = [side for side in ("test", "train") if pairs[side].equals(pairs[f"{side}_row"])]
    return replace(leaks, _table=pairs.assign(**{side: pairs[side] + 1 for side in bare}))


def _store(store: Any) -> S3:
    if store.temporary:
        _TEMPORARY_STORES.append(store)
    layers = {
        name: S3(("icon_layer",), {"path": store.path, "name": name, "dim": layer.shape})
        for name, layer in store.items()
    }
    return S3(("icon_store",), {"path": store.path, "ids": store.ids, "layers": layers})
