"""``icon-stats inspect``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import icon_stats
from icon_stats.cli.common import Categorical, Output, option_groups
from icon_stats.cli.reading import FileOptions


@option_groups
def command(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table of concepts or features.")],
    reading: FileOptions,
    output: Output,
    columns: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Only these columns, by name or pattern."),
    ] = None,
    categorical: Categorical = None,
    outcome: Annotated[
        str | None, Option(metavar="COLUMN", help="Name the levels that never meet its values.")
    ] = None,
) -> None:
    """Show how a table will be read, and which concepts go together."""
    from icon_stats.cli.selection import pick

    opened = reading.open(table)
    output.write(
        icon_stats.inspect_table(
            opened,
            outcome=outcome,
            columns=pick(columns, opened.names) if columns else None,
            categorical=pick(categorical or [], opened.names),
            **reading.cell_options(),
        )
    )
