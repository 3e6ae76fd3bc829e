"""The rows of the one table that a test of predictions takes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, arg, quoted, unknown_name
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.cohort import Cohort, open_cohort, read_cohort, require_columns
from icon_stats.data.concepts.formula import Formula
from icon_stats.data.concepts.model import (
    Concept,
    curve,
    merge_groups,
    read_groups,
    refuse_infinite,
)
from icon_stats.data.concepts.screening import refuse_indicators
from icon_stats.data.ids import id_text, name_says, natural_key
from icon_stats.data.incomplete import complete_rows
from icon_stats.data.joined import with_weights
from icon_stats.data.options import TableOptions
from icon_stats.data.tables.cells import level_names
from icon_stats.data.tables.frames import describe_row, take_rows
from icon_stats.data.tables.missing import NaValues
from icon_stats.data.tables.source import as_names

NO_VARIATION = "the concept does not vary"
_FEW_CLUSTERS = 30
_NO_EVENT = re.compile(
    r"(?<!un)cens|\b(?:cnsr|alive|living|survive|survivor|lost\b)|^(?:no|none|survival)$|^no |free$"
)
_TRUTH = {"false": "0", "true": "1"}


class OutcomeType(StrEnum):
    """What a model predicts. The values are for messages."""

    NUMBER = "a number"
    BINARY = "two classes"
    CLASSES = "several classes"
    TIME = "a censored time"
    SCORE = "a score for each row"


def column_names(option: str, value: object) -> list[str]:
    """An option that names at least one column."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if isinstance(value, pd.DataFrame) or not all(isinstance(item, str) for item in items):
        raise InputError(
            f"{option} takes the names of columns; got a {type(value).__name__}. Values go into "
            "the table as a column."
        )
    if not items:
        raise InputError(f"{option} is empty. Name at least one column.")
    return as_names(items, option)


def column_name(option: str, value: object, hint: str = "") -> str:
    """An option that names exactly one column."""
    name, *others = column_names(option, value)
    if others:
        raise InputError(
            f"{option} takes one column; got a list of {quoted([name, *others])}.{hint}"
        )
    return name


def class_names(column: "pd.Series[Any]") -> NDArray[np.object_]:
    """A complete column's values as text that is the same for 1, 1.0, "1" and True."""
    codes, values = pd.factorize(column)
    names = [str(id_text(item)) for item in values]
    return np.array([_TRUTH.get(name.casefold(), name) for name in names], dtype=object)[codes]


def class_name(value: object) -> str:
    """One value as `class_names` writes it."""
    return str(class_names(pd.Series([value]))[0])


def read_folds(prediction: object) -> dict[str, dict[str, str]]:
    """By fold, the column of each class. A fold without classes is the column of its own name.

    >>> read_folds(["a", "b"]), read_folds({"mel": "p_mel", 2: "p_2"})
    ({'a': {}, 'b': {}}, {'classes': {'mel': 'p_mel', '2': 'p_2'}})
    """
    given = [prediction] if isinstance(prediction, Mapping) else prediction
    if not isinstance(given, list | tuple) or not any(isinstance(m, Mapping) for m in given):
        return {name: {} for name in column_names("prediction", prediction)}
    folds: list[dict[str, str]] = []
    for mapping in given:
        if not isinstance(mapping, Mapping) or not mapping:
            raise InputError("prediction must map each class to its column, in every fold.")
        columns = [column_names("prediction", value) for value in mapping.values()]
        if len(set(map(len, columns))) > 1:
            raise InputError("prediction must give every class as many columns: one for each fold.")
        classes = list(map(class_name, mapping))
        folds += [dict(zip(classes, fold, strict=True)) for fold in zip(*columns, strict=True)]
    for fold in folds:
        if len(set(fold.values())) < len(fold):
            raise InputError("prediction gives two classes the same column. Give each its own.")
    return {"classes" + f" {at}" * (len(folds) > 1): fold for at, fold in enumerate(folds, 1)}


def read_labels(outcome: object, prediction: object) -> dict[str, dict[str, dict[str, str]]]:
    """By outcome, what `read_folds` gives. A list of outcomes means labels that may co-occur.

    >>> read_labels(["a", "b"], {"a": "p_a", "b": "p_b"})
    {'a': {'p_a': {}}, 'b': {'p_b': {}}}
    """
    labels = column_names("outcome", outcome)
    by_label = prediction if isinstance(prediction, Mapping) else {}
    given = {class_name(label): columns for label, columns in by_label.items()}
    if len(labels) == 1 and (isinstance(outcome, str) or list(given) != labels):
        return {labels[0]: read_folds(prediction)}
    if lacking := [label for label in labels if label not in given]:
        raise InputError(
            f"With several outcomes, {arg('prediction')} maps each to its column, and lacks "
            f"{quoted(lacking)}.{_single_outcome()}"
        )
    if extra := [label for label in given if label not in labels]:
        raise InputError(f"prediction names {quoted(extra)}, which {arg('outcome')} does not.")
    return {label: read_folds(given[label]) for label in labels}


