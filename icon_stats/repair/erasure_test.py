"""`erasure_test`: whether a model uses what an eraser removes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_count, choose_seed
from icon_stats._util.errors import InputError, Notes, arg, call, quoted, warned
from icon_stats._util.progress import progress
from icon_stats.core.types import Floats
from icon_stats.data.layers.layer import Layer
from icon_stats.data.one_layer import read_layer
from icon_stats.data.options import MissingCodes, Names, Seed, TableOptions
from icon_stats.display.text import Summary, TextTable, pvalue
from icon_stats.networks.edits import edited
from icon_stats.networks.network import Forward
from icon_stats.networks.pictures import Preprocess
from icon_stats.networks.pooling import TokenMask
from icon_stats.repair.decoder import count_repeated, random_effects
from icon_stats.repair.eraser import Eraser, Shifted, in_memory, settings
from icon_stats.repair.measures import UNNAMED, OutputReader, cells
from icon_stats.repair.runs import FunctionRunner, NetworkRunner, Run, is_network
from icon_stats.results.base import Results
from icon_stats.scoring.metrics import measure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Outputs = Callable[[Floats], Run]
"""Runs the model with the layer moved along some effects, in the layer's order of columns."""
_USUAL = ("mae", "auc", "error")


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
        directions, and ``pvalue`` ranks the size of the change among them. It is NaN where
        the change may be the outcome's.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        """The changes, beside those along random directions."""
        facts = {
            "SD of the output": f"{self.output_sd:.3g}",
            "Random draws": self.n_random,
            "Seed": self.seed,
        }
        random = "{random:.3g} ({random_min:.3g} to {random_max:.3g})".format_map
        rows = [[*cells(r), random(r), pvalue(r["pvalue"])] for r in self._table.to_dict("records")]
        headers = ["", "Before", "After", "Change (95% interval)", "Random (range)", "p"]
        guide = [
            "Output: how far it moves, on average. Random: the change when each row is moved about "
            "as far along random directions. p ranks the change among those, and cannot be below "
            f"{1 / (1 + self.n_random):.3f}. The intervals are for this eraser.",
            "A change beyond the random ones shows that the model responds to what was erased. "
            f"That is a use of {quoted(self.removed)} only if the outcome is kept, or does not go "
            "with it. A small change does not rule out a use through another layer, or in a form "
            "that is not linear.",
        ]
        tables = [settings("Erasure from", self, facts), TextTable(rows, headers, title="Changes")]
        return Summary(tables, self.notes, guide=guide)

    def plot(self, *, ax: "Axes | Sequence[Axes] | None" = None) -> "Figure":
        """A panel for each measure: the change with its interval, and the random ones' range."""
        from icon_stats.repair.figures import changes

        real, title = self._table, f"Erasing {', '.join(self.removed)} from {self.layer}"
        chance = real.assign(change=real.random, lower=real.random_min, upper=real.random_max)
        both = [real.assign(label="Erased (95% interval)"), chance.assign(label="Random (range)")]
        return changes(pd.concat(both), title, ax)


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
    preprocess: Preprocess = None,
    token_mask: TokenMask = None,
    forward: Forward | None = None,
    na_values: MissingCodes = None,
    as_is: Names | bool = (),
) -> ErasureResults:
    """Measure how a model's output and accuracy change when a concept is erased from a layer.

    Beside it stands the change when each row is moved about as far along random directions.

    Parameters
    ----------
    eraser : Eraser
        Fitted on other rows than these. A warning says if it was not.
    model : PyTorch model, estimator or function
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
    pool, ids, batch_size, preprocess, token_mask, forward
        As in `capture`.
    na_values, as_is
        As in `fit`, for the outcome.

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
    given, asked = dict(locals()), [metric] if metric else []
    if not isinstance(eraser, Eraser):
        raise InputError(f"The first argument must be what {call('erase')} returns.")
    seed, n_random = choose_seed(seed), check_count("n_random", n_random, 1)
    with warned() as notes:
        values, outputs = (_in_network if is_network(model) else _in_table)(eraser, given, notes)
        (scores, marks), order = eraser._read(values), eraser._order(values)
        if n_fitted := count_repeated(marks, eraser._marks):
            notes.warn(
                f"{n_fitted:,} of these {len(marks):,} rows are among those that the eraser was "
                "fitted on, where erasure is complete by construction. Test it on other rows."
            )
        effects, sd = eraser._effects[:, order], eraser._sd[order]
        untouched, erased = outputs(0 * effects), outputs(effects)
        reader = OutputReader(untouched, values.ids, given, asked, notes)
        names = ["output", *reader.metrics("metric", asked, _USUAL)[:1]]
        table = pd.DataFrame([reader.change(name, erased) for name in names])

        standard, error = effects / np.where(sd > 0, sd, 1), (eraser._error, eraser._design_effect)
        turned = random_effects(standard, *error, values, reader.units, seed)
        is_still = is_network(model) and not table["change"][0]
        if is_still and np.array_equal(outputs(100 * next(turned) * sd).values, untouched.values):
            raise InputError(
                f"The output does not depend on {layer or eraser.layer!r}, however that is "
                "changed. The model may read a copy of it: erase the part that it reads."
            )
        chance = np.empty((n_random, len(names)))
        for row in progress(chance, "Trying random directions", n_random):
            run = outputs(next(turned) * sd)
            row[:] = [measure(of, len(on)) for of, on in (reader.metric(k, run) for k in names)]
        chance -= table["before"].to_numpy()
        as_large = np.abs(chance) >= np.abs(table["change"].to_numpy()) * (1 - 1e-6)
        table = table.assign(random=chance.mean(axis=0), random_min=chance.min(axis=0))
        table["random_max"] = chance.max(axis=0)
        table["pvalue"] = (1 + as_large.sum(axis=0)) / (1 + n_random)
        stands_out = table["pvalue"].min() <= max(0.05, 1 / (1 + n_random))
        if stands_out and _takes_outcome(eraser, reader, scores, untouched, erased):
            table["pvalue"] = np.nan
            notes.warn(
                "What was erased may go with the outcome, so even a sound model would change, and "
                f"there is no p-value. To test for a use of {quoted(eraser.removed)}, fit the "
                f"eraser with the outcome in {arg('keep')}."
            )
        return ErasureResults(
            _table=table,
            layer=layer or eraser.layer,
            removed=eraser.removed,
            kept=eraser.kept,
            output_sd=float(untouched.values.std(axis=0).mean()),
            nobs=len(marks),
            n_fitted=n_fitted,
            n_random=n_random,
            seed=seed,
            notes=notes.texts(),
        )


def _in_network(eraser: Eraser, given: dict[str, Any], notes: Notes) -> tuple[Layer, _Outputs]:
    edit, name, pool = eraser._edit(), given["layer"] or eraser.layer, given["pool"]
    edit.check(pool)
    runner = NetworkRunner(given["model"], given["data"], given, notes)

    def outputs(effects: Floats) -> Run:
        with edited(runner.network.model, name, replace(edit, effects=effects), pool):
            return runner()

    return runner.store({"layer": name}, pool)["layer"], outputs


def _in_table(eraser: Eraser, given: dict[str, Any], notes: Notes) -> tuple[Layer, _Outputs]:
    reading = TableOptions(**eraser._reading, as_is=given["as_is"])
    _, values, source = read_layer(given["data"], eraser.layer, reading, notes)
    scores, key = eraser._read(values)[0], reading.id
    options = given | {"ids": key if key in getattr(source, "columns", ()) else None}

    def outputs(effects: Floats) -> Run:
        moved = in_memory(Shifted(values, scores, effects), source, key)
        return FunctionRunner(given["model"], moved, options)()

    return values, outputs


def _takes_outcome(eraser: Eraser, reader: OutputReader, scores: Floats, *runs: Run) -> bool:
    """Whether the part of the output that the erased `scores` move may be an unkept outcome's."""
    if (sample := reader.sample) is None:
        return False
    name = sample.outcome.name  # Without one of its own, it may be any of the kept concepts.
    if any(name in (UNNAMED, kept) or f"({name}" in kept for kept in eraser.kept):
        return False
    truth, rows = sample.outcome.basis, sample.cohort.positions
    scores, old, new = (x[rows] - x[rows].mean(axis=0) for x in (scores, *(r.values for r in runs)))
    weights = np.linalg.lstsq(old, truth, 1e-6)[0]
    fitted, erased = old @ weights, scores @ np.linalg.lstsq(scores, (old - new) @ weights)[0]

    def z(one: Floats, other: Floats) -> float:
        sums = np.bincount(reader.units[rows], np.sum(one * other, axis=1))
        return float(sums.sum() / (np.linalg.norm(sums) or 1))

    # The eraser's own rows add to the chance of a link. But in a wide layer a weak link hides, so
    # the part must also be shown to say less of the outcome than the rest of the output does.
    is_linked = abs(z(erased, truth)) > 2.6 * np.sqrt(1 + len(rows) / eraser.nobs)
    return bool(is_linked or (z(fitted, truth) > 3 and z(erased, truth - fitted) > -2))
