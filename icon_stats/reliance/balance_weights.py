"""Weights to retrain with, under which concepts say nothing about the outcome."""

from typing import Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between
from icon_stats._util.errors import InputError, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.spelling import arg
from icon_stats._util.threads import serial_blas
from icon_stats.data.options import Reading, TableOptions
from icon_stats.data.sample import NO_VARIATION, column_names, read_sample
from icon_stats.data.types import Names, TableLike
from icon_stats.reliance.draws import association
from icon_stats.reliance.sides import concept_side, named_separation, outcome_side
from icon_stats.reliance.weights import training_weights

_NEGLIGIBLE = 0.03
_HARDLY_LESS = 0.95
_FEW = 0.25


@with_keywords
def balance_weights(
    data: TableLike,
    *,
    outcome: str,
    concepts: Names,
    event: str | None = None,
    positive: object = None,
    max_weight: float = 30.0,
    **shared: Unpack[Reading],
) -> "pd.Series[float]":
    """Weight every row so that several concepts at once are uncorrelated with the outcome.

    The outcome and each concept keep their distribution. Give the weights to a loss or a sampler,
    and a model gains nothing from using those concepts as a stand-in. Where they overlap the
    outcome too little for that, the weights remove what they can, and a warning says what is left.

    Parameters
    ----------
    data : table or path
        The training rows.
    outcome : str
    concepts : str or list of str
        Columns of any type. A row that lacks one is balanced on the others.
    event, positive : optional
        As in `ood_test`.
    max_weight : float
        No row counts more than this many average rows. A lower bound is used where it is enough.

    Returns
    -------
    Series
        A weight for each row, with mean one, on a pandas table's index or else by position. A row
        without an outcome has weight one.

    Examples
    --------
    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> weights = icon_stats.balance_weights(data, outcome="age", concepts=["site", "sex"])
    >>> by_site = (data.age * weights).groupby(data.site).sum() / weights.groupby(data.site).sum()
    >>> bool(by_site.std() < 0.001), float(weights.mean().round(9))
    (True, 1.0)
    """
    options = TableOptions.among(locals())
    bound, names = check_between("max_weight", max_weight, 1.1), column_names("concepts", concepts)
    with warned() as notes:
        sample = read_sample(
            data,
            options,
            notes,
            outcome=outcome,
            folds={},
            concepts=names,
            event=event,
            positive=positive,
        )
        target = outcome_side(sample, np.arange(len(sample.table)))
        found, sides = [], []
        for name in names:
            rows, concept = sample.concept(name)
            if concept is None:
                raise InputError(f"{name!r} cannot be balanced: {NO_VARIATION}.")
            found.append((rows, concept))
            side = concept_side(sample, concept, rows, target)
            sides.append(side.among(rows, len(sample.table)))
        with serial_blas():
            weights = training_weights(target, sides, bound)

        remains, reduced, given = [], False, ", beside the other concepts" * (len(names) > 1)
        for rows, concept in found:
            before, after = (
                abs(association(target.basis[rows], concept.basis, each[rows]))
                for each in (np.ones(len(weights)), weights)
            )
            reduced |= before > _NEGLIGIBLE and after < _HARDLY_LESS * before
            if after > _NEGLIGIBLE:
                apart = named_separation(sample, concept, rows)
                remains.append(
                    f"The correlation of {concept.name!r} with {sample.outcome.name} goes from "
                    f"{before:.2f} only to {after:.2f}: "
                    + (f"{apart}." if apart else f"too few rows break it{given}.")
                )
        if remains and not reduced:
            way_out = (
                f"No weights up to {bound:g} help. Leave out such a concept, or add other rows."
            )
            raise InputError(" ".join([*remains, way_out]))
        for text in remains:
            notes.warn(text)
        if (size := len(weights) / np.mean(np.square(weights))) < _FEW * len(weights):
            notes.warn(
                f"The weights make {len(weights):,} rows worth about {size:,.0f}. Fewer concepts "
                f"or a lower {arg('max_weight')} would keep more."
            )
        index = (
            data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(sample.cohort.n_read)
        )
        every = np.ones(len(index))
        every[sample.cohort.positions] = weights
        return pd.Series(every, index, name="weight")
