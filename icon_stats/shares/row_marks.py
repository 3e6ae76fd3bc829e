"""What a fit records of its rows, so that `combine` can tell whether two fits share them."""

import numpy as np
import pandas as pd
import xxhash

from icon_stats.data.concepts.columns import level_codes
from icon_stats.data.ids import id_text
from icon_stats.data.layer_design import Design
from icon_stats.shares.record import RowMarks

_SKETCH = 128


def mark_rows(design: Design) -> RowMarks:
    """Hashes of the units' labels or, failing those, of the concepts' values."""
    labels: list[str] | None = None
    if design.cluster is not None:
        labels = list(level_codes(design.cells[design.cluster])[1])
    elif design.cohort.is_labelled:
        labels = [str(id_text(label)) for label in design.cohort.cells.index]
    elif (ids := next(iter(design.layers.values())).ids) is not None:
        labels = list(ids)
    columns = {str(name): _hashed(column) for name, column in design.cells.items()}
    ordered = [columns[name] for name in sorted(columns)]
    rows = pd.util.hash_pandas_object(pd.DataFrame(np.transpose(ordered)), index=False).to_numpy()
    units = None if labels is None else pd.util.hash_array(np.array(labels, object))
    return RowMarks(
        labels=None if units is None else _digest(units),
        columns=tuple(_digest(column) for column in ordered if np.ptp(column)),
        label_sketch=() if units is None else _sketch(units),
        value_sketch=_sketch(rows),
    )


def _hashed(column: pd.Series) -> np.ndarray:
    # One table may hold as integers, or to more digits, what another holds as floats.
    if column.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return pd.util.hash_array(column.to_numpy(np.float32, na_value=np.nan))
    return pd.util.hash_array(column.astype(str).to_numpy(object))


def _digest(hashes: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(hashes).tobytes())


def _sketch(hashes: np.ndarray) -> tuple[int, ...]:
    return tuple(np.unique(hashes >> np.uint64(24))[:_SKETCH].tolist())