def prediction_columns(folds: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Every column of what `read_folds` gives."""
    return [column for name, fold in folds.items() for column in fold.values() or [name]]


def outcome_name(outcome: object) -> str:
    """The option `outcome`."""
    return column_name("outcome", outcome, _single_outcome())


def _single_outcome() -> str:
    return (
        f" For a censored time, give the time as {arg('outcome')} and the status as "
        f"{arg('event')}. For classes that exclude each other, give one column of labels."
    )


@dataclass(frozen=True)
class Sample:
    """The rows that have an outcome, every prediction and a cluster.

    Attributes
    ----------
    events : ndarray, shape (n,), or None
        For a censored time, whether it ended in the event.
    folds : mapping
        What `read_folds` gives.
    members : mapping
        Each concept's columns.
    terms : mapping
        For a concept that is a term: the formula of it and of its terms of lower order.
    curved : set of str
        The concepts or columns that are splines, if they are numbers.
    is_score : bool
        Whether `outcome` is a figure of merit for each row, such as Dice. There are then no folds.
    competing : ndarray, shape (n,), or None
        For a censored time, whether it ended in another event, after which this one cannot occur.
    instead : mapping
        What a message advises in place of each option that the caller lacks.
    """

    cohort: Cohort
    outcome: Concept
    events: NDArray[np.bool_] | None
    folds: Mapping[str, Mapping[str, str]]
    members: Mapping[str, Sequence[str]]
    terms: Mapping[str, Formula]
    curved: frozenset[str]
    notes: Notes
    is_score: bool = False
    competing: Mask | None = None
    instead: Mapping[str, str] = field(default_factory=dict)

    def advice(self, option: str, value: object = ...) -> str:
        """An option for a message, or what the caller has in its place."""
        return self.instead.get(option) or arg(option, value)

    @property
    def table(self) -> pd.DataFrame:
        return self.cohort.cells

    @property
    def clusters(self) -> Indices | None:
        return self.cohort.clusters

    def part(self) -> "Sample":
        """The sample for one analysis among several, with notes of its own."""
        return replace(self, notes=self.notes.part())

    @property
    def type(self) -> OutcomeType:
        if self.is_score:
            return OutcomeType.SCORE
        if self.events is not None:
            return OutcomeType.TIME
        if self.outcome.codes is None:
            return OutcomeType.NUMBER
        return OutcomeType.BINARY if len(self.outcome.levels) == 2 else OutcomeType.CLASSES

    @cached_property
    def classes(self) -> NDArray[np.object_]:
        """Each row's class, as `class_names` writes it."""
        return class_names(self.table[self.outcome.name])

    def units(self, rows: Indices) -> Indices:
        """The cluster of each of `rows`, or else the row itself, numbered without gaps."""
        if self.clusters is None:
            return np.arange(len(rows))
        return pd.factorize(self.clusters[rows])[0]

    def rows(self, name: str) -> Indices:
        """The rows that have this concept."""
        columns = self.table[list(self.members[name])]
        rows = np.flatnonzero(columns.notna().all(axis=1))
        if name in self.terms and len(rows) > 1:
            values = self.terms[name].evaluate(columns.iloc[rows]).values()
            rows = rows[np.all([block.notna().all(axis=1) for block in values], axis=0)]
        if missing := len(columns) - len(rows):
            self.notes.add(
                f"{name!r} is missing in {missing:,} of {len(columns):,} rows, which are left out "
                "for it.",
                warning=5 * missing > len(columns),
            )
        return rows

    def concept(self, name: str, rows: Indices | None = None) -> tuple[Indices, Concept | None]:
        """The rows that have this concept, and the concept on them unless it is constant."""
        rows = self.rows(name) if rows is None else rows
        if len(rows) < 2:
            return rows, None
        parts = self.parts(name, rows)
        if name in self.terms:
            parts = [part for part in parts if part.name == name]
        (concept,) = merge_groups(parts, {name: list(self.members[name])} if len(parts) > 1 else {})
        return rows, concept if concept.df else None

    def parts(self, name: str, rows: Indices) -> list[Concept]:
        """A concept's columns, or a term and those of lower order, on rows that have them."""
        if formula := self.terms.get(name):
            columns = self.table[list(self.members[name])].iloc[rows]
            return formula.encode(formula.evaluate(columns), self.cohort.factors, self.notes)
        parts = [self.cohort.concept(column, self.notes, rows) for column in self.members[name]]
        return [curve([p], bool({name, p.name} & self.curved), {})[0] for p in parts]

    def numbers(self, name: str) -> Floats | None:
        """A prediction's values, or None if it is not a column of numbers."""
        column = self.table[name]
        if not pd.api.types.is_numeric_dtype(column):
            return None
        refuse_infinite(name, column)
        return column.to_numpy(np.float64)


def read_sample(
    data: Any, options: TableOptions, notes: Notes, *, outcome: object, folds: Any, **roles: Any
) -> Sample:
    """`read_samples` for one outcome."""
    return read_samples(data, options, notes, {outcome_name(outcome): folds}, **roles)[0]


def read_samples(
    data: Any,
    options: TableOptions,
    notes: Notes,
    labels: Mapping[str, Mapping[str, Mapping[str, str]]],
    *,
    concepts: Sequence[str],
    required: Sequence[str] = (),
    event: object = None,
    positive: object = None,
    curved: object = False,
    joint: bool = False,
) -> list[Sample]:
    """Each label's rows, from one reading. Rows that lack a `required` column are dropped too."""
    target = next(iter(labels)) if event is None else outcome_name(list(labels))
    predicted = [column for folds in labels.values() for column in prediction_columns(folds)]
    status = [] if event is None else [column_name("event", event)]
    source = open_cohort(data, options)
    grouped = read_groups(options.groups, {})
    named = [name for name in concepts if name not in grouped and name not in source.header]
    terms = _terms(named, options, source.header, target)
    plain = {name: grouped.get(name, [name]) for name in concepts if name not in terms}
    members = {name: terms[name].columns if name in terms else plain[name] for name in concepts}
    tested = [column for columns in members.values() for column in columns]
    is_flag = isinstance(curved, bool | np.bool_)
    bent = list(concepts) * bool(curved) if is_flag else as_names(curved, "curved")
    for name in set(bent) - {*concepts, *tested, target}:
        raise unknown_name("concept", name, concepts)
    # A term may hold the outcome, as in sex:age.
    barred = {*predicted, *{target, *status}.intersection(chain(*plain.values()))}
    if clash := [column for column in tested if column in barred]:
        raise InputError(
            f"{quoted(clash)} cannot be tested as a concept, being the outcome or a prediction. "
            "Leave it out of the concepts."
        )

    factors = [*options.factors, *(name for term in terms.values() for name in term.categorical)]
    factors += [label for label, folds in labels.items() if any(folds.values())]
    require_columns([*factors, *NaValues(options.na_values).by_column], source.header)
    columns = list(dict.fromkeys([*labels, *status, *predicted, *required, *tested]))
    cohort = read_cohort(source, options, notes, concepts=columns, factors=factors)
    cohort = with_weights(cohort, notes)
    event = status[0] if status else None
    samples = (
        sample_of(cohort, notes, label, folds, plain, event, positive, required, joint=joint)
        for label, folds in labels.items()
    )
    return [replace(s, members=members, terms=terms, curved=frozenset(bent)) for s in samples]


def sample_of(
    cohort: Cohort,
    notes: Notes,
    outcome: str,
    folds: Mapping[str, Mapping[str, str]],
    members: Mapping[str, Sequence[str]],
    event: str | None = None,
    positive: object = None,
    required: Sequence[str] = (),
    *,
    joint: bool = True,
) -> Sample:
    """The cohort's rows that can be tested. If `joint`, each concept has the others held fixed."""
    options, predicted = cohort.options, prediction_columns(folds)
    if outcome in (event, *predicted):
        role = "the event" if outcome == event else "a prediction"
        raise InputError(f"{outcome!r} is both the outcome and {role}. Name two columns.")
    roles = list(filter(None, [outcome, event, *predicted]))
    cohort = _with_codes(cohort, notes, roles, [positive, *chain(*folds.values())])
    wanted, events, competing = None if positive is None else class_name(positive), None, None
    if event is not None:
        known = take_rows(cohort.cells[[outcome, event]], np.flatnonzero(cohort.has([event])))
        ended, _ = _read_events(event, class_names(known[event]), wanted, Notes())
        _check_times(known[outcome], ended, options.is_real(outcome))
    needed = filter(None, [*roles, options.cluster, *required])
    gaps = cohort.frame[list(dict.fromkeys(needed))].isna()
    cohort = cohort.take(np.flatnonzero(complete_rows(gaps, notes, None)))
    tested = [column for columns in members.values() for column in columns]
    cohort = cohort.screened(notes, tested, [role for role in roles if role not in predicted])
    if joint:
        refuse_indicators(cohort.frame, [name for name in members if name in tested], options)
    typed = cohort.concept(outcome, notes)
    if not typed.df:
        raise InputError(f"The outcome {outcome!r} has one value only, so nothing can be tested.")
    if event is not None:
        events, competing = _read_events(event, class_names(cohort.frame[event]), wanted, notes)
    if cohort.clusters is not None and (count := cohort.clusters.max() + 1) < _FEW_CLUSTERS:
        notes.warn(
            f"{cohort.options.cluster!r} has only {count} clusters, so the test can detect little. "
            f"{arg('cluster')} is for repeated units such as people; test a site as a concept."
        )
    return Sample(cohort, typed, events, folds, members, {}, frozenset(), notes, False, competing)


def _read_events(
    name: str, status: NDArray[np.object_], positive: str | None, notes: Notes
) -> tuple[Mask, Mask | None]:
    """Which times ended in the event; and which in a competing one, if the codes tell."""
    found = sorted(set(status), key=natural_key)
    events = [code for code in found if code != "0" and not name_says(code, _NO_EVENT)]
    is_plain = {"0", "1"} >= set(found) or (len(events) == 1 and not events[0].isdigit())
    wanted = positive or next(iter(events), "1")
    if positive is None and (not is_plain or name_says(name, _NO_EVENT)):
        raise InputError(
            f"{name!r} holds {quoted(found)}, and it is unclear which marks the event and which a "
            f"censored time. Name the event's value with {arg('positive')}."
        )
    if wanted not in found:
        raise InputError(f"No row has the event: {name!r} holds {quoted(found)}.")
    others = [code for code in found if code != wanted]
    censored = [code for code in others if code not in events] or others[:1]
    if len(others) > 1 and censored[0] in events and not censored[0].isdigit():
        return np.asarray(status == wanted), None
    if (competing := ~np.isin(status, [wanted, *censored])).any():
        notes.add(
            f"In {name!r}, {quoted(censored)} is read as censored, and "
            f"{quoted(sorted(set(status[competing])))} as competing events. Except at a horizon "
            "those count as censored too, which gives the rate among people who had no other event."
        )
    return np.asarray(status == wanted), competing


def _check_times(time: pd.Series, events: Mask, is_real: bool) -> None:
    """Refuse times that are no follow-up, or that one kind of row lacks."""
    if time.dtype.kind not in "iuf":
        raise InputError(
            f"With {arg('event')}, the outcome is the time until the event or the end of "
            f"follow-up, as a number; {time.name!r} holds dates or labels."
        )
    way_out = f"To use the column as it is, pass {arg('as_is', [time.name])}."
    if (negative := time < 0).any() and not is_real:
        raise InputError(
            f"The time {time.name!r} is negative in {negative.sum():,} rows, first in "
            f"{describe_row(time, int(negative.argmax()))}. Look for swapped dates. {way_out}"
        )
    lacking = time.isna().groupby(np.where(events, "rows with the event", "censored rows")).mean()
    if lacking.max() - lacking.min() > 0.5 and not is_real:
        raise InputError(
            f"{lacking.max():.0%} of the {lacking.idxmax()} lack a time in {time.name!r}, and "
            "leaving them out would bias every result. Give each row its time to the event or, if "
            f"it is censored, to its last follow-up. {way_out}"
        )


def _with_codes(cohort: Cohort, notes: Notes, roles: list[str], named: list[object]) -> Cohort:
    """The outcome, event and predictions of a Stata or SPSS file as their codes.

    They keep their labels if one is `named` as a class, or if a column of text holds one.
    """
    frame, labels = cohort.frame.copy(deep=False), cohort.table.value_labels
    coded = [name for name in roles if labels.get(name) and frame[name].dtype == "category"]
    texts = (frame[n].unique() for n in roles if n not in coded and frame[n].dtype.kind == "O")
    if not coded or any(frame[coded].isin([*filter(None, named), *chain(*texts)]).any()):
        return cohort
    for name in coded:
        codes = {level: code for code, level in level_names(labels[name]).items()}
        frame[name] = frame[name].astype(object).map(codes)
        meanings = ", ".join(f"{code:g} is {level!r}" for level, code in codes.items())
        notes.add(f"{name!r} is used by its codes: {meanings[:200]}.")
    factors = cohort.factors | {roles[0]}.intersection(coded)
    return replace(cohort, frame=frame, factors=factors, _encoded={})


def _terms(
    names: Sequence[str], options: TableOptions, header: Sequence[str], outcome: str
) -> dict[str, Formula]:
    """Those of `names` that are terms of the formula, each with its terms of lower order."""
    if options.formula is None:
        return {}
    whole = Formula(options.formula, header, outcome, [options.id, options.cluster])
    for name in sorted(set(names) - set(whole.terms)):
        raise unknown_name("column or term", name, [*whole.terms, *header])
    return {name: whole.up_to(name) for name in names}
