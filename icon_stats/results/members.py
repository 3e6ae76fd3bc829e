"""The arrays and tables inside a result's file, to and from bytes. Nothing is pickled."""

import io
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from icon_stats.data.ids import id_text


def read_frame(content: bytes) -> pd.DataFrame:
    """A pandas table from Arrow's stream format."""
    table = pa.ipc.open_stream(content).read_all()
    table.validate(full=True)
    frame: pd.DataFrame = table.to_pandas()
    return frame


def frame_bytes(frame: pd.DataFrame) -> bytes:
    """A pandas table in Arrow's stream format."""
    # Row labels may be tuples or of mixed types, which Arrow cannot hold. They become ids.
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    table = pa.Table.from_pandas(frame.assign(**{str(n): frame[n].map(id_text) for n in mixed}))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def read_array(content: bytes) -> NDArray[Any]:
    """A view of the member's bytes, so that a false shape allocates nothing."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    values = np.frombuffer(content, dtype, offset=file.tell())
    return values.reshape(shape, order="F" if fortran else "C")


def array_bytes(array: NDArray[Any]) -> bytes:
    """An array in NumPy's format."""
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
    return buffer.getvalue()
