"""A fold's prediction, read against the outcome."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from icon_stats._util.errors import InputError, arg, quoted, unknown_name
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.concepts.screening import refuse_gross_values
from icon_stats.data.sample import OutcomeType, Sample, class_names
from icon_stats.data.tables.frames import describe_row
from icon_stats.scoring.classes import FEW_VALUES, named_classes, positive_class, refuse_unless_real
from icon_stats.scoring.survival import adds_up_better

_WORSE_THAN_CHANCE = 0.05
_ROUNDING = 0.005  # of a probability that was saved with two decimals
_OVERSHOOT = 1e-3  # of a probability that was computed in half precision


@dataclass(frozen=True)
class ClassScores:
    """Scores for one class against the rest, or for each of several classes.

    Attributes
    ----------
    truth : ndarray, shape (n,)
        1 for the class that is scored and 0 for the rest, or each row's column of `scores`.
    scores : ndarray, shape (n,) or (n, k)
    classes : tuple of str
        The class of each column.
    unit : float
        100 if the user's columns, and so their threshold, are percentages.
    """

    truth: Indices
    scores: Floats
    classes: tuple[str, ...]
    unit: float = 1

    @property
    def are_probabilities(self) -> bool:
        return are_probabilities(self.scores)

    def cut(self, threshold: float | None) -> float | None:
        """The user's threshold on the scale of `scores`. Probabilities have a default."""
        if threshold is None:
            return 0.5 if self.are_probabilities else None
        return threshold / self.unit


class Scale(StrEnum):
    """Where a prediction's evidence adds up. The values name a fit's layer."""

    LOG_ODDS = "log-odds"
    LOG_HAZARD = "log hazard"
    GIVEN = "prediction"


@dataclass(frozen=True)
class Analysed:
    """A fold's prediction on that scale.

    Attributes
    ----------
    values : ndarray, shape (n, k)
        One column, which is high for the positive class; or one for each of several classes.
    truth : ndarray, shape (n,), or None
        For classes, as in `ClassScores`.
    cut : float or None
        The threshold of a decision, on this scale, if there is one.
    """

    scale: Scale
    values: Floats
    truth: Indices | None = None
    classes: tuple[str, ...] = ()
    cut: float | None = None


def analysed(
    sample: Sample, fold: str, positive: object, threshold: float | None
) -> Analysed | None:
    """The prediction as the audit regresses it. None if it names one of three or more classes."""
    if sample.events is not None:
        return Analysed(Scale.LOG_HAZARD, _log_hazard(sample, fold)[:, None])
    if sample.type is OutcomeType.NUMBER:
        return Analysed(Scale.GIVEN, measurements(sample, fold)[:, None])
    if (scored := class_scores(sample, fold, positive)) is not None:
        return _additive(scored, threshold)
    truth, called = calls(sample, fold, positive, None)
    if truth.dtype != bool:
        return None
    return Analysed(Scale.GIVEN, called[:, None] * 1.0, truth.astype(np.intp), cut=0.5)


def _additive(scored: ClassScores, threshold: float | None) -> Analysed:
    """Probabilities as log-odds, and other scores as they are."""
    scores, cut = scored.scores.reshape(len(scored.truth), -1), scored.cut(threshold)
    if cut is None or not scored.are_probabilities:
        return Analysed(Scale.GIVEN, scores, scored.truth, scored.classes, cut)
    values = np.column_stack([bounded_log_odds(column) for column in scores.T])
    # The cut must call the same rows, even where it lies between 0 and the next risk.
    above = values[scores > cut].min(initial=np.inf)
    cut = np.clip(logit(cut), values[scores <= cut].max(initial=-1e3), above - 1e-9)
    return Analysed(Scale.LOG_ODDS, values, scored.truth, scored.classes, float(cut))


def _log_hazard(sample: Sample, fold: str) -> Floats:
    """A linear predictor as it is; the logarithm of a hazard ratio, or of a risk's hazard."""
    risks, times = measurements(sample, fold), np.asarray(sample.outcome.values)
    if risks.min() < 0 or len(np.unique(risks)) < 3 or sample.cohort.options.is_real(fold):
        return risks
    logged = np.log(np.where(risks > 0, risks, risks[risks > 0].min() / 2))
    if risks.max() <= 1:
        logged = np.log(np.logaddexp(0, np.maximum(bounded_log_odds(risks), -700)))
    if not adds_up_better(logged, risks, times, np.asarray(sample.events)):
        return risks
    sample.notes.add(
        f"{fold!r} behaves as a hazard ratio or a risk, so it is analysed as a log hazard. "
        f"{arg('as_is', [fold])} keeps its scale."
    )
    return logged


def are_probabilities(scores: Floats) -> bool:
    """Whether all lie between 0 and 1, and several columns sum to one."""
    if scores.ndim == 2 and np.abs(scores.sum(axis=1) - 1).max() > _ROUNDING * scores.shape[1]:
        return False
    return bool(scores.min() >= 0 and scores.max() <= 1)


