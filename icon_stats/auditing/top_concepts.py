"""Which concepts `validate` tests, and the columns and options that the results imply for them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.auditing.rankings import FoldScores
from icon_stats.data.concepts.formula import Formula
from icon_stats.data.concepts.screening import REPEATS
from icon_stats.data.tables.missing import NaValues


def agreed(option: str, values: Iterable[Any]) -> Any:
    """The value that the results agree on for an option, if any of them records one."""
    first, *others = [value for value in values if value is not None] or [None]
    if any(value != first for value in others):
        raise InputError(f"The results differ in their {option}. Give {arg(option)}.")
    return first


def column(role: str, found: Sequence[FoldScores], known: Sequence[str]) -> str | None:
    """The column that the results agree on for a role, if they name one."""
    name: str | None = agreed(role, (getattr(scores, role) for scores in found))
    name = None if name == REPEATS else name
    if name is not None and name not in known:
        raise InputError(
            f"The results' {role} is {name!r}, and the data has no such column. Give {arg(role)}."
        )
    return name


def missing_codes(found: Sequence[FoldScores], known: Sequence[str]) -> Any:
    """The results' codes for a missing value, less those of columns that the data lacks."""
    codes = agreed("na_values", (scores.settings.get("na_values") for scores in found))
    if not isinstance(codes, Mapping):
        return codes if codes is None or isinstance(codes, list) else [codes]
    absent = set(NaValues(codes).by_column) - set(known)
    return {name: values for name, values in codes.items() if name not in absent}


def concept_columns(
    found: Sequence[FoldScores], groups: Mapping[str, list[str]], known: Sequence[str]
) -> tuple[dict[str, list[str]], list[str], list[str]]:
    """The columns behind each concept (none if unknown), the factors, and the formula's terms."""
    kinds = {name: kind for scores in found for name, kind in scores.kinds.items()}
    fitted = {
        name: formula
        for scores in found
        if (formula := _parsed(scores.settings.get("formula"), known))
        for name in formula.terms
    }
    columns, factors, terms = {}, [], []
    for name in dict.fromkeys(name for scores in found for name in scores.table.index):
        columns[name] = [name]
        if name in groups or kinds.get(name) == "group":
            columns[name] = groups.get(name, [])
        elif name in known:
            factors += [name] * (kinds.get(name) in ("factor", "ordered"))
        # A plain name such as "a-b" parses too, but not as one term of that name.
        elif (formula := fitted.get(name) or _parsed(name, known)) and name in formula.terms:
            term = formula.terms[name]
            columns[name] = list(dict.fromkeys(used for part in term for used in part.columns))
            terms.append(name)
    return columns, factors, terms


def formula_of(
    found: Sequence[FoldScores], terms: Sequence[str], known: Sequence[str]
) -> str | None:
    """A formula that has `terms`, and those of lower order that were fitted beside them."""
    if not terms:
        return None
    for scores in found:
        text = scores.settings.get("formula")
        if (formula := _parsed(text, known)) and set(terms) <= set(formula.terms):
            return str(text)
    names = dict.fromkeys(name for scores in found for name in scores.table.index)
    return " + ".join(
        name for name in names if (own := _parsed(name, known)) and list(own.terms) == [name]
    )


def _parsed(text: str | None, known: Sequence[str]) -> Formula | None:
    with suppress(InputError):
        return None if text is None else Formula(text, known)
    return None


def top_concepts(scores: pd.DataFrame, top: int, order: pd.DataFrame | None = None) -> pd.DataFrame:
    """The union of each method's highest concepts by `order`, with their `scores` and ranks."""
    order = scores if order is None else order
    leaders = [name for method in order for name in order[method].dropna().nlargest(top).index]
    if not leaders:
        raise InputError("The results score no concept beside the outcome. Fit with more.")
    chosen = list(dict.fromkeys(leaders))
    frame, ranks = pd.DataFrame({"concept": chosen}), order.rank(ascending=False, method="min")
    for method in scores.columns:
        frame[f"importance_{method}"] = scores[method][chosen].to_numpy()
        frame[f"rank_{method}"] = ranks[method][chosen].to_numpy()
    return frame
