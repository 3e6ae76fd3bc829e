"""`capture`: from a model and data to a store of activations. `list_layers`: what it offers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np
import pandas as pd

from icon_stats._util.errors import Notes, call, position, warned
from icon_stats.data.layers.stored import Store
from icon_stats.data.options import FilePath, Names
from icon_stats.data.store.writer import StoreWriter
from icon_stats.networks._torch import torch
from icon_stats.networks.batches import Batches, as_batches
from icon_stats.networks.checkpoints import Checkpoints, checkpoints_loaded
from icon_stats.networks.estimators import (
    Estimator,
    EstimatorRun,
    is_estimator,
    refuse_torch_options,
)
from icon_stats.networks.network import Forward, Network, evaluating
from icon_stats.networks.pictures import Preprocess
from icon_stats.networks.pooling import Pool, TokenMask
from icon_stats.networks.recorder import Gradients, Recorder, Rows
from icon_stats.networks.sites import Layers, full_names
from icon_stats.networks.survey import Survey

_ESTIMATOR_ROWS = 32
_Listing = dict[str, tuple[str, tuple[int, ...] | None, str]]


def capture(
    model: torch.nn.Module | torch.export.ExportedProgram | FilePath | Estimator,
    data: object,
    layers: Layers = None,
    *,
    ids: Iterable[object] | str | None = None,
    out: FilePath | None = None,
    batch_size: int | None = None,
    preprocess: Preprocess = None,
    pool: Pool = None,
    token_mask: TokenMask = None,
    forward: Forward | None = None,
    gradients: Gradients = False,
    checkpoints: Checkpoints | None = None,
    as_is: Names | bool = (),
) -> Store:
    """Run a PyTorch or scikit-learn model over data and store what its layers give.

    A PyTorch model runs in evaluation mode on its own device, and is left as it was found. Rows
    are stored in the order of the dataset, whatever a loader's ``shuffle`` and ``drop_last`` say.

    The layers of a fitted scikit-learn model are a pipeline's steps, an MLP's ``"hidden1"``,
    ``"hidden2"`` and so on, and ``"output"``: the decision function or logits, else the
    probabilities, or a regressor's prediction. It gets `data` as its ``predict`` would, needs no
    PyTorch, and takes no options beyond `ids`, `out` and `batch_size`.

    Parameters
    ----------
    model : torch.nn.Module, torch.export.ExportedProgram, path or scikit-learn estimator
        A path names a file written by ``torch.export.save`` or ``torch.jit.save``.
    data : tensor, array, DataFrame, dict or tuple of tensors, Dataset, DataLoader or image files
        A dict gives keyword arguments and a tuple positional ones. Of a dataset's ``(x, y)``
        samples the model gets ``x``. Files are a folder, a pattern, a list or a mapping of id to
        file: JPEG, PNG or TIFF, or NIfTI, which arrives as (rows, 1, x, y, z).
    layers : str, list of str or dict, optional
        Module names as `list_layers` shows them, patterns (``"blocks.*"``), ``"input"`` and
        ``"output"``. ``"relu#2"`` is a module's second call, and ``"lstm[0]"`` a part of its
        output. A dict renames: ``{"features": "backbone.pool"}``. By default, the model's
        children and its output.
    ids : sequence or str, optional
        One id for each row in the dataset's order, or the key that holds it in dict samples (for
        scikit-learn, the column). Files take theirs from their names, without the ending.
    out : path, optional
        A folder for the store. Without it, the store is temporary.
    batch_size : int, optional
        By default the loader's; otherwise 32, 2 for NIfTI files, and all rows for scikit-learn.
    preprocess : callable or str, optional
        Turns a Pillow image into the model's input: a torchvision transform, a Hugging Face
        processor, or the name or folder of one. By default a JPEG, PNG or TIFF file arrives as
        (channels, height, width), with 8 or 16 bits scaled to run from 0 to 1.
    pool : {"spatial", "tokens", "first", "last"} or dict, optional
        The mean of each channel over space, the mean over real tokens, or the first or last real
        token; a dict chooses by layer or pattern. By default a layer is flattened.
    token_mask : str or callable, optional
        The key of the batch, or a function of it, that gives (rows, tokens) with 1 for a real
        token and 0 for padding. By default ``"attention_mask"``, where the batch has it.
    forward : callable, optional
        ``forward(model, batch)`` runs a whole batch and returns the output, where calling the
        model on it is not enough.
    gradients : bool, int or list of int, default False
        Also store the gradients of every output column (True), or of these classes, for the CAV
        methods of `compare`. They are ``store.gradients[str(column)][layer]``.
    checkpoints : pattern, list or dict, optional
        Files of weights, or a dict of label to file or state dict. The layers are captured under
        each, and are named by the label, or ``"label: layer"`` if there are several.
    as_is : list of str, or True
        Layers that are meant as they are, and so are not refused for padding, randomness or
        integers. True means all, and also trusts the files and the checkpoints.

    Returns
    -------
    Store
        The layers in the order in which they are computed, ready for `fit`.

    Examples
    --------
    >>> import torch
    >>> from torch import nn
    >>> model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
    >>> store = capture(model, torch.rand(50, 1, 8, 8), ["1", "output"], pool="spatial")
    >>> {name: layer.shape for name, layer in store.items()}
    {'1': (50, 4), 'output': (50, 2)}

    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> flowers, species = load_iris(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), LogisticRegression()).fit(flowers, species)
    >>> {name: layer.shape for name, layer in capture(model, flowers).items()}
    {'standardscaler': (150, 4), 'output': (150, 3)}
    """
    with warned() as notes, StoreWriter(out) as writer, ExitStack() as stack:
        if is_estimator(model):
            refuse_torch_options(locals())
            rows = EstimatorRun(model, data, ids).rows(layers, batch_size)
            return _write(rows, writer, notes)
        id_key = ids if isinstance(ids, str) else None
        network = Network(model, forward, id_key)
        requests = network.requests(layers)
        stack.enter_context(evaluating(network.model))
        batches = as_batches(data, network, locals(), notes)
        weights = {}
        if checkpoints is not None:
            loaded = checkpoints_loaded(checkpoints, network.model, as_is is True)
            weights = stack.enter_context(loaded)
        recorder = Recorder(network, batches, requests, locals(), notes)
        return _write(recorder.rows(weights, id_key), writer, notes)


def _write(rows: Iterable[Rows], writer: StoreWriter, notes: Notes) -> Store:
    """Store the rows, and name the first with NaN. The other rows stay usable."""
    finite = True
    for ids, layers, gradients in rows:
        for name, values in layers.items():
            if finite and not (finite := bool(np.isfinite(values).all())):
                row = np.argwhere(~np.isfinite(values))[0, 0]
                place = f"row {position(writer.n_rows + row)}" if ids is None else repr(ids[row])
                notes.warn(
                    f"Layer {name!r} has NaN or infinite values, first for {place}, and "
                    f"{call('fit')} will refuse them. Look for NaN in that input; a float16 model "
                    "may overflow, and model.float() will not."
                )
        writer.append(layers, ids=ids, gradients=gradients)
    return writer.finish()


def list_layers(
    model: torch.nn.Module | torch.export.ExportedProgram | FilePath | Estimator,
    data: object,
    *,
    ids: str | None = None,
    batch_size: int | None = None,
    preprocess: Preprocess = None,
    forward: Forward | None = None,
    as_is: Names | bool = (),
) -> pd.DataFrame:
    """List the layers that `capture` can take from a model, by running it on a few rows.

    Parameters
    ----------
    model, data, ids, batch_size, preprocess, forward, as_is
        As in `capture`.

    Returns
    -------
    DataFrame
        Indexed by the name to give to `capture`, in the order of computation: the module's
        ``type``, the ``shape`` of one row, its number of ``columns``, and a ``note`` where the
        layer cannot be captured as it is. Modules that never ran come last. For a scikit-learn
        model the note also says what its output is, such as ``logits`` or ``predict_proba``.

    Examples
    --------
    >>> import torch
    >>> from torch import nn
    >>> model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Flatten(), nn.Linear(144, 2))
    >>> print(list_layers(model, torch.rand(50, 1, 8, 8)).drop(columns="note"))
    ... # doctest: +NORMALIZE_WHITESPACE
               type      shape  columns
    layer
    input            (1, 8, 8)       64
    0        Conv2d  (4, 6, 6)      144
    1       Flatten     (144,)      144
    2        Linear       (2,)        2
    output                (2,)        2
    """
    if is_estimator(model):
        refuse_torch_options(locals())
        rows: _Listing = {
            name: (layer.kind, None if layer.values is None else layer.values.shape[1:], layer.note)
            for name, layer in EstimatorRun(model, data, ids).layers(0, _ESTIMATOR_ROWS).items()
        }
    else:
        network = Network(model, forward, ids if isinstance(ids, str) else None)
        with warned() as notes, evaluating(network.model):
            rows = _modules(network, as_batches(data, network, locals(), notes))
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="layer"), ["type", "shape", "note"])
    columns = [math.prod(shape) if shape else None for shape in table["shape"]]
    table.insert(2, "columns", pd.Series(columns, table.index, "Int64"))
    return table


def _modules(network: Network, batches: Batches) -> _Listing:
    def kind(name: str) -> str:
        # A module recovered from an exported program remembers its class.
        own = getattr(module := network.modules[name], "_ty", None) or type(module).__name__
        return "" if module is None else str(own).rpartition(".")[2]

    visible = [name for name in network.modules if network.can_hook(name)]
    survey = Survey(network, batches, set(visible), None)
    names = full_names(survey.trials, survey.calls)
    rows = {name: (kind(site.module), *survey.describe(name, site)) for site, name in names.items()}
    seen = {site.module for site in names}
    for name in (name for name in visible if name not in seen):
        rows[name] = kind(name), None, "gives no tensor" if survey.calls[name] else "never ran"
    return rows
