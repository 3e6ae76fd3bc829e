"""Harm by replay: the metric when each row gets another row's value of a concept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from icon_stats.core.types import Floats, Indices
from icon_stats.reliance.effects import Part
from icon_stats.reliance.regression import t_quantile
from icon_stats.reliance.statistics import effective_df
from icon_stats.scoring.metrics import Metric

_ENOUGH_ROWS, _MOST_COPIES = 4000, 16
_GOLDEN = (5**0.5 - 1) / 2
_STEP = 0.05


@dataclass(frozen=True)
class FoldJudge:
    """How one fold's predictions count.

    Attributes
    ----------
    columns : list of int
        The fold's responses in the effects model.
    values : ndarray, shape (n, k)
        The predictions, on the scale of that model.
    metric : callable
        The metric of any such values, given the row whose outcome each has.
    sign : int
        1 if the metric is worse when higher, and else -1.
    flips : callable or None
        For two sets of values, whether each row's decision differs.
    stage : ndarray, shape (n,)
        Orders the rows by their outcome.
    """

    columns: Sequence[int]
    values: Floats
    metric: Callable[[Floats, Indices], Metric]
    sign: int
    flips: Callable[[Floats, Floats], Floats] | None
    stage: Floats


def phases(n: int) -> Floats:
    """Numbers from 0 to 1 of which every stretch is spread evenly. They stand in for chance."""
    return np.asarray((np.arange(n) + 0.5) * _GOLDEN % 1)


def _dealt(order: Indices, pool: Indices, weights: Floats, copies: int) -> Indices:
    """For `copies` of each row, donors from all along `pool`, evenly over `order`: (copies, n)."""
    phase = np.empty(len(order))
    phase[order] = phases(len(order))
    shares = np.cumsum(weights[pool])
    wanted = (np.arange(copies)[:, None] + phase) / copies * shares[-1]
    return np.asarray(pool[np.minimum(np.searchsorted(shares, wanted), len(pool) - 1)])


def copies_for(n: int) -> int:
    return int(np.clip(_ENOUGH_ROWS // n, 2 - (n > 5 * _ENOUGH_ROWS), _MOST_COPIES))


def harm(
    part: Part, judges: Sequence[FoldJudge], alpha: float
) -> tuple[float, float, float, float]:
    """How much worse the metric gets, its limits, and the share of decisions that change.

    Each is a mean over the folds.
    """
    replays = [_replay(part, judge) for judge in judges]
    estimate, second_order, bend, flips = np.mean([each[:4] for each in replays], axis=0)
    pulls = part.model.units.sums(np.mean([each[4] for each in replays], axis=0))
    # With few cases, the pulls miss the part that the estimate itself took from them.
    df = max(effective_df(pulls), min(len(pulls) - 1, 4))
    variance = float(pulls @ pulls) * len(pulls) / max(part.model.noise(0).df, 1) * (1 + 2 / df)
    half = (t := t_quantile(df, alpha)) * np.sqrt(variance + second_order)
    # Harm grows faster than the effect, so a sample that understates it also seems too precise.
    lower, upper = estimate - half + min(bend, 0) * t**2, estimate + half + max(bend, 0) * t**2
    return float(estimate), float(lower), float(upper), float(flips)


def _replay(part: Part, judge: FoldJudge) -> tuple[float, float, float, float, Floats]:
    """One fold's harm, its second-order variance and largest bend, its flips, and the influence."""
    model, weights, n = part.model, part.model.units.weights, len(judge.values)
    coefficients = part.pulls.T @ model.responses[:, judge.columns]
    fitted = part.columns @ coefficients
    own = part.term.columns @ coefficients[part.blocks == 0]
    pool = np.lexsort((*part.term.columns.T, own[:, own.var(axis=0).argmax()]))
    copies = copies_for(n)
    donors = _dealt(np.lexsort((judge.values[:, 0], judge.stage)), pool, weights, copies).ravel()
    rows, stacked = np.tile(np.arange(n), copies), np.tile(weights, copies)
    given = part.with_values(part.term.columns[donors], rows)
    change = given - part.columns[rows]
    replayed = judge.values[rows] + given @ coefficients - fitted[rows]
    before, after = judge.metric(judge.values, np.arange(n)), judge.metric(replayed, rows)
    level = float(after.value(stacked))
    slopes = np.bincount(rows, after.slopes(stacked)) - before.slopes(weights)
    influence, bends = np.nan_to_num(slopes) * weights, [0.0]

    def moved(step: Floats) -> float:
        return float(judge.metric(replayed + step, rows).value(stacked)) - level

    # The coefficients' errors, one standard error each way along their independent directions.
    for at, response in enumerate(judge.columns):
        noise, only = model.noise(response), np.eye(len(judge.columns))[at]
        sizes, axes = np.linalg.eigh(noise.covariances(part.pulls)[0])
        for size, axis in zip(sizes, axes.T, strict=True):
            if size > 1e-9 * max(sizes[-1], model.scale[response] / n):
                step = np.outer(change @ axis * np.sqrt(size), only)
                up, down = moved(step), moved(-step)
                influence += (up - down) / 2 * (part.pulls @ axis) * noise.residuals / np.sqrt(size)
                bends.append(judge.sign * (up + down) / 2)
    # The donors are a sample too, with a chance mean and spread, above all for a rare level.
    if (variance := float(weights @ np.square(own).mean(axis=1))) > 0:
        wider = (moved(_STEP * own[donors]) - moved(-_STEP * own[donors])) / (2 * _STEP)
        influence += wider * weights * (np.square(own).mean(axis=1) / variance - 1) / 2
        shift = np.full(1, _STEP * np.sqrt(variance))
        influence += (moved(shift) - moved(-shift)) / (2 * shift) * weights * own.mean(axis=1)
    flips = np.nan if judge.flips is None else stacked @ judge.flips(judge.values[rows], replayed)
    estimate = judge.sign * (level - float(before.value(weights)))
    second_order, bend = 2 * sum(each**2 for each in bends), max(bends, key=abs)
    return estimate, second_order, bend, float(flips / copies), judge.sign * influence
