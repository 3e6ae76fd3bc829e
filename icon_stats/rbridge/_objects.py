"""What each result holds as an S3 object. The R package's help pages describe these fields."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from icon_stats.io.ids import id_text
from icon_stats.io.store.reader import Store
from icon_stats.rbridge._wire import S3, Matrix
from icon_stats.rbridge._wording import in_r_words
from icon_stats.report.text import Summary
from icon_stats.results.base import Results
from icon_stats.results.comparison import TITLES, Comparison
from icon_stats.results.exploration import Exploration
from icon_stats.results.icon_results import IconResults
from icon_stats.results.storage import to_bytes
from icon_stats.results.validation import OodResults, PartialR2Results, ValidationResults

# R holds only a store's path, and a temporary store is deleted with its last Python reference.
_TEMPORARY_STORES: list[Store] = []


def for_r(value: Any) -> Any:
    """A value with each result and store in it replaced by its S3 form."""
    match value:
        case IconResults():
            return _result("icon_fit", value, _fit_fields(value))
        case Comparison():
            return _result("icon_comparison", value, _comparison_fields(value))
        case OodResults():
            fields = _attributes(value, "significant", "sets", "metric", "alpha", "seed")
            return _result("icon_ood_test", value, {**fields, "rows": _drawn_rows(value)})
        case PartialR2Results():
            fields = _attributes(value, "significant", "alpha")
            return _result("icon_partial_r2_test", value, fields)
        case ValidationResults():
            fields = _attributes(value, "significant", "ood", "partial_r2", "alpha", "seed")
            verdicts = value.verdicts.map(in_r_words)
            return _result("icon_validation", value, {**fields, "verdicts": verdicts})
        case Exploration():
            return _exploration(value)
        case Store():
            return _store(value)
        case Summary():
            return in_r_words(value.as_text())
        case Mapping():
            return {name: for_r(item) for name, item in value.items()}
        case list() | tuple():
            return [for_r(item) for item in value]
    return value


def _result(kind: str, result: Results, fields: Mapping[str, object]) -> S3:
    """`fields`, and what every result has unless `fields` gives it another way."""
    shared = {name: getattr(result, name, None) for name in ("nobs", "outcome")}
    forms = {
        "notes": [in_r_words(note) for note in getattr(result, "notes", ())],
        "frame": _worded(result.to_frame()),
        "text": for_r(result.summary()),
        "saved": to_bytes(result),
    }
    return S3((kind, "icon_result"), {**fields, **shared, **forms, **fields})


def _worded(table: pd.DataFrame) -> pd.DataFrame:
    prose = [name for name in ("reason", "verdict") if name in table]
    return table.assign(**{name: table[name].map(in_r_words, na_action="ignore") for name in prose})


def _matrix(table: pd.DataFrame) -> Matrix:
    rows = None if isinstance(table.index, pd.RangeIndex) else map(id_text, table.index)
    return Matrix(table.to_numpy(), rows, table.columns)


def _attributes(result: Results, *names: str) -> dict[str, Any]:
    return {name: for_r(getattr(result, name)) for name in names}


def _fit_fields(fit: IconResults) -> dict[str, object]:
    tables = ("importance", "importance_raw", "normalized", "unique", "marginal")
    tested = fit.settings["n_perm"] > 0
    return {
        **{name: _matrix(getattr(fit, name)) for name in tables},
        "pvalues": _matrix(fit.pvalues) if tested else None,
        "pvalues_adj": _matrix(fit.pvalues_adj) if tested else None,
        **_attributes(fit, "unexplained", "rsquared", "rsquared_adj", "concepts", "settings"),
    }


def _comparison_fields(comparison: Comparison) -> dict[str, object]:
    def by_method(tables: Mapping[str, pd.DataFrame]) -> dict[str, Matrix]:
        return {method: _matrix(table) for method, table in tables.items()}

    return {
        "importance": by_method(comparison.importance),
        "normalized": by_method(comparison.normalized),
        "titles": pd.Series({method: TITLES[method] for method in comparison.methods}),
        **_attributes(comparison, "icon", "seed"),
    }


def _drawn_rows(test: OodResults) -> dict[str, pd.DataFrame]:
    tables = {concept: test.rows(concept) for concept in test.sets.index[test.sets["feasible"]]}
    # Python's labels count from 0 where R's row names are automatic, and `row` finds them anyway.
    return {
        concept: rows.assign(row=rows["row"] + 1).drop(columns="label").reset_index(drop=True)
        for concept, rows in tables.items()
    }


def _exploration(found: Exploration) -> S3:
    """Rows, columns and channels that only have a position are counted from 1."""
    shown, places = found, found.positions
    if places.index.name is None and places.index.tolist() == places.tolist():
        shown = replace(found, _ids=places.to_frame().set_axis(places.index + 1))
    text = for_r(shown.summary())
    if found.channels is not None or isinstance(found.units.index, pd.RangeIndex):
        text = re.sub(r"\b\d+(?= \(\d\.\d{3}\))", lambda place: str(int(place[0]) + 1), text)
    names = [*found.shares.index, *found.concepts]
    scores = pd.concat({name: shown.scores(name) for name in names}, axis=1)
    fields = {
        "patterns": _matrix(shown.patterns),
        "scores": _matrix(scores),
        "top_rows": pd.DataFrame({name: shown.top_rows(name) for name in names}),
        "units": _matrix(found.units),
        "channels": None if found.channels is None else _matrix(found.channels),
        "text": text,
    }
    named = _attributes(found, "shares", "repeating", "unexplained", "seed")
    return _result("icon_exploration", found, fields | named)


def _store(store: Store) -> S3:
    if store.temporary:
        _TEMPORARY_STORES.append(store)
    layers = {
        name: S3(("icon_layer",), {"path": store.path, "name": name, "dim": layer.shape})
        for name, layer in store.items()
    }
    return S3(("icon_store",), {"path": store.path, "ids": store.ids, "layers": layers})
