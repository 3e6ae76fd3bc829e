"""One run of a model over its data: settle what to read, then write it batch by batch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from icon_stats._util.errors import InputError, Notes, quoted, unknown_name
from icon_stats._util.progress import progress
from icon_stats._util.spelling import arg, position
from icon_stats.data.ids import as_ids
from icon_stats.data.store.writer import StoreWriter
from icon_stats.networks._torch import torch
from icon_stats.networks.batches import Batches
from icon_stats.networks.checkpoints import Weights, load_weights
from icon_stats.networks.network import Network
from icon_stats.networks.pooling import (
    TOKEN_POOLS,
    Pool,
    TokenMask,
    check_layout,
    check_masking,
    pools_by_layer,
)
from icon_stats.networks.recorder import Arrays, Gradients, Recorder, find_scores
from icon_stats.networks.rows import RowsError, Tap, changed_shape
from icon_stats.networks.sites import Request, choose
from icon_stats.networks.survey import Survey


def plan_capture(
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
    unpacked = [(name, site) for name, (site, _) in chosen.items() if site not in survey.packed]
    if any(pools[name] in TOKEN_POOLS and survey.tensor(site).ndim > 2 for name, site in unpacked):
        check_masking(survey.batch, token_mask, bool(survey.packed), notes)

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


def write_batches(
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
        finite = finite and check_finite(values, start, ids, notes)
        writer.append(
            {name: array[:count] for name, array in values.items()},
            ids=ids,
            gradients={
                column: {name: array[:count] for name, array in arrays.items()}
                for column, arrays in gradients.items()
            },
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
        load_weights(recorder.network.model, state)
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
            f"{arg('ids', key)} names a key of dict samples, but these samples are not dicts. Give "
            f"the ids themselves, as in ids=table[{key!r}]."
        )
    if key not in batch:
        raise unknown_name("key", key, batch)
    ids = as_ids(batch[key], f"key {key!r} of a batch", unique=False)
    if len(ids) != size:
        raise InputError(f"Key {key!r} has {len(ids)} ids in a batch of {size}. Give one per row.")
    return ids


def check_finite(layers: Arrays, start: int, ids: tuple[str, ...] | None, notes: Notes) -> bool:
    """Warn at the first NaN, while the run can still be stopped; the other rows stay usable."""
    for name, array in layers.items():
        finite = np.isfinite(array.reshape(len(array), -1)).all(axis=1)
        if not finite.all():
            row = int(finite.argmin())
            place = f"row {position(start + row)}" if ids is None else repr(ids[row])
            notes.warn(
                f"Layer {name!r} has NaN or infinite values, first for {place}, and fit will "
                "refuse them. Look for NaN in that input; a float16 model may overflow, and "
                "model.float() will not."
            )
            return False
    return True
