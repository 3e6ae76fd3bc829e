"""Which concepts overlap: in the cohort itself, or in what they explain of a layer."""

import numpy as np

from icon_stats.core.moments import Moments
from icon_stats.core.span import ALIASED_VARIANCE, Span, whitening
from icon_stats.core.types import Indices

_CANDIDATES = 10  # a rival is sought among the concepts most associated with one


def aliased_sets(span: Span) -> list[Indices]:
    """The sets of concepts among whose columns some combination is constant."""
    from scipy.sparse.csgraph import connected_components

    total = span.grouping.total
    linked = total(total((span.aliases @ span.aliases.T) ** 2).T) > ALIASED_VARIANCE**2
    involved = span.unique[1].sizes < span.grouping.sizes
    labels = connected_components(linked & involved & involved[:, None], directed=False)[1]
    return [np.flatnonzero(labels == label) for label in dict.fromkeys(labels[involved])]


def closest_rival(span: Span, moments: Moments, concept: int) -> int:
    """The other concept whose presence most changes what this one explains."""
    coordinates, grouping = span.coordinates, span.grouping
    own = coordinates[:, grouping.slices[concept]]
    association = grouping.total(np.sum((own.T @ coordinates) ** 2, axis=0))
    candidates = [int(other) for other in np.argsort(-association) if other != concept]

    alone = np.sum(own * (moments.explained @ own))

    def change(other: int) -> float:
        theirs = coordinates[:, grouping.slices[other]]
        rest = own - theirs @ (theirs.T @ own)
        rest = rest @ whitening(rest.T @ rest)[0]
        return float(abs(np.sum(rest * (moments.explained @ rest)) - alone))

    return max(candidates[:_CANDIDATES], key=change)
