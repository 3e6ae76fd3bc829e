"""Running a user's model over their data, as they are or edited."""

import os
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from icon_stats._util.errors import InputError, Notes
from icon_stats.core.types import Floats
from icon_stats.data.cohort import require_columns
from icon_stats.data.layers.layer import as_numbers, is_instance
from icon_stats.data.layers.stored import Store
from icon_stats.data.sample import class_names
from icon_stats.data.store.writer import StoreWriter
from icon_stats.networks._torch import map_tensors, same_values, tensors, torch
from icon_stats.networks.batches import Batches, as_batches, row_ids
from icon_stats.networks.estimators import own_columns, refuse_torch_options
from icon_stats.networks.network import Network, evaluating
from icon_stats.networks.recorder import Recorder


class Run(NamedTuple):
    """Outputs (n, k); the model's own decisions, if it makes any; and whether outputs rank rows."""

    values: Floats
    calls: Any = None
    are_scores: bool = True


def is_network(model: object) -> bool:
    """Whether this is a PyTorch model, an exported one or the path of one."""
    kinds = [("torch.nn", "Module"), ("torch.export", "ExportedProgram")]
    return isinstance(model, str | os.PathLike) or any(is_instance(model, *k) for k in kinds)


class NetworkRunner:
    """A PyTorch model with its data. `options` are those of `capture`, and ``output``."""

    def __init__(self, model: Any, data: Any, options: Mapping[str, Any], notes: Notes) -> None:
        ids, self._options, self._notes = options["ids"], options, notes
        self._key = ids if isinstance(ids, str) else None
        self.network = Network(model, options["forward"], self._key)
        self._batches = as_batches(data, self.network, options, notes)
        self.ids = self._batches.ids

    def store(self, layers: Mapping[str, str], pool: Any = None, edit: Any = None) -> Store:
        """One pass over the data, for these layers."""
        network, options = self.network, {**self._options, "pool": pool}
        # The trial rows stay as they are, since an edit may be random or count its batches.
        batches, edited = self._edited(edit)
        with StoreWriter(None) as writer, evaluating(network.model):
            recorder = Recorder(network, batches, network.requests(layers), options, self._notes)
            for ids, values, _ in recorder.rows({}, self._key, edited):
                writer.append(values, ids=ids)
            return writer.finish()

    def __call__(self, edit: Any = None) -> Run:
        found = self.store({"output": self._options["output"] or self.network.output}, edit=edit)
        self.ids = _same_rows(self.ids, found.ids)
        return Run(_rows(found["output"], self._batches.n_rows))

    def is_idle(self, edit: Any) -> bool:
        """Whether the edit leaves every input as it was."""
        source, edited = self._edited(edit)
        pairs = zip(self._batches, edited, strict=True)
        return all(same_values(self._input(a), self._input(b, source)) for a, b in pairs)

    def _edited(self, edit: Any) -> tuple[Batches, Iterator[Any]]:
        if edit is None or callable(edit):
            return self._batches, (self._apply(edit, b) if edit else b for b in self._batches)
        options = {**self._options, "ids": self._key, "batch_size": self._batches.size}
        batches = as_batches(edit, self.network, options, self._notes)
        _same_count(self._batches.n_rows, batches.n_rows)
        return batches, (batch for batch in batches)

    def _input(self, batch: Any, source: Batches | None = None) -> Any:
        """Of a dataset's (x, y), the x, unless a function of the user's takes the whole batch."""
        whole = (source or self._batches).spread or self._options["forward"] is not None
        return batch if whole or not isinstance(batch, tuple | list) else batch[0]

    def _apply(self, edit: Callable[[Any], Any], batch: Any) -> Any:
        old = self._input(batch)
        new = _applied(edit, map_tensors(old, lambda _, tensor: tensor.clone()))
        new = torch.from_numpy(new.copy()) if isinstance(new, np.ndarray) else new
        _same_count(*(next((len(t) for _, t in tensors(x) if t.ndim), 0) for x in (old, new)))
        return new if old is batch else [new, *batch[1:]]


