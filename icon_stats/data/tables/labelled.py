"""SPSS, Stata and SAS files, with their value labels. Their own missing codes become gaps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from icon_stats._util.errors import InputError, require
from icon_stats._util.spelling import arg
from icon_stats.data.tables.source import Column, Table, column_name

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def open_labelled(path: Path, encoding: str | None) -> Table:
    """A file with one of the endings in `READERS`."""
    library, suffix = require("pyreadstat", "stats"), path.suffix.lower()
    given = {"encoding": encoding} if encoding and suffix != ".por" else {}

    def call(reader: str, file: Path, **options: Any) -> Any:
        try:
            return getattr(library, reader)(str(file), **given, **options)
        except MemoryError:
            raise
        except Exception as error:  # Not every version of pyreadstat exports its errors.
            raise InputError(
                f"Cannot read {file}: {error}. Check that it is complete, and if its text is not "
                f"in the encoding that it states, pass read_table(..., {arg('encoding')})."
            ) from error

    facts = call(READERS[suffix], path, metadataonly=True)[1]
    names, sets, remarks = facts.column_names, facts.value_labels, []
    if suffix in (".sas7bdat", ".xpt"):
        # SAS keeps the labels in a file of their own.
        places = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if catalog := next(filter(Path.is_file, places), None):
            sets = call("read_sas7bcat", catalog)[1].value_labels
            remarks.append(f"The value labels of {path} are taken from {catalog.name}.")

    def read(places: Sequence[int]) -> tuple[list[Column], pd.Index]:
        wanted = [names[place] for place in places]
        frame = call(READERS[suffix], path, usecols=list(set(wanted)))[0]
        return [frame[name].infer_objects() for name in wanted], frame.index

    # A SAS format is named with its width, as in SEXF8.
    labels = {
        column_name(name): sets.get(key) or sets.get(key.rstrip("0123456789."), {})
        for name, key in facts.variable_to_label.items()
    }
    header = tuple(map(column_name, names))
    return Table(str(path), header, read, path, remarks=tuple(remarks), value_labels=labels)
