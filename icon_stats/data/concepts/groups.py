"""Columns or terms that count as one concept."""

from collections.abc import Mapping, Sequence
from typing import Any

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.core.basis import joint_basis
from icon_stats.data.concepts.model import Concept
from icon_stats.data.tables.source import as_names, column_name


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
