"""`fit`: from a user's inputs to a result."""

from typing import Literal, Unpack

import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.errors import warned
from icon_stats._util.keywords import with_keywords
from icon_stats.data.options import Joining, TableOptions
from icon_stats.data.types import (
    Activations,
    DaskClient,
    MissingRule,
    Names,
    Outcome,
    Seed,
    TableLike,
)
from icon_stats.shares.estimate import estimate
from icon_stats.shares.imputed_designs import prepare_imputed
from icon_stats.shares.layer_screening import screen_layers
from icon_stats.shares.result import IconResults


@with_keywords
def fit(
    activations: Activations,
    concepts: TableLike | list[pd.DataFrame],
    outcome: Outcome = None,
    *,
    formula: str | None = None,
    missing: MissingRule | Literal["multiple"] = "drop",
    given: Names = (),
    curved: bool | Names | None = None,
    select: bool = False,
    scale: bool | None = None,
    weights: str | ArrayLike | None = None,
    adjust: bool = True,
    n_boot: int = 0,
    n_perm: int = 0,
    seed: Seed = None,
    client: DaskClient | None = None,
    **shared: Unpack[Joining],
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
    missing : {"drop", "raise", "multiple", "impute"}
        What to do with rows that lack a concept's value. ``"multiple"`` draws the values 20 times
        and averages the fits. ``"impute"`` fills them in by regression on the other concepts, and
        makes being missing a part of the concept.
    given : list of str
        Concepts that are credited first, in this order. The others get only what they add.
    curved : bool or list of str, optional
        Numeric concepts (with True, all of them) that enter as natural splines with 4 df. Unless
        it is False, the fit also gains any curve or product whose credit a bystander would get.
    select : bool
        Give zero to the concepts that a layer does not need. The outcome and `given` always stay.
    scale : bool, optional
        Whether a layer's columns count alike, or by their variance. By default they count alike,
        unless they look like principal components.
    weights : str or vector, optional
        Sampling weights. Only their ratios matter.
    adjust : bool
        Take from each share what the concept would explain by chance.
    n_boot : int
        Bootstrap replicates for `IconResults.conf_int`. 1,000 suits a report.
    n_perm : int
        Permutations for `IconResults.pvalues`.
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
    options = TableOptions.among(locals(), draws_gaps=True)
    with warned() as notes:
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
