"""How a table's cells are read."""

from dataclasses import dataclass
from typing import Any

from icon_stats.io.tables.source import one_name


@dataclass(frozen=True, kw_only=True)
class CellOptions:
    """The options of `read_table` that decide what a cell means, in concepts and features alike."""

    id: str | None = None
    na_values: Any = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", one_name(self.id, "id"))
