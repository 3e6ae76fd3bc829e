"""The plain data inside a fit's result: exactly what a saved file holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from icon_stats.core.types import Floats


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

    def __post_init__(self) -> None:
        for name, shape in self.shapes().items():
            array = self.arrays[name]
            if array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
                raise ValueError(f"{name} is not a finite array of shape {shape}")
        for array in self.arrays.values():
            array.flags.writeable = False
        object.__setattr__(self, "arrays", MappingProxyType(dict(self.arrays)))
        object.__setattr__(self, "versions", MappingProxyType(dict(self.versions)))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array. A replicate's last row is the unexplained share."""
        q, layers = len(self.concepts), len(self.layers)
        shapes: dict[str, tuple[int, ...]] = {
            **dict.fromkeys(["importance", "importance_raw", "unique", "marginal"], (q, layers)),
            **dict.fromkeys(["rsquared", "rsquared_adj"], (layers,)),
        }
        if self.n_boot:
            shapes["replicates"] = (self.n_boot, q + 1, layers)
            shapes["interval_df"] = (layers,)
        if self.n_perm:
            shapes["pvalues"] = (q, layers)
        return shapes
