"""How a table's cells are read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from icon_stats.data.tables.source import as_names, one_name


@dataclass(frozen=True, kw_only=True)
class CellOptions:
    """The options of `read_table` that decide what a cell means, in concepts and features alike."""

    id: str | None = None
    na_values: Any = None
    date_format: str | None = None
    as_is: Any = ()

    def __post_init__(self) -> None:
        is_flag = isinstance(self.as_is, bool | np.bool_)
        as_is = (bool(self.as_is) or []) if is_flag else as_names(self.as_is, "as_is")
        object.__setattr__(self, "id", one_name(self.id, "id"))
        object.__setattr__(self, "as_is", as_is)

    def is_real(self, name: str) -> bool:
        """Whether the user vouches for the suspect values of this column or layer."""
        return self.as_is is True or name in self.as_is
