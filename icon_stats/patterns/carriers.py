"""Where a named concept lies: in which columns of a layer, and in which rows."""

import numpy as np

from icon_stats.core.chance import Noise
from icon_stats.core.effects import Effects
from icon_stats.core.moments import Moments
from icon_stats.core.span import Span
from icon_stats.core.types import Floats


def column_shares(span: Span, effects: Effects, noise: Noise | None) -> Floats:
    """Each concept's unique share of each column, shape (p, q).

    With `noise`, chance is subtracted. Nothing is cut off at zero, so that a mean over columns is
    unbiased.
    """
    own, grouping = span.unique
    shares = grouping.total(np.square(effects.slopes.T @ own))
    if noise is not None:
        shares -= np.outer(effects.unexplained, noise.df(own[None], grouping) / noise.residual_df)
    return shares


def row_strengths(span: Span, moments: Moments) -> Floats:
    """How strongly each row shows each concept, shape (n, q).

    It is the row, less the other concepts' effects, projected on the concept's effect. For a
    concept of one column that is its direction; for others, it is the effect fitted for this row.
    """
    inverse = np.linalg.pinv(span.coordinates, rcond=0)
    residual_scores = moments.scores - span.basis @ moments.explained
    strengths = np.zeros((len(span.basis), len(span.grouping.sizes)))
    for concept, columns in enumerate(span.grouping.slices):
        own, reader = span.basis @ span.coordinates[:, columns], inverse[columns]
        overlap = reader @ moments.explained @ reader.T
        products = residual_scores @ reader.T + own @ overlap
        aims = np.ones_like(own) if own.shape[1] == 1 else own
        lengths = np.sqrt(np.maximum(np.sum(aims * (aims @ overlap), axis=1), 0))
        along = np.sum(products * aims, axis=1)
        np.divide(along, lengths, out=strengths[:, concept], where=lengths > 0)
    return strengths
