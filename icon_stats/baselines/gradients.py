"""Finding the gradients that the CAVs need, and putting them on the rows that the layers use."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.spelling import arg, call, phrase
from icon_stats.data.layer_design import Design
from icon_stats.data.layers.activations import LONE_LAYER, as_layers
from icon_stats.data.layers.layer import Layer, RowSubset
from icon_stats.data.layers.manifest import MANIFEST
from icon_stats.data.layers.stored import Store, open_store
from icon_stats.data.tables.source import CellOptions


def how_to_get() -> str:
    return (
        f"Use {call('capture')} with {arg('gradients', True)}, or pass {arg('gradients')} with the "
        "derivative of the model's output with respect to each layer."
    )


def opened(source: Any) -> Any:
    """The store at a folder's path. Anything else is returned as it is."""
    is_path = isinstance(source, str | os.PathLike)
    is_store = is_path and os.path.isfile(check_path("A layer's file", source) / MANIFEST)  # noqa: PTH113
    return open_store(source) if is_store else source


def has_gradients(activations: Any) -> bool:
    """Whether the activations are a store that was captured with gradients."""
    return isinstance(activations, Store) and bool(activations.gradients)


def choose_output(source: Any, output: int | str | None) -> tuple[Any, str | None]:
    """The gradients of one output of the model, and that output's label if it has one."""
    if isinstance(source, Store):
        if not source.gradients:
            raise InputError(f"The store given as gradients holds activations only. {how_to_get()}")
        outputs = dict(source.gradients)
    elif isinstance(source, Mapping) and all(isinstance(v, Mapping) for v in source.values()):
        outputs = {str(label): layers for label, layers in source.items()}
    elif output is None:
        return source, None
    else:
        raise InputError(
            f"{arg('output', output)} chooses among several outputs' gradients, but these belong "
            f"to one. Leave it out, or pass {arg('gradients', {output: {'layer': ...}})}."
        )
    if not outputs:
        raise InputError(f"gradients is empty. {how_to_get()}")
    if output is None and len(outputs) > 1:
        raise InputError(
            f"There are gradients for the outputs {quoted(outputs, 10)}. Choose the class to "
            f"explain, as in {arg('output', next(reversed(outputs)))}."
        )
    label = next(iter(outputs)) if output is None else str(output)
    if label not in outputs:
        raise InputError(
            f"There are no gradients for output {label!r}, only for {quoted(outputs, 10)}. Choose "
            "one of those, or capture the gradients of this one."
        )
    return outputs[label], label


def align_gradients(
    source: Any, design: Design, *, id: str | None, notes: Notes
) -> dict[str, Layer]:
    """The gradient of each layer that has one, on the rows of the design."""
    layers = design.layers
    try:
        gradients = as_layers(source, CellOptions(id=id), notes)
    except InputError as error:
        raise InputError(f"In the gradients: {error}") from error
    if len(layers) == 1 and list(gradients) == [LONE_LAYER]:
        gradients = dict.fromkeys(layers, gradients[LONE_LAYER])
    if not gradients.keys() & layers.keys():
        raise InputError(
            f"The gradients are of {quoted(gradients)}, but the layers are {quoted(layers)}. "
            f"Give a {phrase('mapping', r='named list')} from each layer's name to its gradient."
        )
    return {name: _align(name, gradients[name], design) for name in layers if name in gradients}


def _align(name: str, gradient: Layer, design: Design) -> Layer:
    used = design.layers[name]
    layer = used.source if isinstance(used, RowSubset) else used
    # Two shapes of equal size, such as channels first and last, would pair the wrong columns.
    both_shaped = len(gradient.shape) > 2 and len(layer.shape) > 2
    by_id = gradient.ids is not None and layer.ids is not None and gradient.ids != layer.ids
    if (
        gradient.n_columns != layer.n_columns
        or (both_shaped and gradient.shape[1:] != layer.shape[1:])
        or (not by_id and gradient.n_rows != layer.n_rows)
    ):
        raise InputError(
            f"Layer {name!r} has shape {layer.shape}, but its gradient has shape "
            f"{gradient.shape}. Give one derivative for each value of the layer, for one output."
        )
    if not by_id:
        return gradient.take(design.rows[name])
    labels, wanted = pd.Index(gradient.ids or ()), pd.Index(used.ids or ())
    for ids in (labels, wanted):
        if ids.has_duplicates:
            raise InputError(
                f"The gradient of layer {name!r} cannot be joined to it, because the id "
                f"{quoted(ids[ids.duplicated()].unique())} is repeated. Give each row its own id."
            )
    rows = labels.get_indexer(wanted)
    if (rows < 0).any():
        raise InputError(
            f"The gradient of layer {name!r} has no row with the id {quoted(wanted[rows < 0])}. "
            "Give a gradient for every row of the layer."
        )
    return gradient.take(np.asarray(rows, dtype=np.intp))
