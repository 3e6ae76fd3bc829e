"""`fit`: from a user's inputs to a result."""

from typing import Literal

import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.errors import Notes
from icon_stats.api._steps.estimate import estimate
from icon_stats.api._steps.imputed_designs import prepare_imputed
from icon_stats.api._steps.layer_screening import screen_layers
from icon_stats.api._types import (
    Activations,
    DaskClient,
    Groups,
    JoinRule,
    MissingCodes,
    MissingRule,
    Names,
    Outcome,
    Seed,
    TableLike,
)
from icon_stats.design.fit_options import FitOptions
from icon_stats.results.icon_results import IconResults


def fit(
    activations: Activations,
    concepts: TableLike | list[pd.DataFrame],
    outcome: Outcome = None,
    *,
    formula: str | None = None,
    id: str | None = None,
    categorical: Names = (),
    groups: Groups = None,
    missing: MissingRule | Literal["multiple"] = "drop",
    na_values: MissingCodes = None,
    join: JoinRule = "exact",
    date_format: str | None = None,
    given: Names = (),
    curved: bool | Names = False,
    select: bool = False,
    scale: bool = True,
    weights: str | ArrayLike | None = None,
    adjust: bool = True,
    n_boot: int = 0,
    n_perm: int = 0,
    cluster: str | None = None,
    seed: Seed = None,
    client: DaskClient | None = None,
) -> IconResults:
    """Split each layer's variance among the concepts, and say how much none of them explains.

    Parameters
    ----------
    activations : layer, mapping of name to layer, or store
        A layer is an array or a tensor with rows first, a table, or a file. Put the input side
        first. A lone layer is named ``"layer"``.
    concepts : table or path
        Each column is a concept, but for `id`, `cluster` and `weights`, unless `formula` picks
        terms. With ``missing="multiple"``, a list of DataFrames counts as your own imputations.
    outcome : str or vector, optional
        What the model predicts: a column of `concepts`, one of `groups`, or a vector, then named
        ``"outcome"``. It is always among the concepts.
    formula : str, optional
        A right-hand side such as ``"sex + C(site) + bs(bmi, df=4)"``. Each term is a concept.
    id : str, optional
        The column on which rows are joined. Without it, labelled inputs are joined on their
        labels and others by position.
    categorical : list of str
        Columns whose numbers are codes for levels.
    groups : mapping of name to list of str, optional
        Columns that count as one concept.
    missing : {"drop", "raise", "multiple", "impute"}
        What to do with rows that lack a concept's value. ``"multiple"`` draws the values 20 times
        and averages the fits. ``"impute"`` fills in the mean, which hands share to proxies.
    na_values : list, or mapping of column to list, optional
        Further values that mean "missing", such as -9999.
    join : {"exact", "inner"}
        ``"inner"`` uses the ids that both sides have, where ``"exact"`` refuses unmatched ones.
    date_format : str, optional
        For dates held as text, such as ``"%d/%m/%Y"``.
    given : list of str
        Concepts that are credited first, in this order. The others get only what they add.
    curved : bool or list of str
        Numeric concepts (with True, all of them) that enter as natural splines with 4 df.
    select : bool
        Give zero to the concepts that a layer does not need. The outcome and `given` always stay.
    scale : bool
        False weights each column of a layer by its variance, as principal components need.
    weights : str or vector, optional
        Sampling weights. Only their ratios matter.
    adjust : bool
        Take from each share what the concept would explain by chance.
    n_boot : int
        Bootstrap replicates for `IconResults.conf_int`. 1,000 suits a report.
    n_perm : int
        Permutations for `IconResults.pvalues`.
    cluster : str, optional
        The column of repeated units, such as people with several scans.
    seed : int or numpy.random.Generator, optional
        For resampling and imputation. Without it one is drawn, and the summary gives it.
    client : dask.distributed.Client, optional
        Runs the passes over the layers on a cluster.

    Returns
    -------
    IconResults

    Examples
    --------
    The layer depends on age. Grip strength merely correlates with age, and gets nothing.

    >>> import numpy as np, icon_stats
    >>> random = np.random.default_rng(0)
    >>> age, noise = random.normal(size=(2, 2000))
    >>> layer = age[:, None] + random.normal(size=(2000, 16))
    >>> result = icon_stats.fit(layer, {"age": age, "grip": noise - age}, "age")
    >>> result.importance["layer"].round(1).to_dict()
    {'age': 0.5, 'grip': 0.0}
    """
    options, notes = FitOptions.among(locals()), Notes()
    design, imputed = prepare_imputed(activations, concepts, outcome, options, notes)
    screen_layers(design, notes)
    return estimate(
        design,
        options,
        notes,
        adjust=adjust,
        n_boot=n_boot,
        n_perm=n_perm,
        seed=seed,
        client=client,
        imputed=imputed,
    )
