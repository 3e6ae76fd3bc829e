"""From a user's inputs to a `Design`: the concepts that are planned, on the rows that serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, arg, quoted, unknown_name
from icon_stats.core.types import Floats, Indices
from icon_stats.data.cohort import Cohort, open_cohort, read_cohort, require_columns
from icon_stats.data.concepts.model import (
    UNEXPLAINED,
    Concept,
    Gaps,
    curve,
    is_factor,
    merge_groups,
    read_groups,
    refuse_infinite,
    refuse_too_many,
)
from icon_stats.data.concepts.screening import LABEL_NAME, refuse_gross_values, refuse_indicators
from icon_stats.data.ids import name_says
from icon_stats.data.incomplete import as_numbers, complete_rows, filled_concepts, filled_with
from icon_stats.data.joined import OUTCOME, with_layers
from icon_stats.data.layers.layer import Layer
from icon_stats.data.options import TableOptions
from icon_stats.data.tables import Table, is_table_path, open_table
from icon_stats.data.tables.formats import as_column
from icon_stats.data.tables.frames import describe_row, known_rows, take_rows
from icon_stats.data.tables.missing import NaValues
from icon_stats.data.tables.source import one_name

if TYPE_CHECKING:
    from icon_stats.data.concepts.formula import Formula


@dataclass(frozen=True)
class Plan:
    """Which concepts to make of which columns, worked out from the header alone."""

    columns: list[str]
    factors: set[str]
    formula: "Formula | None"
    groups: dict[str, list[str]]
    outcome: str | None
    outcome_columns: list[str]


@dataclass(frozen=True)
class Design:
    """Concepts and layers whose rows are those of `cohort`.

    Attributes
    ----------
    concepts : tuple of Concept
        In the user's order, the outcome among them.
    layers : mapping of name to Layer
        Input side first.
    rows : mapping of name to ndarray, shape (n,)
        For each layer, the positions in the user's layer of the rows used.
    n_dropped : int
        Rows of the activations that were left out: by the join, for missing values, or for a
        weight of zero.
    weights : ndarray, shape (n,), or None
        Of mean one.
    given : tuple of int
        The places of the concepts that enter first.
    gaps : Gaps or None
        What is left to multiple imputation.
    """

    cohort: Cohort
    plan: Plan
    concepts: tuple[Concept, ...]
    layers: Mapping[str, Layer]
    rows: Mapping[str, Indices]
    n_dropped: int
    weights: Floats | None
    given: tuple[int, ...]
    gaps: Gaps | None

    @property
    def n_rows(self) -> int:
        return len(self.cohort)

    @property
    def outcome(self) -> str | None:
        return self.plan.outcome

    @property
    def cluster(self) -> str | None:
        return self.cohort.options.cluster

    @property
    def clusters(self) -> Indices | None:
        return self.cohort.clusters

    @property
    def cells(self) -> pd.DataFrame:
        """The concepts' columns as they were read, and the cluster's."""
        names = dict.fromkeys(filter(None, [*self.plan.columns, self.cluster]))
        return self.cohort.cells[list(names)]


def prepare(
    activations: Any,
    concepts: Any,
    outcome: Any,
    options: TableOptions,
    notes: Notes,
    also: Sequence[str] = (),
    *,
    credits: bool = True,
) -> Design:
    """Check and encode the inputs of `fit`. The columns in `also` are read, but are no concepts.

    >>> table = {"age": [31, 45, 52, 60, None, 28], "sex": list("fmfmff")}
    >>> design = prepare(np.eye(6), table, "age", TableOptions(), Notes())
    >>> [concept.kind for concept in design.concepts], design.n_rows
    (['numeric', 'binary'], 5)
    """
    table = open_cohort(concepts, options)
    is_vector = not (outcome is None or isinstance(outcome, str | Integral))
    vector = as_column(outcome, "The outcome") if is_vector else None
    is_short = vector is not None and vector.dtype.kind == "O" and len(vector) <= len(table.names)
    if is_short and 0 < len(set(table.names).intersection(map(str, outcome))) == len(outcome):
        raise InputError(
            "The outcome is a list of columns. Name one, or make them a group: "
            f"{arg('outcome', 'y')}, {arg('groups', {'y': list(outcome)})}."
        )
    name = OUTCOME if is_vector else one_name(outcome, "outcome")
    plan = plan_concepts(table, name, options, is_vector=is_vector, others=also)
    check_na_columns(options.na_values, plan, table, activations)
    read = [*(name for name in plan.columns if not (is_vector and name == OUTCOME)), *also]
    whole = plan.formula is None
    cohort = read_cohort(table, options, notes, concepts=read, factors=plan.factors, whole=whole)
    cohort = with_layers(cohort, activations, notes, outcome if is_vector else None)
    # An outcome's numbers are codes only if its name says so.
    if name in read and whole and name_says(name, LABEL_NAME):
        cohort = cohort.screened(notes, [name], [])
    return design_of(cohort, plan, notes, credits=credits)


def design_of(cohort: Cohort, plan: Plan, notes: Notes, *, credits: bool = True) -> Design:
    """The planned concepts, on the cohort's rows that are complete or whose gaps are filled.

    Unless it `credits` each with a share, concepts may be features, or the levels of one factor.
    """
    cohort = cohort.take(_usable_rows(cohort, plan, notes))
    # A transform shows that its column is an amount, and may tame its gross values.
    factors = [] if plan.formula is None else plan.formula.factors
    amounts = {name for f in factors if f.code and f.function != "C" for name in f.columns}
    kept = {name for f in factors if f.code is None or f.only_recodes for name in f.columns}
    plain = [name for name in plan.columns if name in kept or plan.formula is None]
    outcomes = [name for name in plan.outcome_columns if name in plain]
    cohort = cohort.screened(notes, plain, outcomes, amounts)
    encoded, weights = _concepts(cohort, plan, notes), cohort.weights
    width = sum(concept.df for concept in encoded)
    refuse_too_many(width, "The concepts")
    if len(cohort) < (needed := max(width, 1) + 2):
        raise InputError(
            f"The concepts take {width:,} columns and there are only {len(cohort):,} usable rows, "
            f"so they would explain any layer fully. They need at least {needed:,} rows: use fewer "
            "concepts, or merge the levels of factors."
        )
    taken = {name: layer.take(cohort.layer_rows[name]) for name, layer in cohort.layers.items()}
    if credits:
        alone = [c.name for c in encoded if c.name in plain and c.name not in outcomes]
        refuse_indicators(cohort.frame, alone, cohort.options)
        _refuse_own_columns(taken, cohort, plan)
    names = [concept.name for concept in encoded]
    for name in set(cohort.options.given) - set(names):
        raise unknown_name("concept", name, names)
    offered = next((layer.n_rows for layer in cohort.layers.values()), cohort.n_read)
    return Design(
        cohort=cohort,
        plan=plan,
        concepts=encoded,
        layers=taken,
        rows=cohort.layer_rows,
        n_dropped=offered - len(cohort),
        weights=None if weights is None else weights / weights.mean(),
        given=tuple(map(names.index, cohort.options.given)),
        gaps=_gaps(cohort, plan, encoded) if cohort.options.missing == "multiple" else None,
    )


def plan_concepts(
    table: Table,
    outcome: str | None,
    options: TableOptions,
    *,
    is_vector: bool = False,
    others: Sequence[str] = (),
) -> Plan:
    """Every column is a concept, but for the `others` and those with a role, or a formula picks."""
    text, id, cluster = options.formula, options.id, options.cluster
    roles = {outcome: "outcome", id: "id"} | ({cluster: "cluster"} if text is None else {})
    members = read_groups(options.groups, roles)
    named, outcome_columns, weights = outcome, [outcome] if outcome else [], options.weight_column
    if outcome in members and not is_vector:
        outcome_columns, outcome = members[outcome], None
    require_columns(others, table.header)
    names = [n for n in dict.fromkeys([*table.names, *[OUTCOME] * is_vector]) if n not in others]
    factors = set(options.factors)
    require_columns([outcome, weights], names)
    require_columns(factors, [*names, *table.header])
    if outcome is not None and outcome == id:
        raise InputError(f"Column {id!r} cannot be both the id and the outcome.")

    formula = None
    if text is None:
        columns = [name for name in names if name == outcome or name not in (id, cluster, weights)]
        require_columns([name for group in members.values() for name in group], names)
    else:
        from icon_stats.data.concepts.formula import Formula

        formula = Formula(text, names, outcome, (id, cluster, weights))
        require_columns(formula.subtracted, [*names, *table.header, *filter(None, [id, cluster])])
        for name in (name for group in members.values() for name in group):
            require_columns([name], [*names, *formula.terms])
            formula.add_column(name)
        columns, factors = formula.columns, factors | formula.categorical
    if is_vector and OUTCOME in table.names:
        raise InputError(
            f"The concepts have a column {OUTCOME!r}, which is the name that an outcome vector "
            f"gets. Rename the column, or pass {arg('outcome', OUTCOME)} to use it."
        )
    if not columns:
        raise InputError(f"There are no concepts in {table.where} or the formula. Give one.")
    if UNEXPLAINED in (*columns, *members):
        raise InputError(f"The name {UNEXPLAINED!r} is kept for the unexplained share. Rename it.")
    refuse_too_many(len(columns), "The concepts")
    return Plan(columns, factors, formula, members, named, outcome_columns)


def _usable_rows(cohort: Cohort, plan: Plan, notes: Notes) -> Indices:
    options = cohort.options
    cluster = [options.cluster] if options.cluster else []
    gaps = cohort.cells[list(dict.fromkeys([*plan.columns, *cluster]))].isna()
    if len(empty := gaps.columns[gaps.all()]):
        raise InputError(f"Every value is missing in {quoted(empty)}. Leave out such columns.")
    if plan.formula is not None:
        gaps = gaps.assign(**_undefined_terms(cohort, plan.formula))
    if options.keeps_gaps:
        # An invented outcome or person would be no harmless stand-in.
        filled = set(plan.columns) - {*plan.outcome_columns, *cluster}
        gaps = gaps[[name for name in gaps if name not in filled]]
    return np.flatnonzero(complete_rows(gaps, notes, options.missing))


def _gaps(cohort: Cohort, plan: Plan, concepts: tuple[Concept, ...]) -> Gaps | None:
    """What multiple imputation has to draw, if anything."""
    columns, curved = cohort.cells[plan.columns], cohort.options.curved
    if not columns.isna().any(axis=None):
        return None
    values, is_coded = as_numbers(columns, plan.factors)
    factors = [] if plan.formula is None else plan.formula.factors
    bent = {name for factor in factors if factor.code for name in factor.columns}
    if curved:
        named = plan.columns if curved is True else curved
        bent.update(member for name in named for member in plan.groups.get(name, [name]))

    def encode(drawn: Floats) -> tuple[Concept, ...]:
        filled = filled_with(columns, drawn, is_coded, bent)
        return _concepts(replace(cohort, frame=filled, _encoded={}), plan, Notes())

    products = _products(columns, plan, concepts)
    return Gaps(values, is_coded, columns.columns.isin(bent), products, encode)


def _products(columns: pd.DataFrame, plan: Plan, concepts: tuple[Concept, ...]) -> Floats:
    """The terms of several columns. Drawing those columns one by one would lose such a term."""
    terms = plan.formula.terms if plan.formula else {}
    parts = {name: list({c for factor in terms[name] for c in factor.columns}) for name in terms}
    joint = [name for name in terms if len(parts[name]) > 1]
    for name in (name for name in joint if columns[parts[name]].isna().any(axis=None)):
        raise InputError(
            f"The term {name!r} joins columns with missing values, and "
            f"{arg('missing', 'multiple')} would hand its effect to other concepts. Make the term "
            "a column of the table, or pass a list of tables that you imputed."
        )
    return np.hstack([np.empty((len(columns), 0)), *(c.basis for c in concepts if c.name in joint)])


def _concepts(cohort: Cohort, plan: Plan, notes: Notes) -> tuple[Concept, ...]:
    """Each concept on the rows that have it, then on all."""
    cells, options = cohort.cells, cohort.options
    if (formula := plan.formula) is None:
        factors = (name for name in plan.columns if is_factor(cells[name], name in plan.factors))
        more = sum(cells[name].nunique() - 2 for name in factors)
        refuse_too_many(len(plan.columns) + more, "The concepts")
        concepts = [cohort.concept(name, notes) for name in plan.columns]
        present = list(cells[plan.columns].notna().to_numpy(bool).T)
    else:
        terms = formula.terms.values()
        present = [cohort.has(c for factor in term for c in factor.columns) for term in terms]
        by_name = dict(zip(formula.terms, present, strict=True))
        whole = formula.with_terms([name for name, has in by_name.items() if has.all()])
        found = {c.name: c for c in whole.encode(whole.evaluate(cells), plan.factors, notes)}
        for name in (name for name in by_name if name not in found):
            own, rows = formula.up_to(name), take_rows(cells, np.flatnonzero(by_name[name]))
            parts = own.encode(own.evaluate(rows), plan.factors, notes)
            found[name] = next(part for part in parts if part.name == name)
        concepts = [found[name] for name in by_name]
    concepts = curve(concepts, options.curved, plan.groups)
    concepts = filled_concepts(concepts, present, notes if options.missing == "impute" else Notes())
    return tuple(merge_groups(concepts, plan.groups))


def _refuse_own_columns(layers: Mapping[str, Layer], cohort: Cohort, plan: Plan) -> None:
    """Refuse concepts that are features too. A prediction may share only its target's name."""
    wanted = {name.casefold(): name for name in plan.columns if not cohort.options.is_real(name)}
    for label, layer in layers.items():
        own = []
        for at, feature in enumerate(() if cohort.options.is_real(label) else layer.names):
            if name := wanted.get(feature.casefold()):
                concept = cohort.concept(name, Notes()).basis
                values = layer.block(at, at + 1)[cohort.has([name]), 0].astype(np.float64)
                explained = np.sum(np.square(values @ concept / len(values)))
                own += [name] * bool(explained > (1 - 1e-6) * values.var() > 0)
        if own:
            raise InputError(
                f"Layer {label!r} has concepts among its own columns, where they would explain "
                f"themselves: {quoted(own)}. Leave them out of one or the other, or if that is "
                f"meant, pass {arg('as_is', [label])}."
            )


