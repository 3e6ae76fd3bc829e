"""Which metrics suit an outcome, and each of them on a fold's prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.arguments import check_between, check_choice
from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.core.types import Mask
from icon_stats.data.sample import OutcomeType, Sample
from icon_stats.scoring import metrics, predictions
from icon_stats.scoring.metrics import METRIC_NAMES, RANKINGS, Mean, Metric, measure
from icon_stats.scoring.predictions import ClassScores, bounded_log_odds

TESTED = ("mae", "error", "auc", "brier", "log_loss", "concordance")
"""The metrics of the OOD test."""

_AT_A_THRESHOLD = ("error", "sensitivity", "specificity")
_CALIBRATION = ("calibration_intercept", "calibration_slope")
_OF_CLASSES = ("error", "auc", "brier", "log_loss", *_AT_A_THRESHOLD[1:], *_CALIBRATION)
SUITED = {
    OutcomeType.NUMBER: ("mae", "bias"),
    OutcomeType.BINARY: _OF_CLASSES,
    OutcomeType.CLASSES: _OF_CLASSES,
    OutcomeType.TIME: ("concordance",),
}
"""The first of each is the default of `ood_test`."""

_BELOW_CHANCE = 0.45
_FEW_CALLS, _FEW_CALLS_SHARE = 10, 0.1


@dataclass(frozen=True)
class Scored:
    """A metric on a fold.

    Attributes
    ----------
    by_class : mapping
        With several classes, the metric of each against the rest.
    rests_on : sequence of ndarray, shape (n,)
        The kinds of row whose number limits its precision. By default all rows.
    cases : ndarray, shape (n,), or None
        The rows with the event, or of the positive class.
    can_move : bool
        False if the prediction hardly varies as the metric sees it.
    """

    metric: Metric
    cases: NDArray[np.bool_] | None = None
    can_move: bool = True
    by_class: Mapping[str, "Scored"] = field(default_factory=dict)
    rests_on: Sequence[Mask] = ()


@dataclass(frozen=True)
class Scorer:
    """Makes the metrics of a sample's folds. `positive` and `threshold` are the user's options."""

    sample: Sample
    positive: object = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            check_between("threshold", self.threshold, -np.inf)
        predictions.refuse_classes_as_folds(self.sample)
        kind, cuts = self.sample.type, self.threshold is not None
        if kind is OutcomeType.NUMBER and (cuts or self.positive is not None):
            raise InputError(
                f"{arg('positive')} and {arg('threshold')} are for a class outcome, and "
                + predictions.read_as_number(self.sample)
            )
        if kind is OutcomeType.TIME and (cuts or any(self.sample.folds.values())):
            raise InputError(
                f"With {arg('event')}, prediction is one risk score a row, with no "
                f"{arg('threshold')}."
            )

    def best(self) -> str:
        """The metric that shows most, for this outcome and these predictions."""
        return self.reported()[0]

    def reported(self) -> list[str]:
        """The metrics that a clinical paper would give, as far as every fold allows them."""
        sample = self.sample
        if sample.type in (OutcomeType.NUMBER, OutcomeType.TIME):
            return list(SUITED[sample.type])
        folds = [predictions.class_scores(sample, fold, self.positive) for fold in sample.folds]
        scored = [fold for fold in folds if fold is not None]
        ranked = len(scored) == len(folds)
        probable = ranked and all(fold.are_probabilities for fold in scored)
        names = ["auc" if ranked else "error"]
        of_all = not ranked or any(fold.scores.ndim == 2 for fold in scored)
        if sample.type is OutcomeType.CLASSES and self.positive is None and of_all:
            return [*names, *["error"] * ranked, *["brier"] * probable]
        if probable or not ranked or self.threshold is not None:
            names += _AT_A_THRESHOLD[1:]
        return [*names, *(["brier", *_CALIBRATION] if probable else [])]

    def checked(self, option: str, name: object, allowed: tuple[str, ...]) -> str:
        """A metric's name, if it is among `allowed` and suits the outcome."""
        check_choice(option, name, allowed)
        kind = self.sample.type
        if name not in (suited := [each for each in SUITED[kind] if each in allowed]):
            hint = f"For a censored time, give {arg('event')}." if name == "concordance" else ""
            if kind is OutcomeType.NUMBER:
                hint = hint or predictions.read_as_number(self.sample)
            raise InputError(
                f"{option}={name!r} does not suit an outcome of {kind}, for which there is "
                f"{' or '.join(map(repr, suited))}. {hint}".strip()
            )
        return str(name)

    def __call__(self, fold: str, name: str) -> Scored:
        sample = self.sample
        if name not in TESTED and sample.type is OutcomeType.BINARY and self.positive is None:
            # Sensitivity and its kin change with the positive class, which text labels leave open.
            label, given = predictions.positive_class(sample, None), sample.folds[fold]
            is_open = len(given) == 2 or predictions.class_scores(sample, fold, None) is None
            if is_open and pd.isna(pd.to_numeric(label, errors="coerce")):
                sample.notes.warn(
                    f"The rarer class, {sample.outcome.name} = {label}, is taken as positive. Give "
                    f"{arg('positive')} to say so, or to name the other."
                )
        if name in _AT_A_THRESHOLD:
            return _of_calls(name, *predictions.calls(sample, fold, self.positive, self.threshold))
        if name in ("mae", "bias"):
            return self._of_numbers(fold, name)
        if sample.events is not None:
            risks, times = predictions.measurements(sample, fold), np.asarray(sample.outcome.values)
            metric = metrics.concordance(times, sample.events, risks)
            found = Scored(metric, sample.events, bool(np.ptp(risks)), rests_on=[sample.events])
        else:
            found = _of_scores(name, self._scores(fold, name))
        if name == "log_loss" and (certain := (cast(Mean, found.metric).values > 36).sum()):
            sample.notes.warn(
                f"{fold!r} gives the true class a probability of 0 in {certain:,} rows. Each has a "
                "log loss of 36, and they may decide the result; 'brier' is bounded."
            )
        if name in RANKINGS and (value := measure(found.metric, len(sample.table))) < _BELOW_CHANCE:
            predictions.warn_below_chance(sample, fold, f"{METRIC_NAMES[name]} is {value:.2f}")
        return found

    def _of_numbers(self, fold: str, name: str) -> Scored:
        sample, truth = self.sample, np.asarray(self.sample.outcome.values)
        predicted = predictions.measurements(sample, fold)
        predictions.screen(sample, fold, predicted)
        error = metrics.mae(truth, predicted)
        if error.values.mean() >= (guess := np.abs(truth - np.median(truth)).mean()):
            sample.notes.warn(
                f"{fold!r} has an MAE of {error.values.mean():.3g}, and always guessing the median "
                f"{sample.outcome.name} has {guess:.3g}. Check that it predicts the outcome "
                "itself, in the same units: a standardised output or a gap makes it meaningless."
            )
        metric = error if name == "mae" else Mean.of(predicted - truth)
        return Scored(metric, can_move=bool(np.ptp(predicted)))

    def _scores(self, fold: str, name: str) -> ClassScores:
        scored = predictions.class_scores(self.sample, fold, self.positive)
        if scored is None:
            raise InputError(
                f"The {METRIC_NAMES[name]} needs scores, and {fold!r} names classes. Give the "
                "model's probabilities, or use the metric 'error'."
            )
        if name != "auc" and not scored.are_probabilities:
            raise InputError(
                f"The {METRIC_NAMES[name]} needs probabilities"
                + " that sum to one" * (scored.scores.ndim == 2)
                + f", and {fold!r} runs from {scored.scores.min():.3g} to "
                f"{scored.scores.max():.3g}. Convert logits first, or use the metric 'auc'."
            )
        return scored


