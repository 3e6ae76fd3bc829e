"""From a user's inputs to a `Design`: read, join, complete and encode."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, quoted, unknown_name
from icon_stats.core.types import Floats
from icon_stats.design.cohort import open_cohort, read_cohort, require_columns
from icon_stats.design.columns import (
    count_columns,
    refuse_infinite,
    refuse_too_many,
    to_concept,
)
from icon_stats.design.curves import curve
from icon_stats.design.fit_options import FitOptions
from icon_stats.design.groups import merge_groups, read_groups
from icon_stats.design.incomplete import (
    as_numbers,
    complete_rows,
    filled_with,
    impute,
    refuse_empty,
)
from icon_stats.design.joins import Joiner, Rows
from icon_stats.design.model import UNEXPLAINED, Concept, Design, Gaps
from icon_stats.design.options import TableOptions
from icon_stats.design.sampling_weights import checked_weights
from icon_stats.design.suspect_columns import QuietNotes, screen_numbers
from icon_stats.io.ids import index_labels
from icon_stats.io.layers.activations import as_layers
from icon_stats.io.layers.feature_tables import feature_names
from icon_stats.io.layers.layer import Layer
from icon_stats.io.tables import Table, is_table_path, load_table, open_table
from icon_stats.io.tables.formats import as_column
from icon_stats.io.tables.missing import NaValues
from icon_stats.io.tables.problems import take_rows
from icon_stats.io.tables.source import one_name

if TYPE_CHECKING:
    from icon_stats.design.formula import Formula

OUTCOME = "outcome"
"""The name of an outcome that is given as a vector."""


def prepare(
    activations: Any, concepts: Any, outcome: Any, options: TableOptions, notes: Notes
) -> Design:
    """Check and encode the inputs of `fit`, whose arguments these are. Rows follow the first layer.

    >>> table = {"age": [31, 45, 52, 60, None, 28], "sex": list("fmfmff")}
    >>> design = prepare(np.eye(6), table, "age", TableOptions(), Notes())
    >>> [concept.kind for concept in design.concepts], design.n_rows
    (['numeric', 'binary'], 5)
    """
    options = FitOptions.of(options)
    table = open_cohort(concepts, options)
    is_vector = not (outcome is None or isinstance(outcome, str | Integral))
    given, vector = outcome, as_column(outcome, "The outcome") if is_vector else None
    if vector is not None and vector.dtype.kind == "O" and 0 < len(vector) <= len(table.names):
        _refuse_names(list(vector), table)
    weighted_by = options.weight_column
    outcome = OUTCOME if is_vector else one_name(outcome, "outcome")
    plan = _plan(table, outcome, is_vector, options)
    _check_na_columns(options.na_values, plan, table, activations)

    read = [name for name in plan.columns if not (is_vector and name == OUTCOME)]
    read += [weighted_by] if weighted_by and weighted_by not in read else []
    cohort = read_cohort(
        table, options, notes, concepts=read, factors=plan.factors, whole=plan.formula is None
    )
    joiner = Joiner(cohort, notes)
    layers = as_layers(activations, options, notes)
    rows = joiner.layers(layers, activations)
    first = next(iter(layers))
    matched = np.logical_and.reduce([places >= 0 for places in rows.values()])
    frame = cohort.labelled()
    if vector is not None:
        places = joiner.outcome(vector, layers[first], rows[first], given)
        alone, no_id = vector.to_frame(OUTCOME), replace(options, id=None)
        column = load_table(alone, no_id, categorical=plan.factors, strict=True, notes=notes)[
            OUTCOME
        ]
        frame = frame.assign(**{OUTCOME: column.array.take(np.maximum(places, 0))})
        matched &= places >= 0
    weights = None if weighted_by is None else frame[weighted_by]
    if options.weights is not None and weighted_by is None:
        weights = as_column(options.weights, "The argument weights")
        places = joiner.outcome(
            weights, layers[first], rows[first], options.weights, "the vector of weights"
        )
        weights = pd.Series(weights.array.take(places, allow_fill=True), frame.index)
    if not matched.any():
        raise InputError("No id is in all of the inputs. Check that they describe the same rows.")

    used = np.flatnonzero(matched)
    used = used[np.argsort(rows[first][used])]
    sizes = np.ones(len(frame))
    if weights is not None:
        sizes[used] = checked_weights(take_rows(weights, used), weighted_by)
        if weightless := np.count_nonzero(sizes == 0):
            notes.add(f"Left out {weightless:,} of {len(used):,} rows, whose weight is zero.")
    offered = used[sizes[used] > 0]
    cells, used = _usable_rows(frame, offered, plan, options.missing, notes)
    encoded, gaps = _encode(cells, plan, options, notes)
    _check_size(sum(concept.df for concept in encoded), len(used))
    taken = {name: layer.take(rows[name][used]) for name, layer in layers.items()}
    _warn_of_own_columns(taken, frame, used, plan, notes)
    return Design(
        concepts=encoded,
        layers=taken,
        rows={name: places[used] for name, places in rows.items()},
        outcome=outcome,
        cluster=options.cluster,
        clusters=cohort.clusters(used),
        n_dropped=layers[first].n_rows - len(used),
        n_unmatched=layers[first].n_rows - int(matched.sum()),
        n_incomplete=len(offered) - len(used),
        weights=None if weights is None else sizes[used] / sizes[used].mean(),
        given=_places(options.given, [concept.name for concept in encoded]),
        gaps=gaps,
        positions=used,
        cells=cells,
        ids=None if index_labels(frame.index) is None else cells.index,
    )


def _refuse_names(outcome: list[Any], table: Table) -> None:
    if len(set(table.names).intersection(map(str, outcome))) == len(outcome):
        raise InputError(
            f"The outcome is a list of columns. Name one, or make them a group: outcome='y', "
            f"groups={{'y': {outcome}}}."
        )


def _places(wanted: list[str], names: list[str]) -> tuple[int, ...]:
    for name in set(wanted) - set(names):
        raise unknown_name("concept", name, names)
    return tuple(map(names.index, wanted))


@dataclass(frozen=True)
class _Plan:
    """What to read and which concepts to make of it, worked out from the header alone."""

    columns: list[str]
    factors: set[str]
    formula: "Formula | None"
    groups: dict[str, list[str]]
    outcome_columns: list[str]
    cluster: str | None


def _plan(table: Table, outcome: str | None, is_vector: bool, options: FitOptions) -> _Plan:
    text, id, cluster = options.formula, options.id, options.cluster
    roles = {outcome: "outcome", id: "id"} | ({cluster: "cluster"} if text is None else {})
    members = read_groups(options.groups, roles)
    outcome_columns, weights = [outcome] if outcome else [], options.weight_column
    if outcome in members and not is_vector:
        outcome_columns, outcome = members[outcome], None
    names = list(dict.fromkeys([*table.names, *([OUTCOME] if is_vector else [])]))
    factors = set(options.factors)
    require_columns([outcome, weights], names)
    require_columns(factors, [*names, *table.header])
    if outcome is not None and outcome == id:
        raise InputError(f"Column {id!r} cannot be both the id and the outcome.")

    formula = None
    if text is None:
        roles_only = {id, cluster, weights} - {outcome}
        columns = [name for name in names if name not in roles_only]
        require_columns([name for group in members.values() for name in group], names)
    else:
        from icon_stats.design.formula import Formula

        formula = Formula(text, names, outcome, (id, cluster, weights))
        require_columns(formula.subtracted, [*names, *table.header, *filter(None, [id, cluster])])
        for name in (name for group in members.values() for name in group):
            require_columns([name], [*names, *formula.terms])
            formula.add_column(name)
        columns, factors = formula.columns, factors | formula.categorical
    if is_vector and OUTCOME in table.names:
        raise InputError(
            f"The concepts have a column {OUTCOME!r}, which is the name that an outcome vector "
            f"gets. Rename the column, or pass outcome={OUTCOME!r} to use it."
        )
    if not columns:
        raise InputError(
            f"There are no concepts in {table.where} or the formula. Give at least one."
        )
    if UNEXPLAINED in (*columns, *members):
        raise InputError(f"The name {UNEXPLAINED!r} is kept for the unexplained share. Rename it.")
    refuse_too_many(len(columns), "The concepts")
    return _Plan(columns, factors, formula, members, outcome_columns, cluster)


def _usable_rows(
    frame: pd.DataFrame, used: Rows, plan: _Plan, missing: str, notes: Notes
) -> tuple[pd.DataFrame, Rows]:
    """The cells of the rows among `used` that are complete or will be imputed, and those rows."""
    needed = list(dict.fromkeys([*plan.columns, *filter(None, [plan.cluster])]))
    frame = take_rows(frame if needed == list(frame.columns) else frame[needed], used)
    gaps = frame.isna()
    refuse_empty(gaps)
    if missing == "impute":
        # An invented outcome or person would be no harmless stand-in.
        gaps = gaps[[name for name in needed if name in (*plan.outcome_columns, plan.cluster)]]
    if plan.formula is not None:
        gaps = _with_transform_gaps(frame, gaps, plan, missing, notes)
    keep = np.flatnonzero(complete_rows(gaps, notes, missing))
    return take_rows(frame, keep), used[keep]


def _encode(
    cells: pd.DataFrame, plan: _Plan, options: FitOptions, notes: Notes
) -> tuple[tuple[Concept, ...], Gaps | None]:
    """The concepts, with means in any gaps, and those gaps if they are to be drawn."""
    if options.missing != "impute":
        return _concepts(cells, plan, options.curved, notes), None
    for name in plan.columns:
        refuse_infinite(name, cells[name])
    _screen_before_imputing(cells, plan, notes)
    filled = impute(cells, plan.factors, QuietNotes() if options.multiple else notes)
    concepts, columns = _concepts(filled, plan, options.curved, notes), cells[plan.columns]
    if not options.multiple or not columns.isna().any(axis=None):
        return concepts, None
    values, is_coded = as_numbers(columns, plan.factors)
    factors = [] if plan.formula is None else plan.formula.factors
    bent = {name for factor in factors if factor.code for name in factor.columns}
    if options.curved:
        named = plan.columns if options.curved is True else options.curved
        bent.update(member for name in named for member in plan.groups.get(name, [name]))

    def encode(drawn: Floats) -> tuple[Concept, ...]:
        filled = filled_with(columns, drawn, is_coded, bent)
        return _concepts(filled, plan, options.curved, QuietNotes())

    products = _products(columns, plan, concepts)
    return concepts, Gaps(values, is_coded, columns.columns.isin(bent), products, encode)


def _products(columns: pd.DataFrame, plan: _Plan, concepts: tuple[Concept, ...]) -> Floats:
    """The terms of several columns. Drawing those columns one by one would lose such a term."""
    joint = set()
    for name, term in plan.formula.terms.items() if plan.formula else ():
        if len(parts := list({column for factor in term for column in factor.columns})) > 1:
            joint.add(name)
            if columns[parts].isna().any(axis=None):
                raise InputError(
                    f"The term {name!r} joins columns with missing values, and "
                    "missing='multiple' would hand its effect to other concepts. Make the term a "
                    "column of the table, or pass a list of tables that you imputed."
                )
    return np.hstack([np.empty((len(columns), 0)), *(c.basis for c in concepts if c.name in joint)])


def _concepts(
    frame: pd.DataFrame, plan: _Plan, curved: bool | list[str], notes: Notes
) -> tuple[Concept, ...]:
    if plan.formula is not None:
        concepts = plan.formula.encode(plan.formula.evaluate(frame), plan.factors, notes)
    else:
        by_name = dict(frame.items())
        columns = [(name, by_name[name], name in plan.factors) for name in plan.columns]
        refuse_too_many(sum(count_columns(*column) for column in columns), "The concepts")
        concepts = [
            to_concept(name, series, categorical=is_factor, notes=notes)
            for name, series, is_factor in columns
        ]
    return tuple(merge_groups(curve(concepts, curved, plan.groups), plan.groups))


def _screen_before_imputing(frame: pd.DataFrame, plan: _Plan, notes: Notes) -> None:
    """A mean among a site's codes would hide that they are codes."""
    names = plan.columns
    if plan.formula is not None:
        names = [factor.label for factor in plan.formula.factors if factor.code is None]
    for name in names:
        column = frame[name]
        is_number = column.dtype.kind == "f" and name not in plan.factors
        if is_number and column.hasnans and column.nunique() > 2:
            screen_numbers(name, column.dropna().to_numpy(np.float64), notes)


