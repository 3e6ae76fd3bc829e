"""`erasure_test`: whether a model uses what an eraser removes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_count, choose_seed
from icon_stats._util.errors import InputError, quoted, warned
from icon_stats._util.progress import progress
from icon_stats._util.spelling import arg, call
from icon_stats.data.types import Seed
from icon_stats.display.text import Summary, TextTable, pvalue
from icon_stats.networks.network import Forward
from icon_stats.networks.pooling import TokenMask
from icon_stats.repair.controls import (
    count_repeated,
    random_effects,
)
from icon_stats.repair.eraser import Eraser, nothing_kept, settings
from icon_stats.repair.measures import Judge, distance, paired_change, row_units, row_vector
from icon_stats.repair.runs import start_runs
from icon_stats.results.base import Results
from icon_stats.scoring.metrics import METRIC_NAMES, measure
from icon_stats.scoring.scorer import TESTED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ErasureResults(Results):
    """What erasing some concepts from a layer does to a model. `erasure_test` returns one.

    Attributes
    ----------
    layer : str
        The layer's name.
    removed, kept : tuple of str
        The eraser's concepts.
    output_sd : float
        The untouched output's standard deviation, averaged over its columns.
    nobs, n_fitted : int
        The rows, and how many of them were recognised as rows that the eraser was fitted on.
    n_random : int
        The sets of random directions.
    seed : int
        Passing it to `erasure_test` repeats the result.
    notes : tuple of str
        Every remark and warning about the data.

    Examples
    --------
    >>> import numpy as np, icon_stats
    >>> layer = np.random.default_rng(0).normal(size=(200, 8))
    >>> eraser = icon_stats.erase(layer[:100], {"site": list("ab") * 50}, "site")
    >>> result = icon_stats.erasure_test(eraser, lambda values: values[:, 0], layer[100:])
    >>> result.nobs, result.n_fitted
    (100, 0)
    """

    _table: pd.DataFrame
    layer: str
    removed: tuple[str, ...]
    kept: tuple[str, ...]
    output_sd: float
    nobs: int
    n_fitted: int
    n_random: int
    seed: int
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """A row for each ``measure``: ``"output"``, and with an outcome the metric's name.

        The output's measure is its mean absolute distance from the untouched output. ``change`` is
        ``after`` less ``before``, with a 95% interval from ``lower`` to ``upper``. ``random``,
        ``random_min`` and ``random_max`` are the mean and the range of the changes along random
        directions, and ``pvalue`` ranks the size of the change among them.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        """The changes, beside those along random directions."""
        facts = {
            "Rows": f"{self.nobs:,}",
            "SD of the output": f"{self.output_sd:.3g}",
            "Random draws": self.n_random,
            "Seed": self.seed,
        }
        rows = []
        for row in self.to_frame().to_dict("records"):
            is_output = row["measure"] == "output"
            ends = ["" if is_output else f"{row[name]:.4g}" for name in ("before", "after")]
            spans = [("change", "lower", "upper"), ("random", "random_min", "random_max")]
            cells = ["{:.3g} ({:.3g} to {:.3g})".format(*map(row.get, span)) for span in spans]
            rows.append(
                [METRIC_NAMES.get(row["measure"], "output"), *ends, *cells, pvalue(row["pvalue"])]
            )
        headers = ["", "Before", "After", "Change (95% interval)", "Random (range)", "p"]
        guide = [
            "Output: how far it moves, on average. Random: the change when each row is moved about "
            "as far along random directions. p ranks the change among those, and cannot be below "
            f"{1 / (1 + self.n_random):.3f}. It is approximate, and too small for a concept of "
            "many levels. The intervals are for this eraser.",
            f"A change well beyond the random ones means that the model uses what was erased of "
            f"{quoted(self.removed)}. A small change does not rule out its use through another "
            "layer, or in a form that is not linear.",
        ]
        tables = [settings("Erasure from", self, facts), TextTable(rows, headers, title="Changes")]
        return Summary(tables, self.notes, guide=guide + [nothing_kept()] * (not self.kept))

    def plot(self, *, ax: "Axes | Sequence[Axes] | None" = None) -> "Figure":
        """A panel for each measure: the change with its interval, and the random ones' range."""
        from icon_stats.repair.figures import changes_beside_random

        return changes_beside_random(self, ax)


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

    Beside it stands the change when each row is moved about as far along random directions.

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
        raise InputError(f"The first argument must be what {call('erase')} returns.")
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
        measures = {"output": (partial(distance, runs.untouched), units)}
        if outcome is not None:
            vector = row_vector("outcome", outcome, n, runs.layer.ids, notes)
            known = getattr(model, "classes_", None) if classes is None else classes
            judge = Judge(runs.untouched, vector, known, positive, notes)
            name = judge.scorer.checked("metric", metric or judge.scorer.best(), TESTED)
            measures[name] = partial(judge.metric, name), units[judge.rows]

        order = eraser._order(runs.layer)
        effects, sd = eraser._effects[:, order], eraser._sd[order]
        standard, error = effects / np.where(sd > 0, sd, 1), (eraser._error, eraser._design_effect)
        turned = islice(random_effects(standard, *error, runs.layer, units, seed), n_random)
        erased, tries, table = runs.outputs(effects), (runs.outputs(e * sd) for e in turned), []
        controls = [
            [measure(of(found), len(rows)) for of, rows in measures.values()]
            for found in progress(tries, "Trying random directions", n_random)
        ]
        for (name, (of, rows)), values in zip(measures.items(), np.array(controls).T, strict=True):
            row = paired_change(name, of(runs.untouched), of(erased), rows)
            chance = values - row["before"]
            as_large = np.sum(np.abs(chance) >= abs(row["change"]) * (1 - 1e-6))
            row |= {"random": chance.mean(), "random_min": chance.min(), "random_max": chance.max()}
            table.append(row | {"pvalue": (1 + as_large) / (1 + n_random)})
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
