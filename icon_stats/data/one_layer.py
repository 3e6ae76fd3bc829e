"""A design of one layer, and the way back from its rows to the user's table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.data.cohort import Cohort
from icon_stats.data.ids import id_text
from icon_stats.data.layer_design import Design
from icon_stats.data.layers.activations import LONE_LAYER, as_layers
from icon_stats.data.layers.layer import Layer, RowSubset
from icon_stats.data.options import TableOptions


def only_layer(layers: Any) -> tuple[str, Layer]:
    """The name and the layer in a mapping that must hold just one."""
    name, *others = layers
    if others:
        raise InputError(f"This takes one layer, and there are {quoted(layers)}. Pick one.")
    whole = layers[name].source if isinstance(layers[name], RowSubset) else layers[name]
    return getattr(whole, "name", name) if name == LONE_LAYER else name, layers[name]


def one_layer_design(design: Design) -> Design:
    """The design, which must have just one layer, with that layer under its own name."""
    name, layer = only_layer(design.layers)
    return replace(design, layers={name: layer}, rows={name: next(iter(design.rows.values()))})


def read_layer(
    source: Any, name: str, options: TableOptions, notes: Notes
) -> tuple[str, Layer, Any]:
    """The only layer in `source` or else the one called `name`: its name, itself, its source."""
    layers = as_layers(source, options, notes)
    key = name if name in layers else next(iter(layers))
    own = source[key] if isinstance(source, dict) and key in source else source
    return *only_layer({key: layers[key]} if key == name else layers), own


def column_order(layer: Layer, shape: tuple[int, ...], columns: Sequence[str]) -> Any:
    """Where the layer's columns stand among the `columns` of training rows of this `shape`."""
    names, found = layer.names, layer.shape[1:]
    if names and columns and tuple(names) != tuple(columns):
        if sorted(names) == sorted(set(columns)):
            return pd.Index(columns).get_indexer(pd.Index(names))
        lacking, extra = sorted({*columns} - {*names}), sorted({*names} - {*columns})
        raise InputError(
            "The layer's columns are not those of the training rows."
            + f" It lacks {quoted(lacking)}." * bool(lacking)
            + f" It also has {quoted(extra)}." * bool(extra)
        )
    if found != shape and (layer.n_columns != np.prod(shape) or min(len(found), len(shape)) > 1):
        raise InputError(
            f"The training rows have shape {shape}, and these have shape {found}. Give "
            "the same layer, pooled in the same way and with its rows first."
        )
    return slice(None)


def row_labels(cohort: Cohort, layer: Layer, concepts: Any, source: Any) -> Any:
    """The ids of the cohort's rows, which are those of `layer`, in the type that they came in."""
    id, index = cohort.options.id, cohort.frame.index
    if id is not None and cohort.ids is not None:
        if isinstance(concepts, pd.DataFrame) and list(concepts.columns).count(id) == 1:
            return pd.Index(concepts[id].iloc[cohort.positions], name=id)
        if id in index.names and id not in cohort.frame:
            return index.get_level_values(id)
        return pd.Index(list(cohort.ids), name=id)
    if cohort.is_labelled and index.is_unique:
        return index
    if layer.ids is None:
        return pd.Index(cohort.positions)
    own = source.index if isinstance(source, pd.DataFrame | pd.Series) else ()
    typed = {id_text(label): label for label in own}
    return pd.Index([typed.get(text, text) for text in layer.ids])