def _warn_of_own_columns(
    layers: Mapping[str, Layer], frame: pd.DataFrame, used: Rows, plan: _Plan, notes: Notes
) -> None:
    """Name the concepts that are features too. A prediction may share only its target's name."""
    wanted = set(plan.columns)
    for label, layer in layers.items():
        own = [
            name
            for place, name in enumerate(feature_names(layer))
            if name in wanted and _same(frame[name].iloc[used], layer.block(place, place + 1)[:, 0])
        ]
        if own:
            notes.warn(
                f"Layer {label!r} has concepts among its own columns, where they explain "
                f"themselves: {quoted(own)}. Unless that is meant, leave them out of one or the "
                "other."
            )


def _same(concept: pd.Series, feature: Any) -> bool:
    numbers = pd.to_numeric(concept.astype(object), errors="coerce").to_numpy(np.float64)
    return np.allclose(numbers, feature, rtol=1e-6, atol=0)


def _with_transform_gaps(
    frame: pd.DataFrame, gaps: pd.DataFrame, plan: _Plan, missing: str, notes: Notes
) -> pd.DataFrame:
    """Add the rows where a transform, such as the logarithm of a negative number, gives NaN."""
    assert plan.formula is not None
    complete = np.flatnonzero(~gaps.to_numpy(bool).any(axis=1))
    if not len(complete):
        return gaps
    rows = take_rows(frame, complete)
    for name in plan.columns:
        refuse_infinite(name, rows[name])
    if missing == "impute":
        rows = impute(rows, plan.factors, QuietNotes())
    for factor, block in plan.formula.evaluate(rows).items():
        undefined = np.zeros(len(frame), bool)
        undefined[complete] = block.isna().any(axis=1)
        if undefined[complete].all():
            raise InputError(
                f"The term {factor.label!r} is undefined (NaN) in every row. Check its arguments: "
                "a single NaN inside center() or scale() spreads to all rows."
            )
        if undefined.any():
            gaps = gaps.assign(**{factor.label: undefined})
            notes.warn(
                f"The term {factor.label!r} is undefined (NaN) in {undefined.sum():,} rows whose "
                "values are not missing. They count as incomplete."
            )
    return gaps


def _check_na_columns(na_values: Any, plan: _Plan, table: Table, activations: Any) -> None:
    """A misspelt column in `na_values` would leave its codes in the data."""
    known = {*table.header, *plan.columns}
    wanted = [name for name in NaValues(na_values).by_column if name not in known]
    sources = activations.values() if isinstance(activations, dict) else [activations]
    for source in sources if wanted else ():
        if is_table_path(source) or isinstance(source, Table) or hasattr(source, "columns"):
            known.update(open_table(source).header)
    require_columns(wanted, known)


def _check_size(n_columns: int, n_rows: int) -> None:
    refuse_too_many(n_columns, "The concepts")
    if n_rows < 3:
        raise InputError(f"At least 3 complete rows are needed, but only {n_rows} can be used.")
    if n_columns >= n_rows - 1:
        raise InputError(
            f"The concepts take {n_columns:,} columns and there are only {n_rows:,} usable rows, "
            f"so they would explain any layer fully. That many columns need at least "
            f"{n_columns + 2:,} rows: use fewer concepts, or merge the levels of factors."
        )
