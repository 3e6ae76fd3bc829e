"""A fold's prediction, read against the outcome."""

from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from icon_stats._util.errors import InputError, quoted, unknown_name
from icon_stats._util.spelling import arg
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.gross_values import refuse_gross_values
from icon_stats.data.sample import OutcomeType, Sample, class_name, class_names
from icon_stats.data.tables.problems import describe_row

_FEW_VALUES = 10
_WORSE_THAN_CHANCE = 0.05
_ROUNDING = 0.005  # of a probability that was saved with two decimals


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
    """

    truth: Indices
    scores: Floats
    classes: tuple[str, ...]

    @property
    def are_probabilities(self) -> bool:
        return are_probabilities(self.scores)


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
    if sample.type in (OutcomeType.NUMBER, OutcomeType.TIME):
        values = measurements(sample, fold)
        screen(sample, fold, values)
        return Analysed(Scale.GIVEN if sample.events is None else Scale.LOG_HAZARD, values[:, None])
    if (scored := class_scores(sample, fold, positive)) is None:
        truth, called = calls(sample, fold, positive, None)
        if truth.dtype != bool:
            return None
        return Analysed(Scale.GIVEN, called[:, None] * 1.0, truth.astype(np.intp), cut=0.5)
    values, known = scored.scores.reshape(len(scored.truth), -1), (scored.truth, scored.classes)
    if not scored.are_probabilities:
        for column in values.T:
            screen(sample, fold, column)
        return Analysed(Scale.GIVEN, values, *known, threshold)
    log_odds = np.column_stack([bounded_log_odds(column) for column in values.T])
    return Analysed(
        Scale.LOG_ODDS, log_odds, *known, logit(0.5 if threshold is None else threshold)
    )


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
    way_out = (
        "A list means folds. For one probability for each class, give a mapping such as "
        f"prediction={{'class': {next(iter(sample.folds))!r}, ...}}."
    )
    for values in (block, *[np.exp(np.minimum(block, 0))] * bool(block.max() <= 0)):
        if values.sum(axis=1).std() < 0.1 * values.std(axis=0).mean():
            raise InputError(f"{names} have a constant sum, as class probabilities do. {way_out}")
    if len(columns) == len(sample.outcome.levels) and np.corrcoef(block.T).min() < -0.1:
        sample.notes.warn(
            f"{names} are as many as the classes, and some fall as others rise. {way_out}"
        )


def measurements(sample: Sample, fold: str) -> Floats:
    """The prediction of a numeric outcome, or the risk score for a censored time."""
    name, numbers, truth = sample.outcome.name, sample.numbers(fold), sample.outcome.values
    if sample.outcome.kind == "date":
        raise InputError(f"The outcome {name!r} is a date. Give it and the prediction as numbers.")
    if numbers is None or truth is None:
        column = sample.table[fold]
        words = column[pd.to_numeric(column, errors="coerce").isna()].unique()
        raise InputError(
            f"The outcome {name!r} is a number, but the prediction {fold!r} is not: it holds "
            f"{quoted(words if len(words) else column.unique(), 3)}. Correct those values or list "
            f"them in {arg('na_values')}; for classes, name the outcome in {arg('categorical')}."
        )
    values = np.unique(truth)
    if sample.type is not OutcomeType.NUMBER or len(values) > _FEW_VALUES:
        return numbers
    if np.isin(numbers, values).all():
        sample.notes.warn(
            f"{name!r} has {len(values)} values and is treated as a number. If they are codes for "
            f"classes, add {arg('categorical', [name])}."
        )
    elif are_probabilities(numbers) and not are_probabilities(values):
        sample.notes.warn(f"{fold!r} looks like a probability, but {read_as_number(sample)}")
    return numbers


def read_as_number(sample: Sample) -> str:
    """Why a numeric outcome is not one of classes, and the ways out."""
    name, values = sample.outcome.name, np.unique(np.asarray(sample.outcome.values))
    text = f"{name!r} was read as a number. If it holds classes, add {arg('categorical', [name])}."
    if len(values) > _FEW_VALUES:
        return text
    codes = ", ".join(f"{value:g}" for value in values)
    return f"{text} Its values are {codes}: if one means unknown, list it in {arg('na_values')}."


def class_scores(sample: Sample, fold: str, positive: object) -> ClassScores | None:
    """The scores for an outcome of classes; None if the prediction names classes."""
    truth, columns = sample.classes, sample.folds[fold]
    if not columns:
        return _one_score(sample, fold, positive) if _labels(sample, fold) is None else None
    found, classes = sorted(set(truth)), tuple(columns)
    if positive is None and len(classes) > 1:
        if lacking := [name for name in found if name not in classes]:
            raise InputError(
                f"prediction has no column for {sample.outcome.name} = {quoted(lacking)}; its "
                f"classes are {quoted(classes, 10)}. Map every class, as the table spells it."
            )
        if len(classes) > 2:
            block = np.column_stack([_score(sample, column) for column in columns.values()])
            return ClassScores(pd.Index(classes).get_indexer(pd.Index(truth)), block, classes)
    only = classes[0] if len(classes) == 1 else None
    event = positive_class(sample, only if positive is None else positive)
    if event not in classes:
        raise unknown_name("predicted class named", event, classes)
    numbers = _score(sample, columns[event])
    if len(classes) == 2 and not are_probabilities(numbers):
        # Each of two logits means nothing by itself.
        numbers = 2 * numbers - sum(_score(sample, column) for column in columns.values())
    return ClassScores((truth == event).astype(np.intp), numbers, (event,))


def calls(
    sample: Sample, fold: str, positive: object, threshold: float | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's class and the predicted one; True and False for one class against the rest."""
    truth, called = _calls(sample, fold, positive, threshold)
    # Any guess that ignores the rows has a mean recall of one over the number of classes.
    recalls = pd.Series(called == truth).groupby(truth).mean()
    if recalls.sum() < 1 - _WORSE_THAN_CHANCE:
        warn_below_chance(sample, fold, f"balanced accuracy is {recalls.mean():.0%}")
    return truth, called


