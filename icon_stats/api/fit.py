"""`fit`: from a user's inputs to a result."""

from icon_stats._util.errors import Notes
from icon_stats.api._steps.estimate import estimate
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
from icon_stats.design.layer_design import prepare
from icon_stats.design.options import TableOptions
from icon_stats.results.icon_results import IconResults


def fit(
    activations: Activations,
    concepts: TableLike,
    outcome: Outcome = None,
    *,
    formula: str | None = None,
    id: str | None = None,
    categorical: Names = (),
    groups: Groups = None,
    missing: MissingRule = "drop",
    na_values: MissingCodes = None,
    join: JoinRule = "exact",
    date_format: str | None = None,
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
        Each column is a concept, but for `id` and `cluster`, unless `formula` picks terms.
    outcome : str or vector, optional
        What the model predicts: a column of `concepts`, or a vector, then named ``"outcome"``.
        It is always among the concepts.
    formula : str, optional
        A right-hand side such as ``"sex + C(site) + bs(bmi, df=4)"``. Each term is a concept.
    id : str, optional
        The column on which rows are joined. Without it, labelled inputs are joined on their
        labels and others by position.
    categorical : list of str
        Columns whose numbers are codes for levels.
    groups : mapping of name to list of str, optional
        Columns that count as one concept.
    missing : {"drop", "raise", "impute"}
        What to do with rows that lack a concept's value.
    na_values : list, or mapping of column to list, optional
        Further values that mean "missing", such as -9999.
    join : {"exact", "inner"}
        ``"inner"`` uses the ids that both sides have, where ``"exact"`` refuses unmatched ones.
    date_format : str, optional
        For dates held as text, such as ``"%d/%m/%Y"``.
    adjust : bool
        Take from each share what the concept would explain by chance.
    n_boot : int
        Bootstrap replicates for `IconResults.conf_int`. 1,000 suits a report.
    n_perm : int
        Permutations for `IconResults.pvalues`.
    cluster : str, optional
        The column of repeated units, such as people with several scans.
    seed : int or numpy.random.Generator, optional
        For the bootstrap and the permutations. Without it one is drawn, and the summary gives it.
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
    options, notes = TableOptions.among(locals()), Notes()
    design = prepare(activations, concepts, outcome, options, notes)
    return estimate(
        design,
        options,
        notes,
        adjust=adjust,
        n_boot=n_boot,
        n_perm=n_perm,
        seed=seed,
        client=client,
    )
