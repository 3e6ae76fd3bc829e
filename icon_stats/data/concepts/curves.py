"""Numeric concepts as natural splines."""

from collections.abc import Mapping, Sequence

from icon_stats._util.errors import InputError, unknown_name
from icon_stats._util.spelling import arg
from icon_stats.core.basis import block_basis, joint_basis
from icon_stats.core.splines import bends
from icon_stats.data.concepts.model import Concept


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
