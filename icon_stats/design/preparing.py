"""From a user's inputs to a `Design`."""

from typing import Any

import numpy as np
import pandas as pd

from icon_stats._errors import InputError, Notes
from icon_stats.design.columns import to_concept
from icon_stats.design.model import Design
from icon_stats.io.activations import as_layers
from icon_stats.io.tables import load_table
from icon_stats.io.tables.ids import row_labels


def prepare(
    activations: Any,
    concepts: Any,
    outcome: Any = None,
    *,
    formula: str | None = None,
    id: str | None = None,
    categorical: Any = (),
    groups: Any = None,
    missing: str = "drop",
    na_values: Any = None,
    cluster: str | None = None,
    join: str = "exact",
    date_format: str | None = None,
    notes: Notes,
) -> Design:
    if formula or groups:
        raise InputError("formula and groups are not available.")
    layers = as_layers(activations, id=id, na_values=na_values, notes=notes)
    table = load_table(concepts, id=id, na_values=na_values, notes=notes)
    if outcome is not None and not isinstance(outcome, str):
        table, outcome = table.assign(outcome=np.asarray(outcome)), "outcome"
    keep = np.flatnonzero(table.notna().all(axis=1))
    ids = tuple(table[id]) if id else row_labels(table)
    rows = {}
    for name, layer in layers.items():
        order = np.arange(layer.n_rows)
        if ids and layer.ids:
            order = pd.Index(layer.ids).get_indexer(pd.Index(ids))
        if layer.n_rows != len(table) or (order < 0).any():
            raise InputError(f"The rows of layer {name!r} do not match those of the concepts.")
        rows[name] = order[keep]
    used = table.iloc[keep]
    return Design(
        concepts=tuple(
            to_concept(name, used[name], categorical=name in categorical, notes=notes)
            for name in used.columns
            if name not in (id, cluster)
        ),
        layers={name: layer.take(rows[name]) for name, layer in layers.items()},
        rows=rows,
        outcome=outcome,
        cluster=cluster,
        clusters=pd.factorize(used[cluster])[0] if cluster else None,
        n_dropped=len(table) - len(keep),
    )
