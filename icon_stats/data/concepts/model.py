"""An encoded concept, which can be bent or joined with others in a group."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, arg, unknown_name
from icon_stats.core.basis import bends, block_basis, joint_basis
from icon_stats.data.tables.source import as_names, column_name

Kind = Literal["numeric", "binary", "factor", "ordered", "date", "spline", "group", "term"]

UNEXPLAINED = "(unexplained)"
"""The label of the share that no concept explains. No concept may have this name."""


@dataclass(frozen=True)
class Concept:
    """One concept, encoded.

    Attributes
    ----------
    basis : ndarray, shape (n, df)
        Centred float64 columns that span the concept, with ``basis.T @ basis / n`` the
        identity. A constant concept has no columns.
    values : ndarray, shape (n,), or None
        The numbers of a numeric concept, or the days since 1970 of a date.
    codes : ndarray, shape (n,), or None
        For a binary, factor or ordered concept, each row's position in `levels`.
    levels : tuple of str
        The levels that occur in the rows used.
    present : ndarray, shape (n,), or None
        If gaps were filled, the rows that had a value. `basis` then spans "is missing" too, and
        the gaps in `values` and `codes` hold the mean and the commonest level.
    """

    name: str
    kind: Kind
    basis: NDArray[np.float64]
    values: NDArray[np.float64] | None = None
    codes: NDArray[np.intp] | None = None
    levels: tuple[str, ...] = ()
    present: NDArray[np.bool_] | None = None

    @property
    def df(self) -> int:
        return int(self.basis.shape[1])


@dataclass(frozen=True)
class Gaps:
    """The concepts' columns as numbers with NaN, for multiple imputation.

    Attributes
    ----------
    values : ndarray, shape (n, c)
        Codes for the columns that `is_factor` marks. Those that `is_curved` marks enter the fit
        through a spline or a transform.
    products : ndarray, shape (n, k)
        The terms that are made of several columns, none of which has gaps.
    encode : callable
        From `values` with its gaps filled to the concepts.
    """

    values: NDArray[np.float64]
    is_factor: NDArray[np.bool_]
    is_curved: NDArray[np.bool_]
    products: NDArray[np.float64]
    encode: Callable[[NDArray[np.float64]], tuple[Concept, ...]]


def is_straight(concept: Concept) -> bool:
    """Whether the concept entered as a straight line that could bend."""
    return concept.kind in ("numeric", "date") and concept.df == 1


def curve(
    concepts: Sequence[Concept], curved: bool | list[str], groups: Mapping[str, list[str]]
) -> list[Concept]:
    """Give the concepts that `curved` names, or the members of such a group, their bends."""
    by_name = {concept.name: concept for concept in concepts}
    chosen = set(by_name) if curved is True else set()
    for name in curved if isinstance(curved, list) else ():
        if name not in by_name and name not in groups:
            raise unknown_name("concept", name, [*by_name, *groups])
        members = groups.get(name, [name])
        if not any(by_name[member].kind in ("numeric", "date", "spline") for member in members):
            raise InputError(
                f"{arg('curved')} takes numbers and dates, and {name!r} is of the type "
                f"{by_name[members[0]].kind!r}. Take it out of {arg('curved')}."
            )
        chosen.update(members)
    return [_spline(c) if c.name in chosen and is_straight(c) else c for c in concepts]


def _spline(concept: Concept) -> Concept:
    basis = joint_basis([concept.basis, block_basis(bends(concept.basis[:, 0]))])
    return Concept(concept.name, "spline", basis, concept.values)


def read_groups(groups: Any, reserved: Mapping[str | None, str]) -> dict[str, list[str]]:
    """Check the argument `groups`. `reserved` gives the role of columns that may be in none."""
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        raise InputError(
            "groups must map each group's name to its columns, as in {'cognition': ['memory', "
            f"'speed']}}. For repeated measurements of one person, use {arg('cluster')}."
        )
    checked: dict[str, list[str]] = {}
    owners: dict[str, str] = {}
    for label, columns in groups.items():
        name, members = column_name(label), as_names(columns, "groups")
        if not name or not members or name in checked:
            raise InputError(f"The group {name!r} needs a name of its own and at least one column.")
        for member in members:
            if member in reserved:
                raise InputError(
                    f"Column {member!r} is the {reserved[member]}. Take it out of group {name!r}."
                )
            if owners.setdefault(member, name) != name:
                raise InputError(
                    f"Column {member!r} is in the groups {owners[member]!r} and {name!r}. Keep it "
                    "in one."
                )
        checked[name] = members
    return checked


def merge_groups(concepts: Sequence[Concept], groups: Mapping[str, list[str]]) -> list[Concept]:
    """Replace each group's members by one concept, where the first of them stood."""
    by_name = {concept.name: concept for concept in concepts}
    owners = {member: name for name, members in groups.items() for member in members}
    for name in groups:
        if name in by_name and name not in owners:
            raise InputError(f"The group {name!r} has the name of another concept. Rename it.")
    merged: dict[str, Concept] = {}
    for concept in concepts:
        name = owners.get(concept.name, concept.name)
        if concept.name not in owners:
            merged[name] = concept
        elif name not in merged:
            basis = joint_basis([by_name[member].basis for member in groups[name]])
            merged[name] = Concept(name, "group", basis)
    return list(merged.values())