def refuse_classes_as_folds(sample: Sample) -> None:
    """Folds rise and fall together. The columns of a softmax have a constant sum."""
    columns = [sample.numbers(name) for name, fold in sample.folds.items() if not fold]
    if len(columns) < 2 or any(column is None or not np.ptp(column) for column in columns):
        return
    block, names = np.column_stack(columns), quoted(sample.folds)  # type: ignore[arg-type]
    example = arg("prediction", {"class": (first := next(iter(sample.folds)))})
    way_out = f"A list means folds. For a probability of each class, map them all, as in {example}."
    for values in (block, *[np.exp(np.minimum(block, 0))] * bool(block.max() <= 0)):
        if values.sum(axis=1).std() < 0.1 * values.std(axis=0).mean():
            raise InputError(f"{names} have a constant sum, as class probabilities do. {way_out}")
    if len(columns) == len(sample.outcome.levels) and np.corrcoef(block.T).min() < -0.1:
        text = f"{names} are as many as the classes, and some fall as others rise. {way_out}"
        refuse_unless_real(sample, first, text)


def measurements(sample: Sample, fold: str) -> Floats:
    """The prediction of a numeric outcome, or the risk score for a censored time."""
    name = sample.outcome.name
    if sample.outcome.kind == "date":
        raise InputError(f"The outcome {name!r} is a date. Give it and the prediction as numbers.")
    hint = f" If they are classes, name the outcome {name!r} in {arg('categorical')}."
    numbers, truth = score_column(sample, fold, hint), np.asarray(sample.outcome.values)
    screen(sample, fold, numbers)
    if sample.type is not OutcomeType.NUMBER or len(values := np.unique(truth)) > FEW_VALUES:
        return numbers
    if np.isin(numbers, values).all():
        sample.notes.warn(
            f"{name!r} has {len(values)} values and is treated as a number. If they are codes for "
            f"classes, add {sample.advice('categorical', [name])}."
        )
    elif are_probabilities(numbers) and not are_probabilities(values):
        text = f"{fold!r} looks like a probability, but {read_as_number(sample)}"
        refuse_unless_real(sample, fold, text)
    return numbers


def read_as_number(sample: Sample) -> str:
    """Why a numeric outcome is not one of classes, and the ways out."""
    name, values = sample.outcome.name, np.unique(np.asarray(sample.outcome.values))
    text = (
        f"{name!r} was read as a number. For classes, add {sample.advice('categorical', [name])}."
    )
    if len(values) > FEW_VALUES:
        return text
    codes = ", ".join(f"{value:g}" for value in values)
    return f"{text} Its values are {codes}: if one means unknown, list it in {arg('na_values')}."


def class_scores(sample: Sample, fold: str, positive: object) -> ClassScores | None:
    """The scores for an outcome of classes; None if the prediction names classes."""
    truth, columns = sample.classes, sample.folds[fold]
    if not columns:
        return _one_score(sample, fold, positive) if named_classes(sample, fold) is None else None
    classes, names = tuple(columns), list(columns.values())
    if positive is None and len(classes) > 1:
        if lacking := sorted(set(truth) - set(classes)):
            raise InputError(
                f"{arg('prediction')} has no column for {sample.outcome.name} = {quoted(lacking)}; "
                f"its classes are {quoted(classes, 10)}. Map every class, as the table spells it."
            )
        if len(classes) > 2:
            codes = pd.Index(classes).get_indexer(pd.Index(truth))
            return read_scores(sample, names, codes, classes)
    only = classes[0] if len(classes) == 1 else None
    event = positive_class(sample, only if positive is None else positive) or classes[-1]
    if event not in classes:
        raise unknown_name("predicted class named", event, classes)
    scored = read_scores(sample, [columns[event]], truth == event, (event,))
    if len(classes) == 2 and not scored.are_probabilities:
        # Each of two logits means nothing by itself.
        both = sum(score_column(sample, name) for name in names)
        return replace(scored, scores=2 * scored.scores - both)
    return scored


def read_scores(
    sample: Sample, columns: list[str], truth: Indices | Mask, classes: tuple[str, ...]
) -> ClassScores:
    """Some columns as probabilities, if they are that but for rounding or in percent."""
    scores, unit = np.squeeze([score_column(sample, name) for name in columns]).T, 1
    if not sample.cohort.options.is_real(columns[0]) and _are_percentages(
        scores, truth, columns[0]
    ):
        scores, unit = scores / 100, 100
        sample.notes.add(
            f"{quoted(columns)} is read as a percentage; {arg('as_is')} prevents that."
        )
    if scores.min() >= -_OVERSHOOT and scores.max() <= 1 + _OVERSHOOT:
        scores = np.clip(scores, 0, 1)
    for name, values in zip(columns, scores.reshape(len(scores), -1).T, strict=True):
        screen(sample, name, values)
    return ClassScores(truth.astype(np.intp), scores, classes, unit)


