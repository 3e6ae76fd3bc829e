"""The layers of a scikit-learn model: a pipeline's steps, an MLP's hidden layers and its scores."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import InputError, arg, call, quoted, unknown_name
from icon_stats._util.progress import progress
from icon_stats.data.layers.layer import as_numbers, is_instance
from icon_stats.networks.batches import row_ids
from icon_stats.networks.recorder import Rows
from icon_stats.networks.sites import Layers, RowsError, Site, choose, parse, readable

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "identity": np.asarray,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda drive: np.maximum(drive, 0),
}
_MLPS = ("MLPClassifier", "MLPRegressor")
_DENSE_VALUES = 2**22  # A sparse layer is made dense this many values at a time.


class Estimator(Protocol):
    """A model with scikit-learn's interface."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...


@dataclass(frozen=True)
class EstimatorLayer:
    """What a part of the model gives. `values` is None where that is not numbers for each row."""

    kind: str
    values: Any
    note: str = ""
    by_default: bool = True


def is_estimator(model: object) -> bool:
    """Whether the model has scikit-learn's interface, as XGBoost's and LightGBM's have too."""
    fits = hasattr(model, "get_params") and hasattr(model, "fit")
    return fits and not isinstance(model, type) and not is_instance(model, "torch.nn", "Module")


def refuse_torch_options(options: Mapping[str, Any], *more: str) -> None:
    """Refuse an option that was given and that an estimator would ignore."""
    for name in ("pool", "token_mask", "forward", "gradients", "checkpoints", "preprocess", *more):
        if options.get(name) is not None and options[name] is not False:
            raise InputError(f"{arg(name)} is for PyTorch models. Leave it out.")


def own_columns(model: Any, data: Any, ids: list[str]) -> Any:
    """The columns that the model was fitted on, in their order, or else all but the `ids`."""
    columns = list(getattr(data, "columns", ()))
    # LightGBM writes a space as an underscore, and takes the columns by position.
    known = {str(c).replace(" ", "_"): c for c in columns} | {c: c for c in columns}
    features = list(getattr(model, "feature_names_in_", ()))
    if not (lacking := [name for name in features if name not in known]) and features:
        return data[[known[name] for name in features]]
    rest = [column for column in columns if column not in ids]
    is_named = rest and isinstance(rest[0], str) and "Column_0" not in features
    if is_named and len(rest) == len(features):
        raise InputError(f"The data lacks the model's columns {quoted(lacking)}.")
    return data[rest] if ids else data


