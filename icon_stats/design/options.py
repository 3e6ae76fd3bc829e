"""The table options that the public functions share."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from icon_stats._util.arguments import check_choice
from icon_stats.io.tables.cell_options import CellOptions
from icon_stats.io.tables.source import as_names, one_name


@dataclass(frozen=True, kw_only=True)
class TableOptions(CellOptions):
    """How a table becomes concepts on a set of rows. `fit` describes each option."""

    formula: str | None = None
    categorical: Any = ()
    groups: Any = None
    missing: str = "drop"
    join: str = "exact"
    cluster: str | None = None

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("drop", "raise", "impute"))
        check_choice("join", self.join, ("exact", "inner"))
        super().__post_init__()
        object.__setattr__(self, "cluster", one_name(self.cluster, "cluster"))

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """The options in a public function's ``locals()``, so that it cannot forget one."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    @cached_property
    def factors(self) -> list[str]:
        """The columns that `categorical` names."""
        return as_names(self.categorical, "categorical")

    def as_given(self) -> dict[str, Any]:
        """The options by name, for a result to record."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