def _are_percentages(scores: Floats, truth: Indices | Mask, name: str) -> bool:
    """Points and markers lie between 0 and 100 too, but seldom span that or match the risk."""
    if scores.max() <= 1 + _OVERSHOOT or not are_probabilities(np.round(scores / 100, 3)):
        return False
    if scores.ndim == 2 or re.search("%|pct|percent(?!ile)", name, re.IGNORECASE):
        return True
    matches = (scores % 1).any() and 2 / 3 < scores.mean() / 100 / max(truth.mean(), 1e-9) < 1.5
    return bool((scores > 1).mean() > 0.02 and scores.min() < 10 and (scores.max() > 90 or matches))


def calls(
    sample: Sample,
    fold: str,
    positive: object,
    threshold: float | None,
    scored: ClassScores | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's class and the predicted one; True and False for one class against the rest.

    `scored` takes the place of `class_scores`.
    """
    truth: NDArray[Any] = sample.classes
    scored = scored or class_scores(sample, fold, positive)
    if scored is None and threshold is None:
        called: NDArray[Any] = class_names(sample.table[fold])
        if positive is not None or sample.type is OutcomeType.BINARY:
            event = positive_class(sample, positive) or truth[0]
            truth, called = truth == event, called == event
    elif (scored := scored or _one_score(sample, fold, positive)).scores.ndim == 2:
        if threshold is not None:
            raise InputError(
                "With several classes, the one that scores highest is the prediction. To cut one "
                f"class's score at {arg('threshold')}, name that class with {arg('positive')}."
            )
        called = np.array(scored.classes, object)[scored.scores.argmax(1)]
    elif (cut := scored.cut(threshold)) is None:
        raise InputError(
            f"The prediction {fold!r} runs from {scored.scores.min():.3g} to "
            f"{scored.scores.max():.3g}, so it holds neither classes nor probabilities. Give "
            f"{sample.advice('threshold')} or a column of probabilities. Logits are cut at 0."
        )
    else:
        truth, called = scored.truth.astype(bool), scored.scores > cut
        name = f"{sample.outcome.name} = " * (sample.events is None) + scored.classes[0]
        sample.notes.add(f"A prediction above {cut * scored.unit:g} counts as {name}.")
    # Any guess that ignores the rows has a mean recall of one over the number of classes.
    if pd.Series(called == truth).groupby(truth).mean().sum() < 1 - _WORSE_THAN_CHANCE:
        warn_below_chance(sample, fold)
    return truth, called


def warn_below_chance(sample: Sample, fold: str) -> None:
    """Say what to check when a prediction points the wrong way."""
    hint = f"Check how it codes the classes; {arg('positive')} names the one that scores high."
    if columns := sample.folds[fold].values():
        hint = "Check that each class is given its own column."
    elif sample.events is not None:
        hint = "High must mean an early event: negate a predicted survival, or take it from 1."
    sample.notes.warn(f"The prediction in {quoted(columns or [fold])} is worse than chance. {hint}")


def screen(sample: Sample, column: str, values: Floats) -> None:
    """Refuse predictions that dominate a mean or a regression. No probability is out of range."""
    if not are_probabilities(values):
        describe = partial(describe_row, sample.table[column])
        refuse_gross_values(column, values, sample.cohort.options, describe)


def bounded_log_odds(probabilities: Floats) -> Floats:
    """The log-odds, with a probability of 0 or 1 moved halfway to the nearest other.

    >>> np.exp(bounded_log_odds(np.array([0, 0.4, 0.6, 1])))
    array([0.25      , 0.66666667, 1.5       , 4.        ])
    """
    low, high = (p[p > 0].min(initial=0.5) for p in (probabilities, 1 - probabilities))
    ends = np.log(low) - np.log(2 - low), np.log(2 - high) - np.log(high)
    return np.asarray(np.clip(logit(probabilities), *ends))


def score_column(sample: Sample, name: str, hint: str = "") -> Floats:
    """A column that must hold numbers."""
    if (numbers := sample.numbers(name)) is None:
        column = sample.table[name]
        words = column[pd.to_numeric(column, errors="coerce").isna()].unique()
        raise InputError(
            f"{name!r} must hold numbers, but it holds {quoted(words if len(words) else column, 3)}"
            f". Correct those values or list them in {arg('na_values')}.{hint}"
        )
    return numbers


def _one_score(sample: Sample, fold: str, positive: object) -> ClassScores:
    """One column of scores, with the class that a high one stands for."""
    name, truth = sample.outcome.name, sample.classes
    if positive is None and len(classes := sorted(set(truth))) > 2:
        raise InputError(
            f"{name!r} has {len(classes)} classes ({quoted(classes)}), and {fold!r} holds scores. "
            f"Map each class to its column in {sample.advice('prediction')}, or name the class "
            f"that is scored with {arg('positive')}. If one of them means unknown, list it in "
            f"{arg('na_values')}."
        )
    event = positive_class(sample, positive, fold, needed=True)
    return read_scores(sample, [fold], truth == event, (event,))
