"""Tables with a row for each layer and concept, for a fit and for combined fits."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, unknown_name
from icon_stats.data.concepts.model import UNEXPLAINED
from icon_stats.shares.resampling.intervals import Cell, Resampled

Measure = Literal["importance", "direct", "unique", "marginal"]


class NotComputedError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` and an editor's completion do not fail on it."""


def checked_alpha(alpha: object) -> float:
    if not isinstance(alpha, Real) or not 0 < float(alpha) <= 0.5:
        raise InputError(f"alpha must be above 0 and at most 0.5, as in 0.05; got {alpha!r}.")
    return float(alpha)


def tidy(columns: Mapping[str, Any], layers: pd.Index, concepts: pd.Index) -> pd.DataFrame:
    """One column from each array of concepts by layers, where a further row is the unexplained."""
    names = [*concepts, UNEXPLAINED][: max(map(len, columns.values()))]
    values = np.full((len(layers), len(names), len(columns)), np.nan)
    for at, column in enumerate(columns.values()):
        values[:, : len(column), at] = np.transpose(column)
    # With levels in the order given, pandas looks up a layer without a warning about sorting.
    codes = np.indices(values.shape[:2]).reshape(2, -1).tolist()
    index = pd.MultiIndex([list(layers), names], codes, names=["layer", "concept"])
    return pd.DataFrame(values.reshape(len(index), -1), index, list(columns))


def stacked(tables: Mapping[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """Tables from `tidy` under one more level, whose labels stay in the order given."""
    table = pd.concat(tables, names=[name])
    codes, levels = zip(*(pd.factorize(c) for _, c in table.index.to_frame().items()), strict=True)
    return table.set_axis(pd.MultiIndex(list(map(list, levels)), codes, names=table.index.names))


def bounds(shares: Resampled, prefix: str = "", alpha: float = 0.05) -> dict[str, Any]:
    """The intervals as two columns for `tidy`."""
    lower, upper = shares.interval(checked_alpha(alpha))
    return {f"{prefix}lower": lower, f"{prefix}upper": upper}


def locate(cell: tuple[str, str], of: str, layers: pd.Index, concepts: pd.Index) -> Cell:
    """The places of the concept and of the layer in a user's pair (layer, concept)."""
    if not isinstance(cell, tuple | list) or len(cell) != 2:
        raise InputError(f"Name a share as a pair (layer, concept); got {cell!r}.")
    known = [list(layers), [*concepts, *[UNEXPLAINED] * (of == "importance")]]
    for what, name, names in zip(("layer", "concept"), cell, known, strict=True):
        if name not in names:
            raise unknown_name(what, name, names)
    return known[1].index(cell[1]), known[0].index(cell[0])
