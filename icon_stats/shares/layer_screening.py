"""Refusing layers that could be fitted as they are, but whose shares would mislead."""

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes
from icon_stats._util.spelling import arg
from icon_stats.core.types import Floats
from icon_stats.data.concepts.gross_values import gross_rows
from icon_stats.data.layer_design import Design
from icon_stats.data.layers.layer import Layer, RowSubset

# What spoils a layer's shares must touch many of its columns, so a few strips of them show it.
_STRIPS, _STRIP_WIDTH = 8, 8
_MOST_CELLS = 2**20
_PILOT_ROWS = 128
_FEWEST_ACTIVE = 10
_CORNER = 32
_FEWEST_COLUMNS = 5
_NOTABLE_REPEATS = 0.05


def screen_layers(design: Design, notes: Notes) -> None:
    """Refuse distance matrices, rows that dominate a layer, and repeated rows."""
    for name, layer in design.layers.items():
        if design.cohort.options.is_real(name):
            continue
        squares, way_out = _squared_scores(layer), f"If it is right, pass {arg('as_is', [name])}."
        if _is_symmetric(layer):
            raise InputError(
                f"Layer {name!r} is square and symmetric, like a matrix of distances or "
                "similarities between the rows, but its columns would be used as features. Give "
                f"the features behind it, or all its principal coordinates. {way_out}"
            )
        rows, share = gross_rows(np.sqrt(squares.sum(axis=0)))
        if len(rows):
            named = "; ".join(layer.describe_row(int(row)) for row in rows[:5])
            more = f" and {len(rows) - 5} more" if len(rows) > 5 else ""
            raise InputError(
                f"In layer {name!r}, about {share:.0%} of the variance comes from {named}{more}, "
                "far from all the other rows, so the shares would say little about those. Look for "
                f"another unit or a failed scan, then correct it or leave it out. {way_out}"
            )
        if design.clusters is None and (repeats := _count_repeats(squares, design)):
            raise InputError(
                f"{repeats:,} of the {design.n_rows:,} rows repeat another row exactly, in layer "
                f"{name!r} and in the concepts, which would make chance look like evidence. Remove "
                f"the copies, or name their unit with {arg('cluster')}. {way_out}"
            )


def _squared_scores(layer: Layer) -> Floats:
    """Some columns' squared distances from their medians, each summing to one: (columns, n).

    Rarely active columns are left out, since their few rows always hold all of their variance.
    """
    width = min(_STRIP_WIDTH, max(_MOST_CELLS // (_STRIPS * layer.n_rows), 1))
    if layer.n_columns <= _STRIPS * width:
        strips = [layer.block(0, layer.n_columns)]
    else:
        starts = (np.arange(_STRIPS) + 0.5) / _STRIPS * layer.n_columns - width / 2
        strips = [layer.block(int(start), int(start) + width) for start in starts]
    # Each strip is gathered first, since a single column is as slow to read as a strip.
    values = np.concatenate([strip.copy().T for strip in strips], dtype=np.float64)
    pilot = np.sort(values[:, :: layer.n_rows // _PILOT_ROWS + 1])
    with np.errstate(all="ignore"):
        values -= pilot[:, pilot.shape[1] // 2, None]
        squares = np.square(values, out=values)
        totals = squares.sum(axis=1)
        usable = (np.count_nonzero(squares, axis=1) >= _FEWEST_ACTIVE) & np.isfinite(totals)
        squares /= totals[:, None]
        return squares if usable.all() else squares[usable]


def _is_symmetric(layer: Layer) -> bool:
    while isinstance(layer, RowSubset):
        layer = layer.source
    if len(layer.shape) != 2 or layer.n_rows != layer.n_columns or layer.n_rows < 4:
        return False
    corner = layer.block(0, min(_CORNER, layer.n_columns))[:_CORNER].astype(np.float64)
    above = np.triu_indices(len(corner), 1)
    return bool(np.ptp(corner[above])) and np.allclose(corner[above], corner.T[above], 1e-4, 0)


def _count_repeats(squares: Floats, design: Design) -> int:
    """How many rows are copies of others, or 0 if they are few or may be equal by chance."""
    # Rows that are at the median throughout, such as empty ones, are equal by nature.
    keys = (squares * np.arange(1, len(squares) + 1)[:, None] ** 0.5).sum(axis=0)
    rows = np.flatnonzero(keys)
    in_layer = len(pd.unique(keys[rows]))
    if len(rows) - in_layer < max(_NOTABLE_REPEATS * design.n_rows, 3):
        return 0
    # A basis holds equal values only to rounding.
    concepts = pd.DataFrame(np.hstack([c.basis[rows] for c in design.concepts]).round(9))
    in_concepts = len(concepts.drop_duplicates())
    in_both = len(concepts.assign(layer=keys[rows]).drop_duplicates())
    # A coarse layer repeats where the concepts differ, and one that coarse concepts determine
    # repeats wherever they do.
    is_coarse = in_both - in_layer > _NOTABLE_REPEATS * (len(rows) - in_layer)
    is_measured = any(
        len(set(c.values)) > in_both / 2 > 25 and (c.values % 1).any()
        for c in design.concepts
        if c.values is not None
    )
    # So do a few rounded columns, such as the petals of the iris.
    is_coarse |= len(squares) < _FEWEST_COLUMNS and not is_measured
    return 0 if is_coarse or (in_both == in_concepts and not is_measured) else len(rows) - in_both
