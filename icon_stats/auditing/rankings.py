"""Each method's ranking in results of any kind, and the columns and options that they imply."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import pandas as pd

from icon_stats._util.errors import InputError, Notes, arg, call, quoted, unknown_name
from icon_stats.baselines.result import Comparison
from icon_stats.data.concepts.formula import Formula
from icon_stats.data.concepts.model import UNEXPLAINED
from icon_stats.data.concepts.screening import REPEATS
from icon_stats.data.tables import is_table_path, load_table
from icon_stats.data.tables.missing import NaValues
from icon_stats.data.tables.source import CellOptions
from icon_stats.results.storage import load
from icon_stats.shares.result import IconResults

_LABELS = ("method", "layer", "concept")
_OUTPUT_NAMES = {"output", "logit", "logits", "prediction"}


@dataclass(frozen=True)
class FoldScores:
    """One method's scores in one fold, concepts by layers, and what their source knows."""

    method: str
    table: pd.DataFrame
    outcome: str | None = None
    cluster: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    single_columns: frozenset[str] = frozenset()
    settings: Mapping[str, Any] = field(default_factory=dict)
    direct: pd.DataFrame | None = None


@dataclass(frozen=True)
class Ranking:
    """One method's mean importances in one layer, and the larger of those and the direct shares."""

    layer: str
    n_folds: int
    importance: "pd.Series[float]"
    suspicion: "pd.Series[float]"


def gather(results: Any, methods: Sequence[str], notes: Notes) -> list[FoldScores]:
    """Every table of scores in `results`, or those of `methods` if any are named."""
    found = list(_walk(results, notes))
    if not found:
        raise InputError(f"results is empty. Give what {call('fit')} returned.")
    names = dict.fromkeys(scores.method for scores in found)
    for method in methods:
        if method not in names:
            raise unknown_name("method in the results named", method, names)
    return [scores for scores in found if not methods or scores.method in methods]


def _walk(results: Any, notes: Notes) -> Iterator[FoldScores]:
    if isinstance(results, str | os.PathLike):
        read = partial(load_table, options=CellOptions(), categorical=_LABELS, notes=notes)
        yield from _walk(read(results) if is_table_path(results) else load(results), notes)
    elif isinstance(results, IconResults):
        kinds = dict(zip(results.concepts.index, results.concepts["type"], strict=True))
        single = frozenset(results.layers.query("n_columns == 1").index)
        facts = results.outcome, results.settings["cluster"], kinds, single, results.settings
        yield FoldScores("icon", results.importance, *facts, getattr(results, "direct", None))
    elif isinstance(results, Comparison):
        kinds = dict(zip(results.kinds.index, results.kinds, strict=True))
        settings = {} if results.icon is None else results.icon.settings
        for method, table in results.normalized.items():
            if method == "icon":
                yield from _walk(results.icon, notes)
            else:
                roles = results.outcome, results.cluster
                yield FoldScores(method, table, *roles, kinds, settings=settings)
    elif isinstance(results, pd.DataFrame):
        yield from _from_table(results)
    elif isinstance(results, Mapping):
        for name, item in results.items():
            inner = list(_walk(item, notes))
            several = len({scores.method for scores in inner}) > 1
            for scores in inner:
                yield replace(scores, method=f"{name} {scores.method}" if several else str(name))
    elif isinstance(results, list | tuple):
        for item in results:
            yield from _walk(item, notes)
    else:
        raise InputError(
            f"results must be what {call('fit')} or {call('compare')} returns, a list of those "
            f"(folds) or named ones (methods); got a {type(results).__name__}."
        )


def _from_table(table: pd.DataFrame) -> Iterator[FoldScores]:
    """A result's tidy table, or one of its tables of concepts by layers."""
    if table.index.name == "concept" and table.columns.name == "layer":
        yield FoldScores("scores", table)
        return
    if not {"layer", "concept", "importance", "normalized"} <= set(table.columns):
        raise InputError(
            "A table of results needs the columns layer, concept, importance and normalized, as "
            f"fit and compare write them; found {quoted(table.columns)}."
        )
    table = table.astype({"layer": str, "concept": str})
    table = table[table["concept"] != UNEXPLAINED]
    if "method" not in table:
        table = table.assign(method="icon")
    for method, rows in table.groupby("method", sort=False):
        column = "importance" if method == "icon" else "normalized"
        repeated = rows.duplicated(["layer", "concept"]).any()
        if repeated or not (rows[column].dtype.kind in "iuf" or rows[column].isna().all()):
            raise InputError(
                f"A table of results needs one number in {column!r} for each layer and concept. "
                "Give each fold as a table of its own."
            )
        wide = rows.pivot(index="concept", columns="layer").loc[rows["concept"].unique()]
        scores = wide[column][rows["layer"].unique()].astype(float)
        yield FoldScores(str(method), scores, direct=wide["direct"] if "direct" in rows else None)


def rank(found: Sequence[FoldScores], layer: str | int | None) -> dict[str, Ranking]:
    """Each method's importances, averaged over its folds."""
    single = {name for scores in found for name in scores.single_columns}
    rankings = {}
    for method in dict.fromkeys(scores.method for scores in found):
        first, *others = tables = [scores.table for scores in found if scores.method == method]
        name = _choose_layer(list(first.columns), layer, single)
        for table in others:
            if name not in table.columns or set(table.index) != set(first.index):
                odd = sorted(set(table.index) ^ set(first.index)) or [name]
                raise InputError(
                    f"The results in a list are folds, but not all have {quoted(odd)}. To rank by "
                    "each of them, give each a name."
                )
        importance = pd.concat([table[name] for table in tables], axis=1).mean(axis=1, skipna=False)
        direct = [s.direct[name] for s in found if s.method == method and s.direct is not None]
        larger = importance.clip(lower=sum(direct) / len(direct)) if direct else importance
        rankings[method] = Ranking(name, len(tables), importance, larger)
    return rankings


def _choose_layer(names: list[str], layer: str | int | None, single: set[str]) -> str:
    """By default the last hidden layer: the last, unless that looks like the model's output."""
    if layer is None:
        is_output = names[-1] in single or names[-1].casefold() in _OUTPUT_NAMES
        return names[-2] if is_output and len(names) > 1 else names[-1]
    if isinstance(layer, Integral) and -len(names) <= int(layer) < len(names):
        return names[int(layer)]
    if layer not in names:
        raise unknown_name("layer", layer, names)
    return str(layer)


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