class FunctionRunner:
    """An estimator or a function, which gets all rows at once, and never the user's own copy."""

    def __init__(self, model: Any, data: Any, options: Mapping[str, Any]) -> None:
        refuse_torch_options(options, "layer", "output", "batch_size")
        if not (callable(model) or hasattr(model, "predict") or hasattr(model, "predict_proba")):
            raise InputError(
                "The model must be a PyTorch model, an estimator or a function; got a "
                f"{type(model).__name__}."
            )
        ids, self._model, self._data = options["ids"], model, data
        self._key = [ids] if isinstance(ids, str) else []
        require_columns(self._key, getattr(data, "columns", ()))
        is_repeated = isinstance(data, pd.DataFrame | pd.Series) and not data.index.is_unique
        ids, self._n = data[ids] if self._key else ids, _count(data)
        self.ids = None if is_repeated and ids is None else row_ids(data, ids, self._n)

    def __call__(self, edit: Any = None) -> Run:
        model, n, data = self._model, self._n, self._edited(edit)
        if isinstance(data, pd.DataFrame):
            data = own_columns(model, data, self._key)
        methods = [m for m in ("predict_proba", "decision_function") if hasattr(model, m)]
        if not hasattr(model, "classes_") or not hasattr(model, "predict"):
            predict = getattr(model, (*methods, "predict")[0], model)
            values = as_numbers(predict(deepcopy(data)), "the model's output")
            is_label = values.dtype.kind in "biu" and values.size == n
            return Run(_rows(values, n), class_names(pd.Series(values.flat)) if is_label else None)
        # A classifier may have a threshold of its own.
        calls = class_names(pd.Series(model.predict(deepcopy(data))))
        chosen = calls[:, None] == class_names(pd.Series(model.classes_))
        values = _rows(getattr(model, methods[0])(deepcopy(data)) if methods else chosen, n)
        # A decision function may have a column for each pair of classes, which picks none.
        picks = values.shape == chosen.shape and np.mean(values.argmax(1) == chosen.argmax(1)) > 0.9
        fits = picks or values.shape[1] == 1 or "predict_proba" in methods
        return Run(values, calls, bool(methods and fits))

    def is_idle(self, edit: Any) -> bool:
        """Whether the edit leaves every value as it was."""
        return _equal(self._data, self._edited(edit))

    def _edited(self, edit: Any) -> Any:
        if edit is None:
            return self._data
        data = _applied(edit, deepcopy(self._data)) if callable(edit) else edit
        _same_count(self._n, _count(data))
        if all(isinstance(each, pd.DataFrame | pd.Series) for each in (data, self._data)):
            _same_rows(
                *(list(x[self._key[0]] if self._key else x.index) for x in (data, self._data))
            )
        return data


def _applied(edit: Callable[[Any], Any], copy: Any) -> Any:
    """An edit that works in place may return nothing."""
    return copy if (found := edit(copy)) is None else found


def _count(data: Any) -> int:
    if isinstance(data, Mapping | tuple) and data:
        return _count(next(iter(data.values() if isinstance(data, Mapping) else data)))
    if isinstance(data, str) or not hasattr(data, "__len__") or getattr(data, "ndim", 1) == 0:
        raise InputError(f"Cannot take rows from a {type(data).__name__}. Give a table or array.")
    return int(data.shape[0]) if hasattr(data, "shape") else len(data)


def _equal(old: Any, new: Any) -> bool:
    if isinstance(old, Mapping | tuple):
        keys = old if isinstance(old, Mapping) else range(len(old))
        return all(_equal(old[key], new[key]) for key in keys)
    if sparse.issparse(old) and sparse.issparse(new):
        return bool(old.shape == new.shape and not (old != new).nnz)
    old, new = np.asarray(old), np.asarray(new)
    gaps = pd.isna(old)
    return np.array_equal(gaps, pd.isna(new)) and np.array_equal(old[~gaps], new[~gaps])


def _same_count(old: int, new: int) -> None:
    if new != old:
        raise InputError(
            f"The edit gives {new:,} rows for {old:,}. It must keep every row, in its place."
        )


def _same_rows(old: Any, new: Any) -> Any:
    if old and new and old != new and set(old) == set(new):
        raise InputError("The edited rows are in another order. Keep every row in its place.")
    return old or new


def _rows(output: Any, n: int) -> Floats:
    values = as_numbers(output, "the model's output").astype(np.float64)
    if len(values) != n:
        raise InputError(f"The model gave {len(values):,} rows for {n:,}, not one for each.")
    if not np.isfinite(values).all():
        raise InputError("The model's output has NaN or infinite values. Check its inputs.")
    return values.reshape(n, -1)
