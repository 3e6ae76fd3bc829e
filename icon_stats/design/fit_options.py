"""The options of `fit` that say how the concepts and the rows enter the estimator."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from icon_stats._util.arguments import check_choice, check_flag
from icon_stats._util.errors import InputError
from icon_stats.design.options import TableOptions
from icon_stats.io.tables.source import as_names, one_name


@dataclass(frozen=True, kw_only=True)
class FitOptions(TableOptions):
    """`fit` describes each option.

    ``missing="multiple"`` is held as ``"impute"`` with `multiple`: both keep the same rows.
    """

    given: Any = ()
    curved: Any = False
    select: bool = False
    scale: bool = True
    weights: Any = None
    multiple: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.given, set | frozenset) and len(self.given) > 1:
            raise InputError("The order of given= matters, and a set has none. Give a list.")
        is_flag = isinstance(self.curved, bool | np.bool_)
        checked = {
            "given": as_names(self.given, "given"),
            "curved": bool(self.curved) if is_flag else as_names(self.curved, "curved"),
            "select": check_flag("select", self.select),
            "scale": check_flag("scale", self.scale),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        missing = arguments.get("missing", "drop")
        check_choice("missing", missing, ("drop", "raise", "impute", "multiple"))
        filled = {"missing": "impute", "multiple": True} if missing == "multiple" else {}
        return super().among({**arguments, **filled})

    @classmethod
    def of(cls, options: TableOptions) -> "FitOptions":
        """Any function's options, with the defaults for those that it lacks."""
        return options if isinstance(options, FitOptions) else cls(**options.as_given())

    @cached_property
    def weight_column(self) -> str | None:
        """The name in `weights`, unless that is a vector."""
        is_name = isinstance(self.weights, str | Integral) and not isinstance(self.weights, bool)
        return one_name(self.weights, "weights") if is_name else None

    def as_given(self) -> dict[str, Any]:
        options = super().as_given()
        if options.pop("multiple"):
            options["missing"] = "multiple"
        if self.weights is not None:
            options["weights"] = self.weight_column or "(a vector)"
        return options
