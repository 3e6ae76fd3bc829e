"""`erasure_test`: whether a model uses what an eraser removes."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_count, choose_seed
from icon_stats._util.errors import InputError, warned
from icon_stats._util.progress import progress
from icon_stats._util.spelling import arg
from icon_stats.data.types import Seed
from icon_stats.networks.network import Forward
from icon_stats.networks.pooling import TokenMask
from icon_stats.repair.controls import count_repeated
from icon_stats.repair.erased_runs import start_runs
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.erasure_results import ErasureResults
from icon_stats.repair.output_metric import (
    output_distance,
    output_metric,
    row_units,
    row_vector,
)


def erasure_test(
    eraser: Eraser,
    model: Any,
    data: Any,
    outcome: ArrayLike | None = None,
    *,
    layer: str | None = None,
    metric: str | None = None,
    classes: Sequence[Any] | None = None,
    positive: object = None,
    cluster: ArrayLike | None = None,
    n_random: int = 20,
    seed: Seed = None,
    output: str | None = None,
    pool: str | None = None,
    ids: Iterable[object] | str | None = None,
    batch_size: int | None = None,
    token_mask: TokenMask = None,
    forward: Forward | None = None,
) -> ErasureResults:
    """Measure how a model's output and accuracy change when a concept is erased from a layer.

    Beside it stands the change when each row is moved just as far along random directions.

    Parameters
    ----------
    eraser : Eraser
        Fitted on other rows than these. A warning says if it was not.
    model : torch.nn.Module, estimator or function
        A PyTorch model runs whole. Any other is the part that comes after the layer.
    data
        For a PyTorch model, its inputs in any form that `capture` takes. Otherwise the layer.
    outcome : vector, optional
        Each row's true value or class. A Series is joined on its index if the data have ids.
    layer : str, optional
        The layer as `capture` names it. By default, the eraser's ``layer``.
    metric : {"mae", "auc", "error", "brier", "log_loss"}, optional
        By default ``"mae"`` for a number and ``"auc"`` for classes.
    classes : list, optional
        The class of each column of the output, unless the outcome counts them from 0.
    positive : optional
        One class to measure against the rest, or the class that a single output stands for.
    cluster : vector, optional
        Each row's repeated unit, such as the person, for the intervals.
    n_random : int
        How many sets of random directions. Each takes one more run of the model.
    seed : int or numpy.random.Generator, optional
        For those directions. Without it one is drawn, and the summary gives it.
    output : str, optional
        The scores, if the model gives several tensors: ``"output[logits]"``, for example.
    pool, ids, batch_size, token_mask, forward
        As in `capture`.

    Returns
    -------
    ErasureResults

    Examples
    --------
    Half of the columns show the scanner, and the model adds them up.

    >>> import numpy as np, icon_stats
    >>> scanner = np.arange(2000) % 2
    >>> layer = np.random.default_rng(0).normal(size=(2000, 64))
    >>> layer[:, :32] += 2 * scanner[:, None]
    >>> eraser = icon_stats.erase(layer[:1000], {"scanner": scanner[:1000]}, "scanner")
    >>> model = lambda values: values[:, :32].mean(axis=1)
    >>> table = icon_stats.erasure_test(eraser, model, layer[1000:], seed=0).to_frame()
    >>> table[["change", "random"]].round(1).to_dict("records")
    [{'change': 1.0, 'random': 0.1}]
    """
    if not isinstance(eraser, Eraser):
        raise InputError(
            f"The first argument is what erase returns, not a {type(eraser).__name__}."
        )
    if outcome is None and not (metric is classes is positive is None):
        raise InputError(
            f"{arg('metric')}, {arg('classes')} and {arg('positive')} need the outcome. Give it "
            "too."
        )
    seed, n_random = choose_seed(seed), check_count("n_random", n_random, 1)
    options: dict[str, Any] = {"output": output, "pool": pool, "ids": ids, "batch_size": batch_size}
    options |= {"token_mask": token_mask, "forward": forward}
    with warned() as notes:
        runs = start_runs(eraser, model, data, layer, options, notes)
        n = len(runs.untouched)
        if n_fitted := count_repeated(runs.marks, eraser._marks):
            notes.warn(
                f"{n_fitted:,} of these {n:,} rows are among those that the eraser was fitted on, "
                "where erasure is complete by construction. Test it on other rows."
            )
        units = row_units(cluster, n, runs.layer.ids, notes)
        measures = [output_distance(runs.untouched)]
        if outcome is not None:
            vector = row_vector("outcome", outcome, n, runs.layer.ids, notes)
            known = getattr(model, "classes_", None) if classes is None else classes
            measures.append(output_metric(vector, runs.untouched, metric, known, positive, notes))

        erased = runs.outputs(eraser._effects)
        tries = islice(runs.controls(eraser, units, np.random.default_rng(seed)), n_random)
        controls = [
            [each.value(found) for each in measures]
            for found in progress(tries, "Trying random directions", n_random)
        ]
        table = [
            each.change(runs.untouched, erased, values, units)
            for each, values in zip(measures, np.transpose(controls), strict=True)
        ]
        return ErasureResults(
            _table=pd.DataFrame(table),
            layer=layer or eraser.layer,
            removed=eraser.removed,
            kept=eraser.kept,
            output_sd=float(runs.untouched.std(axis=0).mean()),
            nobs=n,
            n_fitted=n_fitted,
            n_random=n_random,
            seed=seed,
            notes=notes.texts(),
        )
