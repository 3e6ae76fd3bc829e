"""`capture`: from a PyTorch or scikit-learn model and data to a store of activations."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack

from icon_stats._util.errors import warned
from icon_stats.data.store.reader import Store
from icon_stats.data.store.writer import StoreWriter
from icon_stats.data.types import FilePath
from icon_stats.networks._torch import torch
from icon_stats.networks.batches import as_batches
from icon_stats.networks.capture_run import plan_capture, write_batches
from icon_stats.networks.checkpoints import (
    Checkpoints,
    load_weights,
    read_checkpoints,
    weights_restored,
)
from icon_stats.networks.estimators import (
    Estimator,
    EstimatorRun,
    is_estimator,
    refuse_torch_options,
)
from icon_stats.networks.network import Forward, Network
from icon_stats.networks.pooling import Pool, TokenMask
from icon_stats.networks.recorder import Gradients
from icon_stats.networks.sites import Layers, parse
from icon_stats.networks.state import evaluating


def capture(
    model: torch.nn.Module | torch.export.ExportedProgram | FilePath | Estimator,
    data: object,
    layers: Layers = None,
    *,
    ids: Iterable[object] | str | None = None,
    out: FilePath | None = None,
    batch_size: int | None = None,
    pool: Pool = None,
    token_mask: TokenMask = None,
    forward: Forward | None = None,
    gradients: Gradients = False,
    checkpoints: Checkpoints | None = None,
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
    data : tensor, array, DataFrame, dict or tuple of tensors, Dataset, DataLoader or NIfTI files
        A dict gives keyword arguments and a tuple positional ones. Of a dataset's ``(x, y)``
        samples the model gets ``x``. NIfTI files arrive as (rows, 1, x, y, z).
    layers : str, list of str or dict, optional
        Module names as `list_layers` shows them, patterns (``"blocks.*"``), ``"input"`` and
        ``"output"``. ``"relu#2"`` is a module's second call, and ``"lstm[0]"`` a part of its
        output. A dict renames: ``{"features": "backbone.pool"}``. By default, the model's
        children and its output.
    ids : sequence or str, optional
        One id for each row in the dataset's order, or the key that holds it in dict samples (for
        scikit-learn, the column). NIfTI files take theirs from their names.
    out : path, optional
        A folder for the store. Without it, the store is temporary.
    batch_size : int, optional
        By default the loader's; otherwise 32, 2 for NIfTI files, and all rows for scikit-learn.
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
    with warned() as notes:
        if is_estimator(model):
            refuse_torch_options(pool=pool, token_mask=token_mask, forward=forward)
            refuse_torch_options(gradients=gradients, checkpoints=checkpoints)
            with StoreWriter(out) as writer:
                EstimatorRun(model, data, ids).write(writer, layers, batch_size, notes)
                return writer.finish()
        id_key = ids if isinstance(ids, str) else None
        network = Network(model, forward, id_key)
        requests = parse(layers, network)
        with ExitStack() as stack:
            writer = stack.enter_context(StoreWriter(out))
            stack.enter_context(evaluating(network.model))
            batches = as_batches(
                data, notes, ids=ids, batch_size=batch_size, fixed=network.fixed_batch
            )
            weights = None
            if checkpoints is not None:
                weights = read_checkpoints(checkpoints, network.model, notes)
                stack.enter_context(weights_restored(network.model, notes))
                # The survey needs trained weights: a new model's may be zero, which hides the rows.
                load_weights(network.model, [*weights.values()][-1])
            recorder = plan_capture(network, batches, requests, pool, token_mask, gradients, notes)
            write_batches(writer, recorder, batches, weights, id_key, notes)
            return writer.finish()
