"""From one complete column to a concept."""

import numpy as np
import pandas as pd

from icon_stats._errors import Notes
from icon_stats.design.basis import factor_basis, number_basis
from icon_stats.design.model import Concept
from icon_stats.io.tables.ids import id_texts


def to_concept(name: str, series: pd.Series, *, categorical: bool = False, notes: Notes) -> Concept:
    if series.dtype.kind == "M" and not categorical:
        days = ((series - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float)
        return Concept(name, "date", number_basis(days), values=days)
    if series.dtype.kind in "iuf" and not categorical and series.nunique() != 2:
        values = series.to_numpy(np.float64)
        return Concept(name, "numeric", number_basis(values), values=values)
    codes, levels = pd.factorize(series, sort=True)
    kind = "binary" if len(levels) == 2 else "factor"
    return Concept(name, kind, factor_basis(codes), codes=codes, levels=id_texts(levels))
