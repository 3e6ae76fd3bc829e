"""What the public functions accept, and the options that turn a table into concepts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import Annotated, Any, Literal, Protocol, Self, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_choice, check_flag
from icon_stats._util.errors import InputError, arg
from icon_stats._util.keywords import Keyword
from icon_stats.data.tables import Table
from icon_stats.data.tables.source import CellOptions, as_names, one_name

_ID = Keyword(
    None,
    "str, optional",
    "The column that identifies a row. It is kept as text, and must be complete and unique. "
    "Inputs are joined on it; without it, labelled ones are joined on their labels and others by "
    "position.",
)
_CATEGORICAL = Keyword((), "list of str", "Columns whose numbers are codes for levels.")
_NA_VALUES = Keyword(
    None,
    "value, list, or mapping of column to list, optional",
    "Further values that mean missing, such as -9999, everywhere or by column.",
)
_DATE_FORMAT = Keyword(
    None,
    "str, optional",
    "The format of dates held as text, such as ``%d/%m/%Y``, where it is ambiguous.",
)
_AS_IS = Keyword(
    (),
    "list of str, or True",
    "Columns or layers whose suspect values are real, and so are not refused. True means all.",
)
_GROUPS = Keyword(None, "mapping of name to list of str, optional", "Columns that are one concept.")
_JOIN = Keyword(
    "exact",
    '{"exact", "inner"}',
    '``"inner"`` uses the ids that both sides have, where ``"exact"`` refuses unmatched ones.',
)
_CLUSTER = Keyword(
    None,
    "str, optional",
    "The column of repeated units, such as people with several scans. Chance, intervals and "
    "p-values then count units, not rows.",
)


class ArrowStream(Protocol):
    """A pyarrow or polars table, or any other that offers Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class DaskClient(Protocol):
    """A ``dask.distributed.Client``."""

    def submit(self, func: Any, *args: Any, **kwargs: Any) -> Any: ...


FilePath: TypeAlias = str | os.PathLike[str]
TableLike: TypeAlias = (
    FilePath | pd.DataFrame | ArrowStream | Mapping[str, ArrayLike] | ArrayLike | Table
)
LayerLike: TypeAlias = FilePath | ArrayLike | pd.DataFrame | ArrowStream | Table
Activations: TypeAlias = LayerLike | Mapping[str, LayerLike]
Outcome: TypeAlias = str | ArrayLike | None
Names: TypeAlias = str | Sequence[str]
_ByClass: TypeAlias = Mapping[Any, Names]
Prediction: TypeAlias = Names | _ByClass | Sequence[_ByClass]
Groups: TypeAlias = Mapping[str, Sequence[str]] | None
_Codes: TypeAlias = str | float | Sequence[str | float]
MissingCodes: TypeAlias = _Codes | Mapping[str, _Codes] | None
MissingRule: TypeAlias = Literal["drop", "raise", "impute"]
JoinRule: TypeAlias = Literal["exact", "inner"]
Seed: TypeAlias = int | np.random.Generator | None


class Reading(TypedDict, total=False):
    """What every function that reads a table takes."""

    id: Annotated[str | None, _ID]
    categorical: Annotated[Names, _CATEGORICAL]
    na_values: Annotated[MissingCodes, _NA_VALUES]
    date_format: Annotated[str | None, _DATE_FORMAT]
    as_is: Annotated[Names | bool, _AS_IS]


class Checking(Reading, total=False):
    """What a function that tests concepts takes."""

    groups: Annotated[Groups, _GROUPS]
    cluster: Annotated[str | None, _CLUSTER]


class Joining(Checking, total=False):
    """What a function that joins layers to a table takes."""

    join: Annotated[JoinRule, _JOIN]


@dataclass(frozen=True, kw_only=True)
class TableOptions(CellOptions):
    """Those options, checked, with the ones that `fit` describes."""

    formula: str | None = None
    categorical: Any = ()
    groups: Any = None
    missing: str = "drop"
    join: str = "exact"
    cluster: str | None = None
    given: Any = ()
    curved: Any = False
    select: bool = False
    scale: bool | None = True
    weights: Any = None

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("drop", "raise", "impute", "multiple"))
        check_choice("join", self.join, ("exact", "inner"))
        super().__post_init__()
        if isinstance(self.given, set | frozenset) and len(self.given) > 1:
            raise InputError(
                f"The order of {arg('given')} matters, and a set has none. Give a list."
            )
        is_flag = isinstance(self.curved, bool | np.bool_)
        names = None if is_flag or self.curved is None else as_names(self.curved, "curved")
        checked = {
            "cluster": one_name(self.cluster, "cluster"),
            "given": as_names(self.given, "given"),
            "curved": bool(self.curved) if is_flag else names,
            "select": check_flag("select", self.select),
            "scale": None if self.scale is None else check_flag("scale", self.scale),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def among(cls, arguments: Mapping[str, Any], *, draws_gaps: bool = False) -> Self:
        """The options in a public function's ``locals()``, so that it cannot forget one."""
        if not draws_gaps:
            check_choice("missing", arguments.get("missing", "drop"), ("drop", "raise", "impute"))
        given = {**arguments, **arguments.get("shared", {})}
        return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given})

    @cached_property
    def factors(self) -> list[str]:
        """The columns that `categorical` names."""
        return as_names(self.categorical, "categorical")

    @cached_property
    def weight_column(self) -> str | None:
        """The name in `weights`, unless that is a vector."""
        is_name = isinstance(self.weights, str | Integral) and not isinstance(self.weights, bool)
        return one_name(self.weights, "weights") if is_name else None

    @property
    def keeps_gaps(self) -> bool:
        """Whether a row that lacks a concept stays."""
        return self.missing in ("impute", "multiple")

    def as_given(self) -> dict[str, Any]:
        """The options by name, for a result to record."""
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.weights is not None:
            options["weights"] = self.weight_column or "(a vector)"
        return options
