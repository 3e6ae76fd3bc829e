"""An outcome's classes: which is the positive one, and whether a prediction names them."""

import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, arg, quoted, unknown_name
from icon_stats.data.sample import Sample, class_name, class_names

FEW_VALUES = 10
_SCORE = "(?:p|pr|prob|proba|probability|pred|predicted|score|risk|logit|pct|percent|of)"
_NEGATIVE = re.compile(
    r"\b(?:no|non|not|none|without|free|neg|negative|absent|controls?|ctrl|hc|cn|healthy|normal"
    r"|benign|ne?a?evus|alive|survived|unaffected|low)\b"
)
_POSITIVE = re.compile(
    r"\b(?:yes|pos|positive|present|cases?|patients?|diseased?|sick|ill|abnormal|malignant|cancer"
    r"|tumou?r|dead|died|death|deceased|event|affected|high)\b"
)
_INITIALS = (("n", "y"), ("f", "t"), ("n", "p"), ("b", "m"))


def refuse_unless_real(sample: Sample, column: str, text: str) -> None:
    """Refuse a doubtful prediction that the user has not vouched for."""
    if not sample.cohort.options.is_real(column):
        raise InputError(f"{text} If the input is right as it is, add {arg('as_is', [column])}.")


def named_classes(sample: Sample, fold: str) -> NDArray[np.object_] | None:
    """The classes that a prediction names, or None if it holds scores."""
    name, numbers = sample.outcome.name, sample.numbers(fold)
    if numbers is not None and len(np.unique(numbers)) > len(sample.outcome.levels) + FEW_VALUES:
        return None
    classes = set(sample.classes)
    labels = class_names(sample.table[fold])
    unknown = sorted((found := set(labels)) - classes)
    could_score = numbers is not None and (len(classes) == 2 or (numbers % 1).any())
    if unknown and (could_score or (numbers is not None and found <= {"0", "1"})):
        return None
    if unknown and (len(classes) == 2 or not found & classes):
        raise InputError(
            f"The prediction {fold!r} holds {quoted(unknown)}, but the classes of {name!r} are "
            f"{quoted(sorted(classes))}. Use the same labels in both, or give scores."
        )
    if unknown:
        text = f"{fold!r} predicts {quoted(unknown)}, which no row of {name!r} has."
        if never := sorted(classes - found):
            refuse_unless_real(sample, fold, f"{text} Is it a spelling of {quoted(never)}?")
        sample.notes.add(text)
    return labels


def positive_class(sample: Sample, positive: object, column: str = "", needed: bool = False) -> str:
    """The class that the user names, the larger code, or what the words say; else "" or a refusal.

    How the rows score never decides, since a model can be worse than chance. `column` holds scores.
    """
    name, classes = sample.outcome.name, sorted(set(sample.classes))
    if positive is not None:
        if class_name(positive) not in classes:
            raise unknown_name(f"class of {name!r} named", positive, classes)
        return class_name(positive)
    with suppress(ValueError):
        return str(max(classes, key=float))
    first, second = words = [_words(label) for label in classes]
    for ranks in (
        [len(label) * _is_scored(label, _words(column)) for label in words],
        [_lean(first, second, _words(name)), _lean(second, first, _words(name))],
    ):
        if ranks[0] != ranks[1]:
            chosen = str(classes[ranks[1] > ranks[0]])
            sample.notes.add(f"The positive class is {name} = {chosen}; {arg('positive')} sets it.")
            return chosen
    if needed:
        what = f"that a high {column!r} stands for" if column else "that counts as a case"
        raise InputError(
            f"{name!r} holds {quoted(classes)}, and neither is plainly the positive class. "
            f"Name the one {what} with {arg('positive')}."
        )
    return ""


def _words(text: str) -> str:
    """
    >>> _words("probMalignant_2"), _words("ER-")
    ('prob malignant 2', 'er neg')
    """
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"-$", " neg", text)).replace("+", " pos")
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _is_scored(label: str, column: str) -> bool:
    """Whether a column is named as this class's score. A short label could be any other word."""
    forms = [rf"(?:^|\b{_SCORE} ){label}$"]
    forms += [rf"\b{_SCORE} {label}\b", rf"(?<!no[nt] )\b{label} {_SCORE}\b"] * (len(label) > 2)
    return bool(label and re.search("|".join(forms), column))


def _lean(label: str, other: str, outcome: str) -> int:
    """-1 for a conventional name of the controls, 1 for one of the cases, and else 0."""
    if _NEGATIVE.search(label) or label == f"non{other}" or (label, other) in _INITIALS:
        return -1
    return int(label == outcome or bool(_POSITIVE.search(label)))