def _undefined_terms(cohort: Cohort, formula: "Formula") -> dict[str, Any]:
    """The rows where a transform, such as the logarithm of a negative number, gives NaN."""
    found = {}
    for factor in (factor for factor in formula.factors if factor.code):
        needed = factor.columns if cohort.options.keeps_gaps else formula.columns
        if not len(complete := np.flatnonzero(cohort.has(needed))):
            continue
        rows, undefined = take_rows(cohort.cells, complete), np.zeros(len(cohort), bool)
        for name in factor.columns:
            refuse_infinite(name, rows[name])
        undefined[complete] = (block := formula.run(factor, rows)).isna().any(axis=1)
        values = known_rows(block.iloc[:, 0])
        is_real = any(map(cohort.options.is_real, factor.columns))
        if values.dtype.kind == "f" and block.shape[1] == 1 and not is_real:
            describe = partial(describe_row, values)
            refuse_gross_values(factor.label, values.to_numpy(), cohort.options, describe)
        if undefined[complete].all():
            raise InputError(
                f"The term {factor.label!r} is undefined (NaN) in every row. Check its arguments: "
                "a single NaN inside center() or scale() spreads to all rows."
            )
        found[f"{factor.label} (undefined)"] = undefined
    return found


def check_na_columns(na_values: Any, plan: Plan, table: Table, activations: Any) -> None:
    """A misspelt column in `na_values` would leave its codes in the data."""
    known = {*table.header, *plan.columns}
    wanted = [name for name in NaValues(na_values).by_column if name not in known]
    sources = activations.values() if isinstance(activations, dict) else [activations]
    for source in sources if wanted else ():
        if is_table_path(source) or isinstance(source, Table) or hasattr(source, "columns"):
            known.update(open_table(source).header)
    require_columns(wanted, known)
