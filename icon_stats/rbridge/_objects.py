"""What each result holds as an S3 object. The R package's help pages describe these fields."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from icon_stats.io.store.reader import Store
from icon_stats.rbridge._wire import S3, Matrix
from icon_stats.results.base import Results
from icon_stats.results.comparison import TITLES, Comparison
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
            names = ("significant", "verdicts", "ood", "partial_r2", "alpha", "seed")
            return _result("icon_validation", value, _attributes(value, *names))
        case Store():
            return _store(value)
        case Mapping():
            return {name: for_r(item) for name, item in value.items()}
        case list() | tuple():
            return [for_r(item) for item in value]
    return value


def _result(kind: str, result: Results, fields: Mapping[str, object]) -> S3:
    shared = _attributes(result, "nobs", "outcome", "notes")
    forms = {
        "frame": result.to_frame(),
        "text": result.summary().as_text(),
        "saved": to_bytes(result),
    }
    return S3((kind, "icon_result"), {**fields, **shared, **forms})


def _matrix(table: pd.DataFrame) -> Matrix:
    return Matrix(table.to_numpy(), table.index, table.columns)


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


def _store(store: Store) -> S3:
    if store.temporary:
        _TEMPORARY_STORES.append(store)
    layers = {
        name: S3(("icon_layer",), {"path": store.path, "name": name, "dim": layer.shape})
        for name, layer in store.items()
    }
    return S3(("icon_store",), {"path": store.path, "ids": store.ids, "layers": layers})
