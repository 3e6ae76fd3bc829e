"""Rows and weights to retrain on, under which concepts say nothing about the outcome."""

from typing import Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, arg, call, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.threads import serial_blas
from icon_stats.core.basis import block_basis
from icon_stats.data.options import Names, Reading, TableLike, TableOptions
from icon_stats.data.sample import NO_VARIATION, column_name, read_sample
from icon_stats.data.tables import load_table
from icon_stats.data.tables.source import as_names
from icon_stats.reliance import sides
from icon_stats.reliance.matched_sets import Limits, Matcher
from icon_stats.reliance.statistics import association
from icon_stats.reliance.weights import training_weights

_LEAST_ROWS = 20
# The twin and the balanced sample share their bin counts, so their likeness to the whole table
# need not be as close as a test's sets are to its reference.
_MEAN_IN_SD, _VARIANCE = 0.02, 0.05
_NEGLIGIBLE, _HARDLY_LESS, _FEW = 0.03, 0.95, 0.25


@with_keywords
def balance(
    data: TableLike,
    *,
    outcome: str,
    concept: str,
    twin: bool = False,
    match: Names = (),
    size: int | None = None,
    max_correlation: float = 0.01,
    seed: int | np.random.Generator = 0,
    cluster: str | None = None,
    **shared: Unpack[Reading],
) -> pd.DataFrame:
    """Draw a subsample in which a concept is uncorrelated with the outcome, to retrain on.

    Train one model on it and one on its twin, which has the same size and the same distributions
    of outcome and concept but keeps their natural correlation. The gap in accuracy is what that
    correlation gave the model.

    Parameters
    ----------
    data : table or path
    outcome, concept : str
        Columns, each a number or a factor.
    twin : bool
        Return the twin. Leave every other argument as it was for the balanced sample.
    match : str or list of str
        Other columns, such as age, whose mean and variance or whose levels' shares should agree
        between the two samples.
    size : int, optional
        The number of rows. By default, about the most that can be balanced: a tenth at least.
    max_correlation : float
        The correlation that may remain.
    seed : int or numpy.random.Generator
        It is fixed by default, so that two calls give a sample and its twin. A generator must be
        in the same state for both.
    cluster : str, optional
        The column of repeated units, such as the person, whose rows are drawn together. The sizes
        of the sample and its twin then agree only closely, with each other and with `size`.

    Returns
    -------
    DataFrame
        The rows drawn, each once, in their order, with every column. They keep a pandas table's
        index; for any other input the index is the row's position.

    Examples
    --------
    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> roles = {"outcome": "age", "concept": "sex"}
    >>> balanced = icon_stats.balance(data, **roles)
    >>> twin = icon_stats.balance(data, **roles, twin=True)
    >>> len(balanced) == len(twin), bool(abs(balanced.age.corr(balanced.sex == "male")) < 0.01)
    (True, True)
    """
    options = TableOptions.among(locals())
    twin = check_flag("twin", twin)
    name, others = column_name("concept", concept), as_names(match, "match")
    # A seed that is drawn anew could not give a sample's twin.
    rng = np.random.default_rng(check_count("seed", seed) if seed is None else choose_seed(seed))
    size = None if size is None else check_count("size", size, _LEAST_ROWS)
    correlation = check_between("max_correlation", max_correlation, 0, 1)
    names = [name, *others]
    with warned() as notes:
        sample = read_sample(
            data, options, notes, outcome=outcome, folds={}, concepts=names, required=names
        )

        every, typed = sample.concept(name)
        if typed is None:
            raise InputError(f"{name!r} cannot be balanced: {NO_VARIATION}.")
        bins, least = sides.outcome_bins(sample), size or max(_LEAST_ROWS, len(every) // 10)
        limits = Limits(correlation, least, bins.sd and _MEAN_IN_SD * bins.sd, _VARIANCE, size)
        columns = [bins.basis[:, :0]]
        for other in filter(None, (sample.concept(other)[1] for other in others)):
            columns += [other.basis, other.basis**2] if other.codes is None else [other.basis]
        kept = sides.balanceable_rows(typed, bins, notes)
        levels = sides.concept_side(sample, typed, every, bins.basis).take(kept)
        matched = block_basis(np.hstack(columns))[kept]
        units = None if sample.clusters is None else sample.units(kept)
        with serial_blas():
            pair = Matcher(bins.take(kept), levels, limits, True, matched, units).draw(rng)
        if pair.reason:
            apart = sides.named_separation(sample, typed, every)
            raise InputError(
                f"No subsample balances {name!r} against {sample.outcome.name!r} "
                f"({'; '.join(filter(None, [pair.reason, apart]))}). Try "
                f"{call('balance_weights')}, a smaller {arg('size')}, a larger "
                f"{arg('max_correlation')} or fewer levels, or keep only the range of the outcome "
                "in which every level occurs."
            )
        rows = sample.cohort.positions[kept[pair.sets[twin]]]
        if not isinstance(data, pd.DataFrame):
            data = load_table(data, options, categorical=sample.cohort.factors, notes=notes)
        return pd.DataFrame(data.iloc[rows], copy=True)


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
    bound = check_between("max_weight", max_weight, 1.1)
    with warned() as notes:
        sample = sides.sample_among(locals(), notes)
        target = sides.outcome_side(sample, np.arange(len(sample.table)))
        found, balanced = [], []
        for name in sample.members:
            rows, concept = sample.concept(name)
            if concept is None:
                raise InputError(f"{name!r} cannot be balanced: {NO_VARIATION}.")
            found.append((rows, concept))
            side = sides.concept_side(sample, concept, rows, target.basis[rows])
            balanced.append(side.among(rows, len(sample.table)))
        with serial_blas():
            weights = training_weights(target, balanced, bound)

        remains, reduced, given = [], False, ", beside the other concepts" * (len(found) > 1)
        for rows, concept in found:
            before, after = (
                abs(association(target.basis[rows], concept.basis, each[rows]))
                for each in (np.ones(len(weights)), weights)
            )
            reduced |= before > _NEGLIGIBLE and after < _HARDLY_LESS * before
            if after > _NEGLIGIBLE:
                apart = sides.named_separation(sample, concept, rows)
                remains.append(
                    f"The correlation of {concept.name!r} with {sample.outcome.name} goes from "
                    f"{before:.2f} only to {after:.2f}: "
                    + (f"{apart}." if apart else f"too few rows break it{given}.")
                )
        if remains and not reduced:
            raise InputError(" ".join([*remains, "Leave out such a concept, or add other rows."]))
        for text in remains:
            notes.warn(text)
        if (size := len(weights) / np.mean(np.square(weights))) < _FEW * len(weights):
            notes.warn(
                f"The weights make {len(weights):,} rows worth about {size:,.0f}. Fewer concepts "
                f"or a lower {arg('max_weight')} would keep more."
            )
        every = np.ones(sample.cohort.n_read)
        every[sample.cohort.positions] = weights
        return pd.Series(
            every, data.index if isinstance(data, pd.DataFrame) else None, name="weight"
        )
