"""A design of one layer, and the way back from its rows to the user's table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, quoted
from icon_stats.core.types import Indices
from icon_stats.design.cohort import Cohort, read_cohort
from icon_stats.design.joins import Joiner
from icon_stats.design.options import TableOptions
from icon_stats.design.suspect_columns import QuietNotes
from icon_stats.io.ids import id_text, index_labels
from icon_stats.io.layers.layer import Layer, RowSubset
from icon_stats.io.tables import Table


def only_layer(layers: Any) -> tuple[str, Layer]:
    """The name and the layer in a mapping that must hold just one."""
    name, *others = layers
    if others:
        raise InputError(
            f"This takes one layer, and there are {len(layers)}: {quoted(layers)}. Pick one, as in "
            f"store[{name!r}], or with --layers on the command line."
        )
    return name, layers[name]


def whole_layer(layer: Layer) -> Layer:
    """The user's layer, of which a design's may be some rows."""
    return layer.source if isinstance(layer, RowSubset) else layer


def table_rows(
    table: Table,
    layer: Layer,
    source: Any,
    options: TableOptions,
    columns: Sequence[str] = (),
    notes: Any = None,
) -> tuple[Cohort, Indices]:
    """Some `columns` of the table, and its row for each row of `layer`, or -1.

    `source` is what the user gave as the layer. The table may hold other rows too.
    """
    options = replace(options, join="inner", cluster=None)
    notes = notes or QuietNotes()
    wanted = list(columns) or list(table.names[:1])
    factors = [name for name in wanted if name in options.factors or not columns]
    cohort = read_cohort(table, options, notes, concepts=wanted, factors=factors)
    joiner = Joiner(cohort, QuietNotes() if options.id and layer.ids else notes)
    (places,) = joiner.layers({"layer": layer}, source).values()
    rows = np.full(layer.n_rows, -1, np.intp)
    rows[places[places >= 0]] = np.flatnonzero(places >= 0)
    return cohort, rows


def row_labels(cohort: Cohort, rows: Indices, layer: Layer, concepts: Any, source: Any) -> pd.Index:
    """The ids of the table's `rows`, which are those of `layer`, in the type that they came in."""
    id = cohort.options.id
    if id is not None and cohort.ids is not None:
        if isinstance(concepts, pd.DataFrame) and list(concepts.columns).count(id) == 1:
            return pd.Index(concepts[id].iloc[rows], name=id)
        if id in cohort.frame.index.names and id not in cohort.frame:
            return cohort.frame.index.get_level_values(id)[rows]
        return pd.Index([cohort.ids[row] for row in rows], name=id)
    index = cohort.frame.index
    if index_labels(index) is not None and index.is_unique:
        return index[rows]
    if layer.ids is None:
        return pd.Index(rows)
    own = source.index if isinstance(source, pd.DataFrame | pd.Series) else ()
    typed = {id_text(label): label for label in own}
    return pd.Index([typed.get(text, text) for text in layer.ids])