def _of_calls(name: str, truth: NDArray[Any], called: NDArray[Any]) -> Scored:
    if truth.dtype == bool:
        counted = {"error": None, "sensitivity": truth, "specificity": ~truth}[name]
        metric = Mean.of((called != truth) if name == "error" else (called == truth), counted)
        return Scored(metric, truth, _calls_vary(truth, called), rests_on=[metric.counted > 0])
    classes = sorted(set(truth))
    by_class = {label: _of_calls(name, truth == label, called == label) for label in classes}
    parts = [each.metric for each in by_class.values()]
    whole = metrics.error_rate(truth, called) if name == "error" else metrics.Average(parts)
    kinds = [np.ones(len(truth), bool)] if name == "error" else [truth == c for c in classes]
    return Scored(whole, None, _calls_vary(truth, called), by_class, kinds)


def _calls_vary(truth: NDArray[Any], called: NDArray[Any]) -> bool:
    """Whether more than a handful of rows are given any class but the commonest."""
    rare, rarely_called = (
        len(each) - pd.Series(each).value_counts().max() for each in (truth, called)
    )
    return bool(rarely_called >= max(_FEW_CALLS, _FEW_CALLS_SHARE * rare))


def _of_scores(name: str, scored: ClassScores) -> Scored:
    truth, scores = scored.truth, scored.scores
    by_class = {
        label: _of_scores(name, ClassScores((truth == at).astype(np.intp), scores[:, at], (label,)))
        for at, label in enumerate(scored.classes)
        if scores.ndim == 2 and (truth == at).any()
    }
    metric: Metric
    if name in ("brier", "log_loss"):
        metric = (metrics.brier if name == "brier" else metrics.log_loss)(truth, scores)
    elif by_class:
        metric = metrics.Average([each.metric for each in by_class.values()])
    elif name == "auc":
        metric = metrics.auc(truth, scores)
    else:
        metric = metrics.Recalibration(truth, bounded_log_odds(scores), name == "calibration_slope")
    kinds = [] if by_class and isinstance(metric, Mean) else [truth == c for c in np.unique(truth)]
    can_move = np.ptp(scores, axis=0).any()
    return Scored(metric, None if by_class else truth == 1, can_move, by_class, kinds)
