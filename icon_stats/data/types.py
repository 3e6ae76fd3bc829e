"""What the public functions accept."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats.data.tables import Table


class ArrowStream(Protocol):
    """A pyarrow or polars table, or any other that offers Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class DaskClient(Protocol):
    """A ``dask.distributed.Client``."""

    def submit(self, func: Any, *args: Any, **kwargs: Any) -> Any: ...


FilePath: TypeAlias = str | os.PathLike[str]
TableLike: TypeAlias = (
    FilePath | pd.DataFrame | ArrowStream | Mapping[str, ArrayLike] | ArrayLike | Table
)
LayerLike: TypeAlias = FilePath | ArrayLike | pd.DataFrame | ArrowStream | Table
Activations: TypeAlias = LayerLike | Mapping[str, LayerLike]
Outcome: TypeAlias = str | ArrayLike | None
Names: TypeAlias = str | Sequence[str]
_ByClass: TypeAlias = Mapping[Any, Names]
Prediction: TypeAlias = Names | _ByClass | Sequence[_ByClass]
Groups: TypeAlias = Mapping[str, Sequence[str]] | None
_Codes: TypeAlias = str | float | Sequence[str | float]
MissingCodes: TypeAlias = _Codes | Mapping[str, _Codes] | None
MissingRule: TypeAlias = Literal["drop", "raise", "impute"]
JoinRule: TypeAlias = Literal["exact", "inner"]
Seed: TypeAlias = int | np.random.Generator | None
