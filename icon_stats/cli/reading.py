"""The options that say how a table's file is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from icon_stats.cli.words import split_names

Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of a text file, such as cp1250.")
]
Sep = Annotated[
    str | None, Option(metavar="MARK", help="The character between cells; \\t for a tab.")
]
LabelRows = Annotated[
    int | None, Option(metavar="N", help="How many rows of labels or units stand under the header.")
]


@dataclass(frozen=True)
class FileOptions:
    """How a table is read."""

    id: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column that identifies a row. Rows are joined on it."),
    ] = None
    na_values: Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]VALUE",
            help="A further value that means missing, everywhere or in one column. Repeatable.",
        ),
    ] = None
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="How dates are written, such as %d/%m/%Y.")
    ] = None
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, where a file leaves it open.")
    ] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The sheet of a workbook that has several.")
    ] = None
    encoding: Encoding = None
    sep: Sep = None
    label_rows: LabelRows = None

    def file_options(self) -> dict[str, Any]:
        """The options of `open_table` that were given."""
        names = ("decimal", "sheet", "encoding", "sep", "label_rows")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def open(self, path: str | Path, *, features: bool = False) -> Any:
        """The table at `path`, not yet read, for any function that takes a table."""
        from icon_stats.data.tables import open_table

        options = self.file_options()
        if features and self.label_rows:
            # The option is meant for the concepts, unless this file shows such rows too.
            table = open_table(path, **{**options, "label_rows": None})
            if not table.label_warning:
                return table
        return open_table(path, **options)

    def cell_options(self) -> dict[str, Any]:
        """``id``, ``na_values`` and ``date_format``, as `load_table` and `fit` take them."""
        from icon_stats.data.tables.missing import EVERY_COLUMN

        codes: dict[str, list[str]] = {}
        for item in self.na_values or ():
            column, _, value = item.rpartition("=")
            # "<=5" is a value, not the value 5 in a column "<".
            column, value = (column, value) if column.strip("<>") else ("", item)
            known = codes.setdefault(column or EVERY_COLUMN, [])
            known[:] = dict.fromkeys([*known, value, *split_names([value])])
        return {"id": self.id, "na_values": codes or None, "date_format": self.date_format}