def warn_below_chance(sample: Sample, fold: str, figure: str) -> None:
    """Say what to check when a prediction points the wrong way."""
    subject, hint = repr(fold), "High must mean an early event: negate a predicted survival."
    if sample.folds[fold]:
        subject = f"The prediction in {quoted(sample.folds[fold].values())}"
        hint = f"Check that {arg('prediction')} gives each class its own column."
    elif sample.events is None:
        hint = (
            f"Check that it codes the classes as {sample.outcome.name!r} does; for scores, "
            f"{arg('positive')} names the class that a high one stands for."
        )
    sample.notes.warn(f"{subject} is worse than chance: its {figure}. {hint}")


def _calls(
    sample: Sample, fold: str, positive: object, threshold: float | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    name, scored = sample.outcome.name, class_scores(sample, fold, positive)
    truth = sample.classes
    if scored is None and threshold is None:
        labels = class_names(sample.table[fold])
        if positive is None and sample.type is OutcomeType.CLASSES:
            return truth, labels
        event = positive_class(sample, positive)
        return truth == event, labels == event
    if scored is None:
        scored = _one_score(sample, fold, positive)
    if scored.scores.ndim == 2:
        if threshold is not None:
            raise InputError(
                "With several classes, the one that scores highest is the prediction. To cut one "
                f"class's score at {arg('threshold')}, name that class with {arg('positive')}."
            )
        return truth, np.array(scored.classes, dtype=object)[scored.scores.argmax(axis=1)]
    if threshold is None and not scored.are_probabilities:
        raise InputError(
            f"The prediction {fold!r} runs from {scored.scores.min():.3g} to "
            f"{scored.scores.max():.3g}, so it holds neither classes nor probabilities. Give "
            f"{arg('threshold')}, which is 0 for logits, or a column of probabilities."
        )
    cut = 0.5 if threshold is None else threshold
    sample.notes.add(f"A prediction above {cut:g} counts as {name} = {scored.classes[0]}.")
    called = scored.scores > cut
    if called.all() or not called.any():
        sample.notes.warn(
            f"At the threshold {cut:g}, {fold!r} gives every row the same class, so its error "
            f"cannot depend on a concept. Give another {arg('threshold')}, or use the AUC."
        )
    return scored.truth.astype(bool), called


def responses(sample: Sample, fold: str, log_odds: bool) -> dict[str, Floats] | None:
    """The prediction as numbers to regress, by class if it has several columns.

    None if it names one of three or more classes.
    """
    if columns := sample.folds[fold]:
        class_scores(sample, fold, None)
        found = {name: _score(sample, column) for name, column in columns.items()}
    elif sample.type in (OutcomeType.NUMBER, OutcomeType.TIME):
        found = {"": measurements(sample, fold)}
    elif (labels := _labels(sample, fold)) is None:
        found = {"": _score(sample, fold)}
    else:
        codes, classes = pd.factorize(labels)
        return {"": codes.astype(np.float64)} if len(classes) <= 2 else None
    for name, values in found.items():
        screen(sample, columns.get(name, fold), values)
    if not log_odds:
        return found
    if sample.type is OutcomeType.NUMBER or not all(map(are_probabilities, found.values())):
        sample.notes.add(f"{fold!r} holds no probabilities, so it is tested as it is.")
        return found
    return {name: bounded_log_odds(values) for name, values in found.items()}


def screen(sample: Sample, column: str, values: Floats) -> None:
    """Refuse predictions that dominate a mean or a regression. No probability is out of range."""
    if not are_probabilities(values):
        describe = partial(describe_row, sample.table[column])
        refuse_gross_values(column, values, sample.cohort.options, describe)


def bounded_log_odds(probabilities: Floats) -> Floats:
    """The log-odds. A probability of 0 or 1 gets the most extreme of the others'."""
    inner = logit(probabilities[(probabilities > 0) & (probabilities < 1)])
    return np.asarray(np.clip(logit(probabilities), inner.min(initial=-1), inner.max(initial=1)))


def _score(sample: Sample, column: str) -> Floats:
    if (numbers := sample.numbers(column)) is None:
        raise InputError(
            f"The prediction {column!r} must hold scores or probabilities, but it holds "
            f"{quoted(sample.table[column].unique(), 3)}."
        )
    return numbers


def _labels(sample: Sample, fold: str) -> NDArray[np.object_] | None:
    """The classes that a prediction names, or None if it holds scores."""
    name, numbers = sample.outcome.name, sample.numbers(fold)
    if numbers is not None and len(np.unique(numbers)) > len(sample.outcome.levels) + _FEW_VALUES:
        return None
    classes = set(sample.classes)
    labels = class_names(sample.table[fold])
    found = set(labels)
    unknown = sorted(found - classes)
    if numbers is not None and unknown:
        is_score = len(classes) == 2 or (numbers % 1).any() or found <= {"0", "1"}
        if is_score:
            return None
    if unknown and (len(classes) == 2 or not found & classes):
        raise InputError(
            f"The prediction {fold!r} holds {quoted(unknown)}, but the classes of {name!r} are "
            f"{quoted(sorted(classes))}. Use the same labels in both, or give scores."
        )
    if unknown:
        sample.notes.warn(
            f"{fold!r} predicts {quoted(unknown)}, which no row of {name!r} has. Check that both "
            "columns use the same labels."
        )
    return labels


def _one_score(sample: Sample, fold: str, positive: object) -> ClassScores:
    """One column of scores, with the class that a high one stands for."""
    name, truth, numbers = sample.outcome.name, sample.classes, _score(sample, fold)
    if positive is None and len(classes := sorted(set(truth))) > 2:
        raise InputError(
            f"{name!r} has {len(classes)} classes ({quoted(classes)}), and {fold!r} holds scores. "
            f"Map each class to its column in {arg('prediction')}, or name the class that is "
            f"scored with {arg('positive')}. If one of them means unknown, list it in "
            f"{arg('na_values')}."
        )
    event = positive_class(sample, positive, numbers)
    return ClassScores((truth == event).astype(np.intp), numbers, (event,))


def positive_class(sample: Sample, positive: object, scores: Floats | None = None) -> str:
    """The class that is named, the larger code, the one that scores higher, or the rarer."""
    name, counts = sample.outcome.name, pd.Series(sample.classes).value_counts().sort_index()
    if positive is not None:
        if class_name(positive) not in counts.index:
            raise unknown_name(f"class of {name!r} named", positive, counts.index)
        return class_name(positive)
    with suppress(ValueError):
        return str(max(counts.index, key=float))
    if scores is None:
        return str(counts.idxmin())
    event = str(pd.Series(scores).groupby(sample.classes).mean().idxmax())
    sample.notes.warn(
        f"High scores are taken to mean {name} = {event}, whose rows score higher. Give "
        f"{arg('positive')} to say so, or to name the other class."
    )
    return event
