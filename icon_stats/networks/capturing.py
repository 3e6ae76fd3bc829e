"""`capture`: from a PyTorch model and data to a store of activations."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from icon_stats._errors import InputError, Notes, quoted, unknown_name
from icon_stats._progress import progress
from icon_stats.io.ids import as_ids
from icon_stats.io.store import Store
from icon_stats.io.store_writer import StoreWriter
from icon_stats.networks._torch import torch
from icon_stats.networks.batches import Batches, as_batches
from icon_stats.networks.checkpoints import Checkpoints, Weights, read_checkpoints, weights_restored
from icon_stats.networks.network import Forward, Network
from icon_stats.networks.pooling import Pool, TokenMask, check_layout, check_masking, pools_by_layer
from icon_stats.networks.recording import Arrays, Gradients, Recorder, find_scores
from icon_stats.networks.rows import RowsError, Tap, changed_shape
from icon_stats.networks.selecting import Layers, Request, choose, parse
from icon_stats.networks.state import evaluating
from icon_stats.networks.surveying import Survey


def capture(
    model: Any,
    data: Any,
    layers: Layers = None,
    *,
    ids: Iterable[object] | str | None = None,
    out: str | os.PathLike[str] | None = None,
    batch_size: int | None = None,
    pool: Pool = None,
    token_mask: TokenMask = None,
    forward: Forward | None = None,
    gradients: Gradients = False,
    checkpoints: Checkpoints | None = None,
) -> Store:
    """Run a PyTorch model over data and store what its layers give.

    The model runs in evaluation mode on its own device, and is left as it was found. Rows are
    stored in the order of the dataset, whatever a loader's ``shuffle`` and ``drop_last`` say.

    Parameters
    ----------
    model : torch.nn.Module, torch.export.ExportedProgram or path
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
        One id for each row in the dataset's order, or the key that holds it in dict samples.
        NIfTI files take theirs from their names.
    out : path, optional
        A folder for the store. Without it, the store is temporary.
    batch_size : int, optional
        By default the loader's; otherwise 32, or 2 for NIfTI files.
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
    """
    notes = Notes()
    id_key = ids if isinstance(ids, str) else None
    network = Network(model, forward, id_key)
    requests = parse(layers, network)
    with ExitStack() as stack:
        writer = stack.enter_context(StoreWriter(out))
        stack.enter_context(evaluating(network.model))
        batches = as_batches(data, ids=ids, batch_size=batch_size, fixed=network.fixed_batch)
        weights = None
        if checkpoints is not None:
            weights = read_checkpoints(checkpoints, network.model, notes)
            stack.enter_context(weights_restored(network.model))
            # The survey needs trained weights: a new model's may be zero, which hides the rows.
            network.model.load_state_dict([*weights.values()][-1])
        recorder = _plan(network, batches, requests, pool, token_mask, gradients, notes)
        _write(writer, recorder, batches, weights, id_key, notes)
        return writer.finish()


def _plan(
    network: Network,
    batches: Batches,
    requests: list[Request],
    pool: Pool,
    token_mask: TokenMask,
    gradients: Gradients,
    notes: Notes,
) -> Recorder:
    """Settle on a few rows what each layer is and how to read it."""
    modules = {network.output, *(name for request in requests for name in request.modules)}
    survey = Survey(network, batches, modules, token_mask, notes)
    chosen = choose(requests, list(survey.trials), survey.calls, notes)
    pools = pools_by_layer(pool, {name: site for name, (site, _) in chosen.items()})
    check_masking(survey.batch, token_mask, set(pools.values()), notes)

    taps: list[Tap] = []
    rowless: dict[str, RowsError] = {}
    for name, (site, named) in chosen.items():
        try:
            tap = survey.tap(name, site, pools[name])
        except RowsError as error:
            if named:
                raise
            rowless[name] = error
            continue
        tensor = survey.tensor(site)
        if tap.axis is not None:
            shape = tuple(tap.rows_first(tensor, survey.size).shape[1:])
            check_layout(shape, tap.pool, network.modules[site.module], name, notes)
        if tensor.dtype in (torch.int32, torch.int64):
            notes.warn(
                f"Layer {name!r} holds integers. If they are codes, such as token ids or "
                "classes, their variance has no meaning."
            )
        if network.rebuilt and site.part and network.modules[site.module] is not None:
            notes.warn(
                f"An exported program does not keep the order of a module's outputs, so the parts "
                f"of {site.module!r} may be numbered otherwise than in the original model."
            )
        taps.append(tap)
    if not taps:
        raise next(iter(rowless.values()))
    if rowless:
        notes.warn(f"Left out, as they have no real values for each row: {quoted(rowless)}.")

    # 0 is a class, and equals False.
    wanted = all(gradients is not no for no in (False, np.False_, None))
    scores = find_scores(gradients, survey, network.output) if wanted else None
    recorder = Recorder(network, taps, survey.calls, scores, token_mask, batches.spread, notes)
    recorder.check_gradients(survey)
    return recorder


def _write(
    writer: StoreWriter,
    recorder: Recorder,
    batches: Batches,
    weights: dict[str, Weights] | None,
    id_key: str | None,
    notes: Notes,
) -> None:
    plan = batches.plan()
    shapes: dict[str, tuple[int, ...]] = {}
    finite = True
    for rows, batch in progress(zip(plan, batches, strict=True), "Capturing", len(plan)):
        start, count = rows[0], rows[-1] - rows[0] + 1
        ids = None if batches.ids is None else batches.ids[start : start + count]
        if id_key is not None:
            ids = _batch_ids(batch, id_key, len(rows))[:count]
        values, gradients = _record(recorder, batch, len(rows), weights)
        for name, array in values.items():
            if shapes.setdefault(name, array.shape[1:]) != array.shape[1:]:
                raise changed_shape(name, shapes[name], array.shape[1:])
            finite = finite and _check_finite(name, array, start, ids, notes)
        writer.append(
            {name: array[:count] for name, array in values.items()},
            ids=ids,
            gradients={
                column: {name: array[:count] for name, array in arrays.items()}
                for column, arrays in gradients.items()
            }
            or None,
        )


def _record(
    recorder: Recorder, batch: Any, size: int, weights: dict[str, Weights] | None
) -> tuple[Arrays, dict[str, Arrays]]:
    """One batch under each checkpoint, so that the data is read once and is the same for all."""
    if weights is None:
        return recorder.record(batch, size)
    values: Arrays = {}
    gradients: dict[str, Arrays] = {}
    for label, state in weights.items():
        recorder.network.model.load_state_dict(state)
        layers, slopes = recorder.record(batch, size)
        for name, array in layers.items():
            labelled = label if len(layers) == 1 else f"{label}: {name}"
            values[labelled] = array.copy()
            for column, arrays in slopes.items():
                gradients.setdefault(column, {})[labelled] = arrays[name]
    return values, gradients


def _batch_ids(batch: Any, key: str, size: int) -> tuple[str, ...]:
    if not isinstance(batch, Mapping):
        raise InputError(
            f"ids={key!r} names a key of dict samples, but these samples are not dicts. Give the "
            f"ids themselves, as in ids=table[{key!r}]."
        )
    if key not in batch:
        raise unknown_name("key", key, batch)
    ids = as_ids(batch[key], f"key {key!r} of a batch", unique=False)
    if len(ids) != size:
        raise InputError(f"Key {key!r} has {len(ids)} ids in a batch of {size}. Give one per row.")
    return ids


def _check_finite(
    name: str, array: Any, start: int, ids: tuple[str, ...] | None, notes: Notes
) -> bool:
    """Warn at the first NaN, while the run can still be stopped; the other rows stay usable."""
    if torch.from_numpy(array).sum().isfinite():
        return True
    rows = np.flatnonzero(~np.isfinite(array.reshape(len(array), -1)).all(axis=1))
    if len(rows):
        place = f"row {start + rows[0]} (counting from 0)" if ids is None else repr(ids[rows[0]])
        notes.warn(
            f"Layer {name!r} has NaN or infinite values, first for {place}, and fit will refuse "
            "them. Look for NaN in that input; a float16 model may overflow, and model.float() "
            "will not."
        )
    return not len(rows)
