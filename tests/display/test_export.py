import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from icon_stats.display.text import to_csv, to_json


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r=1"])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_stays_text(text, dtype):
    frame = pd.DataFrame({text: pd.Series([text], dtype=dtype), "share": [-0.1 - 0.2]})
    rows = list(csv.reader(io.StringIO(to_csv(frame), newline="")))
    assert rows == [[f"'{text}", "share"], [f"'{text}", repr(-0.1 - 0.2)]]


def test_a_line_break_in_a_name_starts_no_row():
    text = to_csv(pd.DataFrame({"name": ["a\r=1", "b\n=1"]}))
    assert len(list(csv.reader(io.StringIO(text, newline="")))) == 3


def test_json_is_strict_and_versioned():
    frame = pd.DataFrame({"name": ["=a", None], "share": [np.nan, np.inf], "used": [True, False]})
    document = json.loads(to_json(frame, nobs=np.int64(3), notes=("x",)))
    assert (document["format_version"], document["nobs"], document["notes"]) == (1, 3, ["x"])
    assert document["rows"] == [
        {"name": "=a", "share": None, "used": True},
        {"name": None, "share": None, "used": False},
    ]
