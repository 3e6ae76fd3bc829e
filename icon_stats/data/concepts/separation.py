"""Levels of a concept and values of the outcome that never meet, put in words."""

import numpy as np

from icon_stats.data.concepts.model import Concept

_BY_CHANCE = 1e-4
_CLAUSES = 3


def separation(outcome: Concept, concept: Concept) -> str:
    """A clause that names where two concepts on the same rows do not overlap; "" if they do.

    A rare level that lacks a class by chance is not named.

    >>> import pandas as pd
    >>> from icon_stats._util.errors import Notes
    >>> from icon_stats.data.concepts.columns import to_concept
    >>> dx = pd.Series(["mel"] * 30 + ["nevus"] * 70)
    >>> proof = pd.Series(["histo"] * 50 + ["follow-up"] * 50)
    >>> separation(to_concept("dx", dx, notes=Notes()), to_concept("proof", proof, notes=Notes()))
    "every row with dx 'mel' has proof 'histo'"
    """
    if outcome.codes is None or concept.codes is None:
        clauses = _apart(outcome, concept) + _apart(concept, outcome)
    else:
        clauses = _confined(outcome, concept) or _confined(concept, outcome)
    return "; ".join(clauses[:_CLAUSES])


def _confined(first: Concept, second: Concept) -> list[str]:
    """The levels of `first` that occur with one level of `second` only, largest first."""
    assert first.codes is not None and second.codes is not None
    counts = np.zeros((len(first.levels), len(second.levels)))
    np.add.at(counts, (first.codes, second.codes), 1)
    sizes, homes = counts.sum(axis=1), counts.argmax(axis=1)
    log_chance = sizes * np.log(counts.sum(axis=0)[homes] / counts.sum())
    named = (counts.max(axis=1) == sizes) & (log_chance < np.log(_BY_CHANCE / len(sizes)))
    by_home: dict[int, list[str]] = {}
    for at in np.flatnonzero(named)[np.argsort(-sizes[named], kind="stable")]:
        by_home.setdefault(homes[at], []).append(first.levels[at])
    return [
        f"every row with {first.name} {' or '.join(map(repr, levels[:_CLAUSES]))}"
        + f" or one of {len(levels) - _CLAUSES} more" * (len(levels) > _CLAUSES)
        + f" has {second.name} {second.levels[home]!r}"
        for home, levels in by_home.items()
    ]


def _apart(number: Concept, factor: Concept) -> list[str]:
    """The levels of `factor` whose values of `number` all lie beyond those of the other rows."""
    if number.kind != "numeric" or number.values is None or factor.codes is None:
        return []
    clauses = []
    for side, sign in (("above", 1), ("below", -1)):
        values = sign * number.values
        level = factor.codes[values.argmax()]
        own = factor.codes == level
        is_chance = own.sum() * np.log(own.mean()) > np.log(_BY_CHANCE / len(factor.levels))
        if not is_chance and values[own].min() > (edge := values[~own].max()):
            clauses.append(
                f"every row with {factor.name} {factor.levels[level]!r} has {number.name} {side} "
                f"{sign * edge:.4g}, and no other row has"
            )
    return clauses[: len(factor.levels) - 1]