class EstimatorRun:
    """A fitted estimator with its data, which reach it as they would reach ``predict``."""

    def __init__(self, model: Any, data: Any, ids: Any) -> None:
        if isinstance(data, str | os.PathLike | Mapping) or not hasattr(data, "__len__"):
            raise InputError(
                f"Cannot take rows from data of type {type(data).__name__}. Give the table or "
                "array that you would give to the model's predict."
            )
        self.n_rows = data.shape[0] if hasattr(data, "shape") else len(data)
        columns = list(getattr(data, "columns", ()))
        if isinstance(ids, str) and ids not in columns:
            raise unknown_name("column of ids", ids, columns or ["no named columns"])
        self._ids = row_ids(data, data[ids] if isinstance(ids, str) else ids, self.n_rows)
        data = own_columns(model, data, [ids] if isinstance(ids, str) else [])
        self._model, self._data = model, data.tocsr() if sparse.issparse(data) else data

    def layers(self, start: int, stop: int) -> dict[str, EstimatorLayer]:
        """Every layer of these rows, in the order of computation."""
        batch = getattr(self._data, "iloc", self._data)[start:stop]
        inner: dict[str, EstimatorLayer] = {}
        try:
            scores = _walk(self._model, batch, "", inner, last=True)
        except (Warning, MemoryError):
            raise
        except Exception as error:
            cause = " ".join(str(error).strip().splitlines()[:3]).rstrip(".")
            raise InputError(
                f"The model failed with {type(error).__name__}: {cause}. Give a fitted model, and "
                "the data as you would give them to its predict."
            ) from error
        first, last = (f"({word})" if word in inner else word for word in ("input", "output"))
        layers = {first: EstimatorLayer("", batch, by_default=False), **inner, last: scores}
        count = min(stop, self.n_rows) - start
        return {name: _numeric(layer, count) for name, layer in layers.items()}

    def rows(self, layers: Layers, batch_size: int | None) -> Iterator[Rows]:
        """The chosen layers of every row."""
        size = self.n_rows if batch_size is None else check_count("batch_size", batch_size, 1)
        found = self.layers(0, size)
        requests = parse(layers, list(found), (name for name in found if found[name].by_default))
        sites = [Site(name, 1, "") for name in found]
        chosen = choose(requests, sites, dict.fromkeys(found, 1))
        values = readable(chosen, lambda _, site: _values(found, site.module))
        names = {alias: chosen[alias][0].module for alias in values}
        longer = self.layers(0, 2 * size) if size < self.n_rows else found
        for name in names.values():
            # A step that scales by its batch would make each batch's rows another model's.
            one, other = (_dense(_values(run, name)[:1]) for run in (found, longer))
            if one.shape != other.shape or not np.allclose(one, other, 1e-4, 1e-5, equal_nan=True):
                raise InputError(
                    f"A row's values in layer {name!r} depend on the other rows of its batch. "
                    f"Leave {arg('batch_size')} out, so that all rows pass together."
                )
        for start in progress(range(0, self.n_rows, size), "Capturing"):
            found = self.layers(start, start + size) if start else found
            values = {alias: _values(found, name) for alias, name in names.items()}
            step = max(1, _DENSE_VALUES // sum(math.prod(v.shape[1:]) for v in values.values()))
            for row in range(0, count := min(size, self.n_rows - start), step):
                rows = slice(row, min(row + step, count))
                ids = self._ids and self._ids[start + rows.start : start + rows.stop]
                yield ids, {alias: _dense(layer[rows]) for alias, layer in values.items()}, {}


def _walk(
    model: Any, batch: Any, prefix: str, inner: dict[str, EstimatorLayer], *, last: bool
) -> EstimatorLayer:
    """What the model passes on, or its scores if it is `last`. Its layers are put in `inner`."""
    if is_instance(model, "sklearn.frozen", "FrozenEstimator"):
        return _walk(model.estimator, batch, prefix, inner, last=last)
    if hasattr(model, "best_estimator_"):
        return _walk(model.best_estimator_, batch, prefix, inner, last=last)
    if is_instance(model, "sklearn.pipeline", "Pipeline"):
        layer = EstimatorLayer("Pipeline", batch)
        # imbalanced-learn's samplers act only in training.
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        steps = [(name, step) for name, step in steps if not hasattr(step, "fit_resample")]
        for name, step in steps:
            final = last and name == model.steps[-1][0]
            layer = _walk(step, layer.values, f"{prefix}{name}.", inner, last=final)
            # The last step's values are the pipeline's own, and are stored once.
            inner[prefix + name] = replace(layer, by_default=name != steps[-1][0])
        return layer

    kind = type(model).__name__
    method = next((name for name in _methods(model, last) if hasattr(model, name)), None)
    if method is None:
        return EstimatorLayer(kind, None, "gives classes but no scores")
    values = getattr(model, method)(deepcopy(batch))  # With copy=False a step overwrites its input.
    if is_instance(model, "sklearn.compose", "TransformedTargetRegressor"):
        _walk(model.regressor_, batch, prefix, inner, last=True)
    if any(is_instance(model, "sklearn.neural_network", name) for name in _MLPS):
        drive = _hidden_layers(model, batch, prefix, inner)
        if method == "predict_proba":
            return EstimatorLayer(kind, drive, "logits")
    if method == "predict_proba":
        # Of two classes, the first's probability only mirrors the second's.
        if isinstance(values, list):  # One array for each of several outcomes.
            values = np.hstack([task[:, int(task.shape[1] == 2) :] for task in values])
        elif values.shape[1] == 2 and np.allclose(values.sum(axis=1), 1):
            values = values[:, 1:]
    return EstimatorLayer(kind, values, "" if method == "transform" else method)


def _methods(model: Any, last: bool) -> tuple[str, ...]:
    """Where to look for the model's values, best first. Classes and clusters are mere codes."""
    if not last:
        return ("transform",)
    if is_instance(model, "sklearn.base", "RegressorMixin"):
        return ("predict",)
    scores = ("decision_function", "predict_proba")
    if is_instance(model, "sklearn.base", "ClassifierMixin") or hasattr(model, "classes_"):
        return scores
    clusters = is_instance(model, "sklearn.base", "ClusterMixin") or hasattr(model, "labels_")
    return (*scores, "transform") if clusters else (*scores, "predict", "transform")


def _hidden_layers(model: Any, batch: Any, prefix: str, inner: dict[str, EstimatorLayer]) -> Any:
    """Put an MLP's hidden layers in `inner`, and give its last layer before the link."""
    values = batch if sparse.issparse(batch) else np.asarray(batch, model.coefs_[0].dtype)
    *hidden, (slopes, intercepts) = zip(model.coefs_, model.intercepts_, strict=True)
    for number, (weights, biases) in enumerate(hidden, 1):
        values = _ACTIVATIONS[model.activation](values @ weights + biases)
        inner[f"{prefix}hidden{number}"] = EstimatorLayer(model.activation, values)
    return values @ slopes + intercepts


def _numeric(layer: EstimatorLayer, n_rows: int) -> EstimatorLayer:
    """The layer as an array or a sparse matrix with a row for each row, or without values."""
    values = layer.values
    if values is None:
        return layer
    try:
        if isinstance(values, pd.DataFrame) and all(kind.kind in "biuf" for kind in values.dtypes):
            values = values.to_numpy(np.float64, na_value=np.nan)
        values = values.tocsr() if sparse.issparse(values) else as_numbers(values, "")
    except InputError:
        return replace(layer, values=None, note="holds other things than numbers")
    if values.shape[0] != n_rows or 0 in values.shape:
        return replace(layer, values=None, note="has no values for each row")
    return replace(layer, values=values[:, None] if values.ndim == 1 else values)


def _values(found: Mapping[str, EstimatorLayer], name: str) -> Any:
    if found[name].values is None:
        raise RowsError(
            f"Layer {name!r} {found[name].note}. {call('list_layers')} shows the others."
        )
    return found[name].values


def _dense(values: Any) -> NDArray[Any]:
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype)
