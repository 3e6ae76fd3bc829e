"""A prediction column, read as each row's error or as a number to regress."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, quoted, unknown_name
from icon_stats.core.types import Floats
from icon_stats.design.sample import Sample, class_names

_FEW_VALUES = 10
_WORSE_THAN_CHANCE = 0.05


def errors(sample: Sample, fold: str, positive: object, threshold: float | None) -> Floats:
    """Each row's absolute error, or for a class outcome 1 where the class is wrong."""
    outcome, numbers = sample.outcome, sample.numbers(fold)
    if outcome.codes is None:
        if positive is not None or threshold is not None:
            raise InputError(
                f"positive= and threshold= are for a class outcome, and {outcome.name!r} was read "
                f"as a number. If it holds classes, add categorical=[{outcome.name!r}]."
            )
        assert outcome.values is not None
        return _absolute_errors(sample, fold, outcome.values)

    truth = class_names(sample.table[outcome.name])
    labels = _labels(sample, fold) if threshold is None else None
    if labels is not None and positive is None:
        return _class_errors(sample, fold, labels, truth)
    if labels is not None:
        event = _positive_class(sample, fold, positive)
        return _class_errors(sample, fold, labels == event, truth == event)
    if numbers is None:
        raise InputError(f"threshold= cuts scores, and {fold!r} holds none. Leave it out.")
    event = _positive_class(sample, fold, positive)
    if threshold is None and not (numbers.min() >= 0 and numbers.max() <= 1):
        raise InputError(
            f"The prediction {fold!r} runs from {numbers.min():.3g} to {numbers.max():.3g}, so it "
            "holds neither classes nor probabilities. Give threshold=, which is 0 for logits, or "
            "a column of probabilities."
        )
    cut = 0.5 if threshold is None else threshold
    sample.notes.add(f"A prediction above {cut:g} counts as {outcome.name} = {event}.")
    called = numbers > cut
    if called.all() or not called.any():
        sample.notes.warn(
            f"At the threshold {cut:g}, {fold!r} gives every row the same class, so its error "
            "cannot depend on a concept. Give another threshold=."
        )
    return _class_errors(sample, fold, called, truth == event)


def _absolute_errors(sample: Sample, fold: str, truth: Floats) -> Floats:
    errors = np.abs(_measurements(sample, fold) - truth)
    if errors.mean() >= (guess := np.abs(truth - np.median(truth)).mean()):
        sample.notes.warn(
            f"{fold!r} has an MAE of {errors.mean():.3g}, and always guessing the median "
            f"{sample.outcome.name} has {guess:.3g}. Check that it predicts the outcome itself, in "
            "the same units: a standardised output or a gap makes the OOD test meaningless."
        )
    return errors


def _class_errors(sample: Sample, fold: str, called: NDArray[Any], truth: NDArray[Any]) -> Floats:
    errors = np.asarray(called != truth, dtype=np.float64)
    # Any guess that ignores the rows has a mean recall of one over the number of classes.
    recalls = pd.Series(1 - errors).groupby(truth).mean()
    if recalls.sum() < 1 - _WORSE_THAN_CHANCE:
        sample.notes.warn(
            f"{fold!r} is worse than chance: its balanced accuracy is {recalls.mean():.0%}. Check "
            f"that it codes the classes as {sample.outcome.name!r} does; for scores, positive= "
            "names the class that a high one stands for."
        )
    return errors


def scores(sample: Sample, fold: str) -> Floats | None:
    """The prediction as a number; None if it names one of three or more classes."""
    if sample.outcome.codes is None:
        return _measurements(sample, fold)
    labels = _labels(sample, fold)
    if labels is None:
        return sample.numbers(fold)
    codes, found = pd.factorize(labels)
    return codes.astype(np.float64) if len(found) <= 2 else None


def _measurements(sample: Sample, fold: str) -> Floats:
    """The prediction of a numeric outcome."""
    name, numbers, truth = sample.outcome.name, sample.numbers(fold), sample.outcome.values
    if sample.outcome.kind == "date":
        raise InputError(f"The outcome {name!r} is a date. Give it and the prediction as numbers.")
    if numbers is None or truth is None:
        column = sample.table[fold]
        words = column[pd.to_numeric(column, errors="coerce").isna()].unique()
        raise InputError(
            f"The outcome {name!r} is a number, but the prediction {fold!r} is not: it holds "
            f"{quoted(words if len(words) else column.unique(), 3)}. Correct those values or list "
            "them in na_values=; for classes, name the outcome in categorical=."
        )
    values = np.unique(truth)
    if len(values) <= _FEW_VALUES and np.isin(numbers, values).all():
        sample.notes.warn(
            f"{name!r} has {len(values)} values and is treated as a number. If they are codes for "
            f"classes, add categorical=[{name!r}]."
        )
    return numbers


def _labels(sample: Sample, fold: str) -> NDArray[np.object_] | None:
    """The classes that a prediction names, or None if it holds scores."""
    name, numbers = sample.outcome.name, sample.numbers(fold)
    if numbers is not None and len(np.unique(numbers)) > len(sample.outcome.levels) + _FEW_VALUES:
        return None
    classes = set(class_names(sample.table[name]))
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


def _positive_class(sample: Sample, fold: str, positive: object) -> str:
    """The class that a high score stands for."""
    column = sample.table[sample.outcome.name]
    truth = class_names(column)
    classes = sorted(set(truth))
    if positive is not None:
        named = str(class_names(pd.Series([positive]))[0])
        if named not in classes:
            raise unknown_name(f"class of {column.name!r} named", positive, classes)
        return named
    if len(classes) > 2:
        raise InputError(
            f"{column.name!r} has {len(classes)} classes, and {fold!r} holds scores. Give the "
            "predicted classes, or name the class that is scored with positive=."
        )
    codes = pd.to_numeric(pd.Series(classes), errors="coerce")
    if codes.notna().all():
        return str(classes[int(codes.argmax())])
    # The order of text labels says nothing about which one a model scores.
    event = str(sample.table[fold].groupby(truth).mean().idxmax())
    sample.notes.warn(
        f"High scores are taken to mean {column.name} = {event}, whose rows score higher. Give "
        "positive= to say so, or to name the other class."
    )
    return event
