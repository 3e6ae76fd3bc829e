"""What each result holds as an S3 object. The R package's help pages describe these fields."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from icon_stats.baselines.result import TITLES, Comparison
from icon_stats.data.ids import id_text
from icon_stats.data.layers.stored import Store
from icon_stats.display.text import Summary
from icon_stats.patterns.result import Exploration
from icon_stats.rbridge._wire import S3, Matrix
from icon_stats.rbridge._wording import in_r_words
from icon_stats.reliance.results import OodResults
from icon_stats.repair.eraser import Eraser
from icon_stats.results.base import Results
from icon_stats.results.storage import to_bytes
from icon_stats.shares.combined import CombinedResults

# Each result's S3 class, the attributes that become matrices, and those that cross as they are.
_KINDS = {
    "Audit": ("audit", "", "evidence fit prediction_fit validation subgroups exploration metric"),
    "CombinedResults": ("combined", "importance direct unique marginal", "models runs"),
    "Comparison": ("comparison", "", "icon"),
    "Eraser": ("eraser", "", "layer removed kept rank shrinkage needs_labels"),
    "ErasureResults": ("erasure_test", "", "layer removed kept output_sd n_fitted n_random"),
    "Exploration": ("exploration", "units channels", "shares repeating unexplained"),
    "IconResults": (
        "fit",
        "importance importance_raw normalized direct unique marginal selected pvalues pvalues_adj",
        "unexplained rsquared rsquared_adj concepts settings",
    ),
    "OodResults": ("ood_test", "", "significant sets by_class metric reweight"),
    "PartialR2Results": ("partial_r2_test", "", "significant by_class"),
    "SubgroupResults": ("subgroups", "", "significant within calibration by_class"),
    "ValidationResults": ("validation", "", "significant verdicts ood partial_r2"),
}
_PROSE = ("detail", "reason", "verdict")

# R holds only a store's path, and a temporary store is deleted with its last Python reference.
_TEMPORARY_STORES: list[Store] = []


def for_r(value: Any) -> Any:
    """A value with each result and store in it replaced by its S3 form."""
    match value:
        case Results() if type(value).__name__ in _KINDS:
            return _result(value)
        case Store():
            return _store(value)
        case Summary():
            return in_r_words(value.as_text())
        case Mapping():
            return {name: for_r(item) for name, item in value.items()}
        case list() | tuple():
            return [for_r(item) for item in value]
    return value


def _result(result: Results) -> S3:
    kind, matrices, others = _KINDS[type(result).__name__]
    # An attribute that was not computed raises an AttributeError.
    fields = {name: _matrix(getattr(result, name, None)) for name in matrices.split()}
    common = [name for name in ("alpha", "seed") if hasattr(result, name)]
    for name in (*others.split(), *common, "nobs", "outcome"):
        fields[name] = _worded(for_r(getattr(result, name, None)))
    forms = {
        "notes": [in_r_words(note) for note in getattr(result, "notes", ())],
        "frame": _worded(result.to_frame()),
        "text": for_r(result.summary()),
        "saved": to_bytes(result),
    }
    return S3((f"icon_{kind}", "icon_result"), fields | forms | _particular(result))


def _particular(result: Results) -> dict[str, Any]:
    """The fields that R holds in another form than Python does."""
    match result:
        case Comparison():
            tables = {name: getattr(result, name) for name in ("importance", "normalized")}
            titles = pd.Series({method: TITLES[method] for method in result.methods})
            return {
                name: {method: _matrix(table) for method, table in by_method.items()}
                for name, by_method in tables.items()
            } | {"titles": titles}
        case CombinedResults():
            return {"nobs": result.runs["nobs"]}
        case Eraser():
            return {"settings": {"id": result._reading["id"]}}
        case Exploration():
            return _counted_from_one(result)
        case OodResults():
            return {"rows": _drawn_rows(result)}
    return {}


def _worded(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.assign(**{name: _worded(value[name]) for name in _PROSE if name in value})
    is_prose = isinstance(value, pd.Series) and value.name in _PROSE
    return value.map(in_r_words, na_action="ignore") if is_prose else value


def _matrix(table: pd.DataFrame | None) -> Any:
    if table is None:
        return None
    rows = None if isinstance(table.index, pd.RangeIndex) else map(id_text, table.index)
    columns = [":".join(name) if isinstance(name, tuple) else name for name in table.columns]
    return Matrix(table.to_numpy(), rows, columns)


def _drawn_rows(test: OodResults) -> dict[str, pd.DataFrame]:
    tables = {concept: test.rows(concept) for concept in test.sets.index[test.sets["feasible"]]}
    # Python's labels count from 0 where R's row names are automatic, and `row` finds them anyway.
    return {
        concept: rows.assign(row=rows["row"] + 1).drop(columns="label").reset_index(drop=True)
        for concept, rows in tables.items()
    }


def _counted_from_one(found: Exploration) -> dict[str, Any]:
    """What names rows, columns or channels, of which some only have a position."""
    places = found.positions
    if places.index.name is None and places.index.tolist() == places.tolist():
        found = replace(found, _ids=places.to_frame().set_axis(pd.Index(places.to_numpy() + 1)))
    text = for_r(found.summary())
    if found.channels is not None or isinstance(found.units.index, pd.RangeIndex):
        text = re.sub(r"\b\d+(?= \(\d\.\d{3}\))", lambda place: str(int(place[0]) + 1), text)
    names = [*found.shares.index, *found.concepts]
    return {
        "patterns": _matrix(found.patterns),
        "scores": _matrix(pd.concat({name: found.scores(name) for name in names}, axis=1)),
        # As numbers, row names would pick the wrong rows of a data frame.
        "top_rows": pd.DataFrame({name: found.top_rows(name).map(id_text) for name in names}),
        "text": text,
    }


def _store(store: Store) -> S3:
    if store.temporary:
        _TEMPORARY_STORES.append(store)
    layers = {
        name: S3(("icon_layer",), {"path": store.path, "name": name, "dim": layer.shape})
        for name, layer in store.items()
    }
    return S3(("icon_store",), {"path": store.path, "ids": store.ids, "layers": layers})
