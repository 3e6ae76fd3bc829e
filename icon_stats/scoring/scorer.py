"""Which metrics suit an outcome, and each of them on a fold's prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from icon_stats._util.arguments import check_between, check_choice
from icon_stats._util.errors import InputError, arg
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.sample import OutcomeType, Sample
from icon_stats.scoring import metrics, predictions
from icon_stats.scoring.classes import positive_class, refuse_unless_real
from icon_stats.scoring.metrics import METRIC_NAMES, RANKINGS, Mean, Metric, Slope, measure
from icon_stats.scoring.predictions import ClassScores
from icon_stats.scoring.survival import Censored, Censoring, follow_up

TESTED = ("mae", "error", "auc", "brier", "log_loss", "concordance")
"""The metrics of the OOD test. None of them changes with the positive class."""

AT_A_THRESHOLD = ("error", "sensitivity", "specificity", "ppv", "npv", "net_benefit")
_OF_RISKS = ("brier", "calibration_intercept", "calibration_slope", "observed_expected")
_OF_CLASSES = (*AT_A_THRESHOLD, "auc", "auprc", *_OF_RISKS, "log_loss")
SUITED = {
    OutcomeType.NUMBER: ("mae", "bias", "calibration_slope"),
    OutcomeType.BINARY: _OF_CLASSES,
    OutcomeType.CLASSES: _OF_CLASSES,
    OutcomeType.TIME: ("concordance",),
    OutcomeType.SCORE: ("mean",),
}
"""The first of each is the default of `ood_test`."""

_BELOW_CHANCE = 0.45
_FEW_CALLS, _FEW_CALLS_SHARE = 10, 0.1


@dataclass(frozen=True)
class Scored:
    """A metric on a fold.

    Attributes
    ----------
    cases : ndarray, shape (n,), or None
        The rows with the event, or of the positive class.
    can_move : bool
        False if the prediction hardly varies as the metric sees it.
    by_class : mapping
        With several classes, the metric of each against the rest.
    rests_on : sequence of ndarray, shape (n,)
        The kinds of row whose number limits its precision, as masks or weights. By default all.
    """

    metric: Metric
    cases: Mask | None = None
    can_move: bool = True
    by_class: Mapping[str, "Scored"] = field(default_factory=dict)
    rests_on: Sequence[Mask | Floats] = ()
    threshold: float = np.nan


@dataclass(frozen=True)
class Scorer:
    """Makes the metrics of a sample's folds, under the options that `subgroups` describes."""

    sample: Sample
    positive: object = None
    threshold: float | None = None
    horizon: float | None = None
    sensitivity: float | None = None
    _scores: dict[str, ClassScores | None] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        limits = {"threshold": (-np.inf,), "sensitivity": (0, 1), "horizon": ()}
        given = [name for name in ("positive", *limits) if getattr(self, name) is not None]
        for name in limits.keys() & given:
            check_between(name, getattr(self, name), *limits[name])
        predictions.refuse_classes_as_folds(sample := self.sample)
        cuts = [arg(name) for name in given if name in ("threshold", "sensitivity")]
        if len(cuts) > 1:
            raise InputError(f"Give {' or '.join(cuts)}, since each sets the other.")
        if self.horizon is not None and sample.events is None:
            raise InputError(f"{arg('horizon')} is for a censored time: give {arg('event')} too.")
        if given and sample.type in (OutcomeType.NUMBER, OutcomeType.SCORE):
            why = "a score has none." if sample.is_score else predictions.read_as_number(sample)
            raise InputError(f"{arg(given[0])} is for a class outcome, and {why}")
        if sample.events is not None and any(sample.folds.values()):
            raise InputError(f"With {arg('event')}, {arg('prediction')} is one risk score a row.")
        if sample.events is not None and cuts and self.horizon is None:
            raise InputError(f"{cuts[0]} is for classes, which a time has only at a horizon.")

    @cached_property
    def stages(self) -> Indices | None:
        """With a horizon, what `follow_up` gives."""
        sample, times = self.sample, np.asarray(self.sample.outcome.values)
        if self.horizon is None or sample.events is None:
            return None
        if not (first := times[sample.events].min()) <= self.horizon <= times.max():
            raise InputError(
                f"{arg('horizon', self.horizon)} lies outside the follow-up: in the units of "
                f"{sample.outcome.name!r}, the first event is at {first:g} and the last time is "
                f"{times.max():g}."
            )
        if sample.competing is None:
            raise InputError(
                "The event's column does not tell a censored time from a competing event, and at a "
                "horizon they differ. Write 0 or 'censored' for the first."
            )
        return follow_up(times, sample.events | sample.competing, self.horizon)

    @property
    def has_classes(self) -> bool:
        """Whether the metrics of classes apply."""
        return self.stages is not None or "auc" in SUITED[self.sample.type]

    def scores(self, fold: str) -> ClassScores | None:
        """What `class_scores` gives, or the scores for the event by the horizon."""
        sample = self.sample
        if fold not in self._scores and self.horizon is not None and sample.events is not None:
            cases = sample.events & (np.asarray(sample.outcome.values) <= self.horizon)
            self._scores[fold] = predictions.read_scores(sample, [fold], cases, ("the event",))
        elif fold not in self._scores:
            self._scores[fold] = predictions.class_scores(sample, fold, self.positive)
        return self._scores[fold]

    def threshold_of(self, fold: str) -> float | None:
        """`threshold`, or the one that reaches `sensitivity`: halfway between two scores."""
        if self.sensitivity is None:
            given, risks = self.threshold, self.scores(fold) if self.threshold else None
            unit = risks.unit if risks and risks.are_probabilities else 0
            if given and unit and not (unit > 1) <= given < unit:
                raise InputError(
                    f"The predictions are {'percentages' if unit > 1 else 'probabilities'}, so "
                    f"{arg('threshold')} must lie between {unit > 1:d} and {unit:g}."
                )
            return given
        scored = self._needed(fold, arg("sensitivity"), single=True)
        weights = np.ones(len(scored.truth)) if (w := self.sample.cohort.weights) is None else w
        weights = weights * (1 if self.stages is None else Censoring(self.stages, weights).boost)
        values, at = np.unique(scored.scores, return_inverse=True)
        found = metrics.from_here_on(np.bincount(at, weights * scored.truth))
        if not (last := np.flatnonzero(found >= (self.sensitivity - 1e-12) * found[0])[-1]):
            raise InputError(f"{fold!r} reaches that sensitivity only by calling every row a case.")
        middle = values[last - 1 : last + 1].mean()
        return float((middle if middle < values[last] else values[last - 1]) * scored.unit)

    def best(self) -> str:
        """The metric that shows most, for this outcome and these predictions."""
        return self.reported()[0]

    def reported(self, *, fully: bool = False) -> list[str]:
        """The metrics that a paper gives by subgroup, or `fully`, as far as all folds allow."""
        sample = self.sample
        if not self.has_classes:
            return list(SUITED[sample.type][: None if fully else 2])
        scored = [found for fold in sample.folds if (found := self.scores(fold)) is not None]
        ranked = len(scored) == len(sample.folds)
        probable = ranked and all(fold.are_probabilities for fold in scored)
        names = ["auc" if ranked else "error"]
        of_all = not ranked or any(fold.scores.ndim == 2 for fold in scored)
        if any(map(self._is_open, sample.folds)) and not positive_class(sample, None):
            sample.notes.add(f"Sensitivity and its kin need a class in {arg('positive')}.")
        elif sample.type is not OutcomeType.CLASSES or self.positive is not None or not of_all:
            if probable or not ranked or (self.threshold, self.sensitivity) != (None, None):
                names += AT_A_THRESHOLD[1 : 5 + probable if fully else 3]
            if ranked and not probable and min(fold.scores.min() for fold in scored) > -0.1:
                sample.notes.add("The scores are not probabilities, so they have no calibration.")
            names += _OF_RISKS[: probable * (3 + fully)]
            others = ["auprc"] * ranked + ["concordance"] * (self.stages is not None)
            return names + others * fully
        return [*names, *["error"] * ranked, *["brier"] * probable]

    def _is_open(self, fold: str) -> bool:
        """Whether the prediction treats two classes alike, and the user names neither."""
        is_binary = self.sample.type is OutcomeType.BINARY and self.positive is None
        return is_binary and (len(self.sample.folds[fold]) == 2 or self.scores(fold) is None)

    def checked(self, option: str, name: object, allowed: tuple[str, ...]) -> str:
        """A metric's name, if it is among `allowed` and suits the outcome."""
        check_choice(option, name, allowed)
        suited = [*SUITED[kind := self.sample.type], *_OF_CLASSES * (self.horizon is not None)]
        if name not in (suited := [each for each in suited if each in allowed]):
            hint = f"For a censored time, give {arg('event')}." if name == "concordance" else ""
            if kind is OutcomeType.NUMBER:
                hint = hint or predictions.read_as_number(self.sample)
            if kind is OutcomeType.TIME and allowed != TESTED:
                hint = f"The metrics of two classes need {arg('horizon')}."
            raise InputError(
                f"{arg(option, name)} does not suit an outcome of {kind}, for which there is "
                f"{' or '.join(map(repr, suited))}. {hint}".strip()
            )
        return str(name)

    def __call__(self, fold: str, name: str) -> Scored:
        sample = self.sample
        if sample.is_score:
            return Scored(Mean.of(predictions.score_column(sample, sample.outcome.name)))
        if sample.type is OutcomeType.NUMBER:
            return self._of_numbers(fold, name)
        if name == "concordance" and sample.events is not None:
            risks, times = predictions.measurements(sample, fold), np.asarray(sample.outcome.values)
            metric = metrics.concordance(times, sample.events, risks)
            found = Scored(metric, sample.events, bool(np.ptp(risks)), rests_on=[sample.events])
        else:
            found = self._of_classes(fold, name)
        if name in RANKINGS and measure(found.metric, len(sample.table)) < _BELOW_CHANCE:
            predictions.warn_below_chance(sample, fold)
        return found

    def _of_classes(self, fold: str, name: str) -> Scored:
        sample, what = self.sample, f"The {METRIC_NAMES[name]}"
        if self._is_open(fold) and (name not in TESTED or self.threshold is not None):
            positive_class(sample, None, needed=True)
        if name in AT_A_THRESHOLD:
            threshold, odds, scored = self.threshold_of(fold), 1.0, self.scores(fold)
            if name == "net_benefit":
                risks = self._needed(fold, what, single=True, probable=True)
                odds = np.exp(logit(risks.cut(threshold)))
            pair = predictions.calls(sample, fold, self.positive, threshold, scored)
            cut = np.nan if scored is None or scored.scores.ndim == 2 else scored.unit / 2
            cut = cut if threshold is None else threshold
            found = replace(_of_calls(name, *pair, odds), threshold=cut)
        else:
            scored = self._needed(fold, what, probable=name not in ("auc", "auprc"))
            found = _of_scores(name, scored)
            if name == "log_loss" and (wrong := (cast(Mean, found.metric).values > 36).sum()):
                sample.notes.warn(
                    f"{fold!r} gives the true class a probability of 0 in {wrong:,} rows. Each has "
                    "a log loss of 36, and they may decide the result; 'brier' is bounded."
                )
            if name == "calibration_slope" and (sure := (scored.scores % 1 == 0).sum()):
                sample.notes.add(f"{what} leaves out {sure:,} risks of 0 or 1 in {fold!r}.")
        if self.stages is None:
            return found
        metric: Metric = Censored(found.metric, self.stages)
        if isinstance(found.metric, metrics.Quotient):  # Every row has an expected risk.
            metric = replace(found.metric, above=Censored(found.metric.above, self.stages))
        boost = Censoring(self.stages, np.ones(len(self.stages))).boost
        return replace(found, metric=metric, rests_on=[boost * rows for rows in found.rests_on])

    def _of_numbers(self, fold: str, name: str) -> Scored:
        sample, truth = self.sample, np.asarray(self.sample.outcome.values)
        predicted = predictions.measurements(sample, fold)
        metric: Metric = metrics.mae(truth, predicted)
        error, guess = measure(metric, len(truth)), np.abs(truth - np.median(truth)).mean()
        if error >= guess:
            text = (
                f"{fold!r} has an MAE of {error:.3g}, and always guessing the median "
                f"{sample.outcome.name} has {guess:.3g}. Check that it predicts the outcome "
                "itself, in the same units: a standardised output or a gap makes it meaningless."
            )
            small, large = sorted(np.abs([predicted, truth]).mean(axis=1))
            if error > 1.5 * guess and large > 3 * small:
                refuse_unless_real(sample, fold, text)
            sample.notes.warn(text)
        others = {"bias": Mean.of(predicted - truth), "calibration_slope": Slope(truth, predicted)}
        return Scored(others.get(name, metric), can_move=bool(np.ptp(predicted)))

    def _needed(
        self, fold: str, what: str, *, single: bool = False, probable: bool = False
    ) -> ClassScores:
        """A fold's scores, if they are of the kind that `what` needs."""
        if (scored := self.scores(fold)) is None:
            raise InputError(
                f"{what} needs scores, and {fold!r} names classes. Give the model's probabilities, "
                "or use the metric 'error'."
            )
        if single and scored.scores.ndim == 2:
            raise InputError(f"{what} is for one class. Name it with {arg('positive')}.")
        if probable and not scored.are_probabilities:
            raise InputError(
                f"{what} needs probabilities{' that sum to one' * (scored.scores.ndim == 2)}, and "
                f"{fold!r} runs from {scored.scores.min():.3g} to {scored.scores.max():.3g}. "
                "Convert it to probabilities first, or use the metric 'auc'."
            )
        return scored


