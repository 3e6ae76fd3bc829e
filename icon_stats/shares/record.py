"""The plain data inside a fit's result: exactly what a saved file holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, unknown_name
from icon_stats.core.decomposition import MEASURES
from icon_stats.core.types import Floats
from icon_stats.data.concepts.model import UNEXPLAINED
from icon_stats.results.base import per_row
from icon_stats.shares.resampling.intervals import Cell, Resampled

Measure = Literal["importance", "direct", "unique", "marginal"]


@dataclass(frozen=True)
class ConceptRecord:
    name: str
    kind: str
    df: int


@dataclass(frozen=True)
class LayerRecord:
    name: str
    n_columns: int
    n_constant: int
    cluster_correlation: float


@dataclass(frozen=True)
class RowMarks:
    """Hashes by which two fits are known to share their rows.

    Attributes
    ----------
    labels : str or None
        Of the labels of the clusters, or else of the rows, in the order of their resampling.
    columns : tuple of str
        Of each column of the concepts that varies.
    label_sketch, value_sketch : tuple of int
        The smallest hashes of single labels, and of single rows' values. They are a random sample
        that holds the same row wherever it turns up.
    """

    labels: str | None
    columns: tuple[str, ...]
    label_sketch: tuple[int, ...]
    value_sketch: tuple[int, ...]


@dataclass(frozen=True)
class FitRecord:
    """A fit of q concepts to L layers.

    Attributes
    ----------
    arrays : mapping of name to read-only ndarray
        As `shapes` describes them.
    n_units : int
        The independent units: clusters, or else rows.
    inputs : str
        As JSON, the options given for reading and encoding the concepts.
    versions : mapping of name to str
        Of the packages that computed the numbers.
    n_unmatched, n_incomplete, n_effective, marks
        None in a file of version 1, which has no direct shares either.
    boot_groups, perm_groups : int
        The random groups of units that were resampled, and flipped. Zero if the units were.
    bent : tuple of str
        The numbers that the fit curved unasked.
    """

    concepts: tuple[ConceptRecord, ...]
    layers: tuple[LayerRecord, ...]
    arrays: Mapping[str, Floats]
    outcome: str | None
    cluster: str | None
    nobs: int
    n_dropped: int
    n_units: int
    rank: int
    adjust: bool
    n_boot: int
    n_perm: int
    seed: int | None
    notes: tuple[str, ...]
    inputs: str
    versions: Mapping[str, str]
    n_unmatched: int | None = None
    n_incomplete: int | None = None
    n_imputations: int = 0
    n_effective: float | None = None
    marks: RowMarks | None = per_row(needed=True)
    boot_groups: int = 0
    perm_groups: int = 0
    bent: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, shape in self.shapes().items():
            array = self.arrays[name]
            # A direct share that is not identified is NaN.
            gaps = np.isnan(array) if name in ("direct", "signed", "other_replicates") else False
            if (
                array.shape != shape
                or array.dtype.kind != "f"
                or (~np.isfinite(array) ^ gaps).any()
            ):
                raise ValueError(f"{name} is not a finite array of shape {shape}")
        for array in self.arrays.values():
            array.flags.writeable = False
        object.__setattr__(self, "arrays", MappingProxyType(dict(self.arrays)))
        object.__setattr__(self, "versions", MappingProxyType(dict(self.versions)))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array. A replicate's last row is the unexplained share.

        ``signed`` holds the estimates before they are raised to zero: of the four measures and,
        with selection, of the first two without it. ``other_replicates`` are of all but the first.
        """
        q, layers = len(self.concepts), len(self.layers)
        shapes: dict[str, tuple[int, ...]] = {
            **dict.fromkeys(["importance", "importance_raw", "unique", "marginal"], (q, layers)),
            **dict.fromkeys(["rsquared", "rsquared_adj"], (layers,)),
        }
        if self.n_boot:
            shapes["replicates"] = (self.n_boot, q + 1, layers)
            shapes["interval_df"] = (layers,)
        if "direct" in self.arrays:
            shapes |= dict.fromkeys(["direct", "inflation", "selected"], (q, layers))
            if self.n_boot:
                measures = 6 if len(self.arrays["signed"]) > 4 else 4
                shapes["signed"] = (measures, q, layers)
                shapes["other_replicates"] = (self.n_boot, measures - 1, q, layers)
        if self.n_perm:
            shapes["pvalues"] = (q, layers)
        return shapes

    def estimates(self, of: str) -> Floats:
        """One measure by concept and layer. The shares end with the unexplained one."""
        values = self.arrays[of]
        if of != "importance":
            return values
        return np.vstack([values, np.maximum(1 - values.sum(axis=0), 0)])

    def resampled(self, of: str) -> Resampled:
        """One measure with its replicates."""
        arrays, at, estimates = self.arrays, MEASURES.index(of), self.estimates(of)
        signed = arrays.get("signed", arrays["importance"][None])
        varying = np.array([[concept.df > 0] for concept in self.concepts])
        inflation = varying * (arrays["inflation"] if of == "direct" else np.ones(signed.shape[1:]))
        rows = [at, at + len(MEASURES)][: 1 + (at + len(MEASURES) < len(signed))]
        views = [
            (signed[row], arrays["other_replicates"][:, row - 1] if row else arrays["replicates"])
            for row in rows
        ]
        if of == "importance":
            inflation = np.vstack([inflation, np.zeros(len(self.layers))])
            views = [(np.vstack([centre, estimates[-1]]), drawn) for centre, drawn in views]
            if len(views) > 1:
                centre, drawn = views[1]
                centre[-1] = np.maximum(1 - np.maximum(centre[:-1], 0).sum(axis=0), 0)
                views[1] = centre, np.hstack([drawn, 1 - drawn.sum(axis=1, keepdims=True)])
        most = np.inf if of == "direct" else 1.0
        sizes = arrays.get("concept_df", np.full(arrays["importance"].shape, np.inf))
        # What is unexplained varies with the largest share, and each share with the layer's total.
        others = arrays["importance"] / sizes
        sizes = 1 / (1 / sizes + others.sum(axis=0) - others + 1e-12)
        leading = np.take_along_axis(sizes, arrays["importance"].argmax(axis=0)[None], 0)
        df = np.minimum(np.vstack([sizes, leading])[: len(estimates)], arrays["interval_df"])
        rest, far = of == "importance", "concept_df" in arrays
        return Resampled(estimates, tuple(views), df, self.n_units, inflation, most, rest, far)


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
