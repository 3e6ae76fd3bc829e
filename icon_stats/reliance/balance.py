"""A subsample to retrain on, in which a concept says nothing about the outcome."""

from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.spelling import arg
from icon_stats._util.threads import serial_blas
from icon_stats.core.basis import block_basis
from icon_stats.data.options import Reading, TableOptions
from icon_stats.data.sample import NO_VARIATION, column_name, read_sample
from icon_stats.data.tables import load_table
from icon_stats.data.tables.source import as_names
from icon_stats.data.types import Names, TableLike
from icon_stats.reliance.matched_sets import Limits, Matcher, Pair
from icon_stats.reliance.outcome_bins import outcome_bins
from icon_stats.reliance.sides import named_separation
from icon_stats.reliance.strata import balanceable_rows, concept_levels
from icon_stats.reliance.whole_clusters import ClusterMatcher

_LEAST_ROWS = 20
_CONCEPT_BINS = 5
# The twin and the balanced sample share their bin counts, so their likeness to the whole table
# need not be as close as a test's sets are to its reference.
_MEAN_IN_SD = 0.02
_VARIANCE = 0.05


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

        pair = Pair.refused(NO_VARIATION)
        if (typed := sample.concept(name)[1]) is not None:
            bins = outcome_bins(sample)
            mean = None if bins.sd is None else _MEAN_IN_SD * bins.sd
            columns = [bins.basis[:, :0]]
            for other in filter(None, (sample.concept(other)[1] for other in others)):
                columns += [other.basis, other.basis**2] if other.codes is None else [other.basis]
            kept, left_out = balanceable_rows(typed, bins)
            if left_out:
                notes.warn(left_out)
            draw = (
                Matcher if sample.clusters is None else partial(ClusterMatcher, sample.units(kept))
            )
            matcher = draw(
                bins.take(kept),
                concept_levels(typed, _CONCEPT_BINS).take(kept),
                Limits(
                    correlation,
                    size or max(_LEAST_ROWS, len(bins.codes) // 10),
                    mean,
                    _VARIANCE,
                    size,
                ),
                covariates=block_basis(np.hstack(columns))[kept],
            )
            with serial_blas():
                pair = matcher.draw(rng).within(kept)
        if pair.reason:
            every = np.arange(len(sample.table))
            apart = "" if typed is None else named_separation(sample, typed, every)
            raise InputError(
                f"No subsample balances {name!r} against {sample.outcome.name!r} "
                f"({'; '.join(filter(None, [pair.reason, apart]))}). Try balance_weights, a "
                f"smaller {arg('size')}, a larger {arg('max_correlation')} or fewer levels, or "
                "keep only the range of the outcome in which every level occurs."
            )
        rows = sample.cohort.positions[pair.control if twin else pair.balanced]
        if not isinstance(data, pd.DataFrame):
            data = load_table(data, options, categorical=sample.cohort.factors, notes=notes)
        return pd.DataFrame(data.iloc[rows], copy=True)