def _of_calls(name: str, truth: NDArray[Any], called: NDArray[Any], odds: float) -> Scored:
    """`odds` is the cost of a false positive, in true ones."""
    if truth.dtype != bool:
        by_class = {c: _of_calls(name, truth == c, called == c, odds) for c in sorted(set(truth))}
        whole = metrics.error_rate(truth, called) if name == "error" else None
        return _of_all(by_class, whole, _calls_vary(truth, called))
    kinds = {"sensitivity": truth, "specificity": ~truth, "npv": ~called, "error": truth | ~truth}
    rows = kinds.get(name, called)
    metric = Mean.of((called != truth) if name == "error" else (called == truth), rows)
    if name == "net_benefit":
        metric = Mean.of(called * np.where(truth, 1, -odds))
    return Scored(metric, truth, _calls_vary(truth, called), rests_on=[rows])


def _of_all(by_class: dict[str, Scored], whole: Metric | None, can_move: bool) -> Scored:
    """Several classes' metric: the mean of each one's against the rest, unless it has its own."""
    kinds = [] if whole else [each.rests_on[0] for each in by_class.values()]
    metric = whole or metrics.Average([each.metric for each in by_class.values()])
    return Scored(metric, None, can_move, by_class, kinds)


def _calls_vary(truth: NDArray[Any], called: NDArray[Any]) -> bool:
    """Whether more than a handful of rows are given any class but the commonest."""
    rare, rarely_called = (len(v) - pd.Series(v).value_counts().max() for v in (truth, called))
    return bool(rarely_called >= max(_FEW_CALLS, _FEW_CALLS_SHARE * rare))


def _of_scores(name: str, scored: ClassScores) -> Scored:
    truth, scores, can_move = scored.truth, scored.scores, np.ptp(scored.scores, axis=0).any()
    losses = {"brier": metrics.brier, "log_loss": metrics.log_loss}
    metric: Metric | None = losses[name](truth, scores) if name in losses else None
    if scores.ndim == 2:
        by_class = {
            label: _of_scores(name, ClassScores((truth == at) * 1, scores[:, at], (label,)))
            for at, label in enumerate(scored.classes)
            if (truth == at).any()
        }
        return _of_all(by_class, metric, can_move)
    if name in ("auc", "auprc"):
        metric = (metrics.auc if name == "auc" else metrics.AveragePrecision)(truth, scores)
    elif name == "observed_expected":
        metric = metrics.Quotient(Mean.of(truth), Mean.of(scores))
    elif metric is None:
        metric = metrics.Recalibration(truth, logit(scores), name == "calibration_slope")
    return Scored(metric, truth == 1, can_move, rests_on=[truth == 1, truth == 0])
