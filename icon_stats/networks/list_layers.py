"""`list_layers`: what a model offers to `capture`."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from icon_stats._util.errors import InputError, Notes, warned
from icon_stats.data.types import FilePath
from icon_stats.networks._torch import torch
from icon_stats.networks.batches import as_batches
from icon_stats.networks.estimators import (
    Estimator,
    EstimatorRun,
    is_estimator,
    refuse_torch_options,
)
from icon_stats.networks.network import Forward, Network
from icon_stats.networks.rows import RowsError, candidates
from icon_stats.networks.sites import Site, full_names
from icon_stats.networks.state import evaluating
from icon_stats.networks.survey import Survey

_ESTIMATOR_ROWS = 32
_Row = tuple[str, str, tuple[int, ...] | None, str]


def list_layers(
    model: torch.nn.Module | torch.export.ExportedProgram | FilePath | Estimator,
    data: object,
    *,
    ids: str | None = None,
    batch_size: int | None = None,
    forward: Forward | None = None,
) -> pd.DataFrame:
    """List the layers that `capture` can take from a model, by running it on a few rows.

    Parameters
    ----------
    model, data, ids, batch_size, forward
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
        refuse_torch_options(forward=forward)
        rows: list[_Row] = [
            (name, layer.kind, None if layer.values is None else layer.values.shape[1:], layer.note)
            for name, layer in EstimatorRun(model, data, ids).layers(0, _ESTIMATOR_ROWS).items()
        ]
    else:
        network = Network(model, forward, ids if isinstance(ids, str) else None)
        rows = _modules(network, data, ids, batch_size)
    names, kinds, shapes, notes = map(list, zip(*rows, strict=True))
    columns = pd.array([math.prod(shape) if shape else None for shape in shapes], "Int64")
    return pd.DataFrame(
        {"type": kinds, "shape": shapes, "columns": columns, "note": notes},
        index=pd.Index(names, name="layer"),
    )


def _modules(network: Network, data: object, ids: str | None, batch_size: int | None) -> list[_Row]:
    with warned() as notes, evaluating(network.model):
        batches = as_batches(data, notes, ids=ids, batch_size=batch_size, fixed=network.fixed_batch)
        visible = [name for name in network.modules if network.can_hook(name)]
        survey = Survey(network, batches, set(visible), None, Notes())
        names = full_names(survey.trials, survey.calls)
        rows = [(name, site.module, *_describe(survey, name, site)) for site, name in names.items()]
    seen = {site.module for site in names}
    for name in visible:
        if name not in seen:
            rows.append(
                (name, name, None, "gives no tensor" if survey.calls[name] else "never ran")
            )
    return [(name, _type_name(network.modules[of]), shape, note) for name, of, shape, note in rows]


def _describe(survey: Survey, name: str, site: Site) -> tuple[tuple[int, ...] | None, str]:
    trial = survey.trials[site]
    try:
        tap, note = survey.tap(name, site, None), ""
    except RowsError:
        return None, "no real values for each row"
    except InputError:
        if not survey.same_shape(site):
            tap, note = candidates(name, site, None, trial)[0], "size varies: pool it"
        else:
            return None, "depends on the other rows"
    return tuple(tap.read(*trial).shape[1:]), note


def _type_name(module: Any) -> str:
    if module is None:
        return ""
    # A module recovered from an exported program remembers its class.
    return str(getattr(module, "_ty", None) or type(module).__name__).rpartition(".")[2]
