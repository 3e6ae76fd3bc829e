"""The paper's Table 1: test the concepts that each method ranks highest."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from icon_stats._errors import InputError, Notes, quoted, unknown_name
from icon_stats._options import check_count, check_flag, choose_seed
from icon_stats.checks import verdicts
from icon_stats.checks.inputs import column_name, column_names
from icon_stats.checks.ood import ood_test
from icon_stats.checks.partial_r2 import partial_r2_test
from icon_stats.checks.rankings import Scores, gather, rank
from icon_stats.checks.statistics import check_correction
from icon_stats.design.formula import Formula
from icon_stats.design.grouping import read_groups
from icon_stats.io.tables import open_table
from icon_stats.io.tables.missing import NaValues
from icon_stats.io.tables.source import as_names
from icon_stats.results.checks import ValidationResults

_SEVERAL = "it is several columns"


def validate(
    results: Any,
    data: Any,
    *,
    prediction: str | Sequence[str],
    outcome: str | None = None,
    top: int = 5,
    layer: str | int | None = None,
    methods: str | Sequence[str] | None = None,
    reference: Any = None,
    seed: int | None = None,
    cluster: str | None = None,
    robust: bool = True,
    alpha: float = 0.05,
    correction: str | None = "bonferroni",
    id: str | None = None,
    categorical: str | Sequence[str] = (),
    groups: Mapping[str, Sequence[str]] | None = None,
    na_values: Any = None,
    date_format: str | None = None,
    **ood_options: Any,
) -> ValidationResults:
    """Test the concepts that one or more results rank highest, and give a verdict on each.

    A concept gets `ood_test` where matched sets can be drawn, and `partial_r2_test` otherwise.

    Parameters
    ----------
    results : result, path, list or mapping
        What `fit` or `compare` returned, or its file. A list holds folds, whose importances are
        averaged. A mapping names methods or models, each a result or a list of them.
    data : table or path
        The outcome, predictions and concepts, best of rows that neither the model's training nor
        `results` used.
    prediction : str or list of str
        One column for each fold.
    outcome, cluster : str, optional
        Columns of `data`. By default, those of the results.
    top : int
        How many concepts to take from each method, beside the outcome.
    layer : str or int, optional
        The name or position of the layer to rank in. By default the last hidden one: the last,
        unless that has one column or is named output, logit, logits or prediction.
    methods : str or list of str, optional
        The methods to rank by. By default, all in `results`.
    reference, seed
        As in `ood_test`.
    robust, correction
        As in `partial_r2_test`.
    alpha : float
    id, categorical, groups, na_values, date_format
        As in `fit`. A concept that the results read as a factor is one here too, and `groups`
        and `na_values` are by default those that ICON was fitted with.
    **ood_options
        Any other option of `ood_test`, such as ``bin_width`` or ``threshold``.

    Returns
    -------
    ValidationResults

    Examples
    --------
    >>> import icon_stats
    >>> cohort = icon_stats.datasets.brain_age()
    >>> result = icon_stats.fit(cohort.activations, cohort.concepts, "age")
    >>> table = icon_stats.validate(result, cohort.data, prediction="predicted_age", top=1, seed=0)
    >>> table.significant.to_dict()
    {'site': True}
    """
    notes, seed, top = Notes(), choose_seed(seed), check_count("top", top, 1)
    robust, correction = check_flag("robust", robust), check_correction(correction)
    folds = column_names("prediction", prediction)
    found = gather(results, as_names(methods, "methods"), notes)
    table = open_table(data)
    outcomes = {scores.outcome for scores in found if scores.outcome}
    clusters = {scores.cluster for scores in found if scores.cluster}
    if outcome is None and not outcomes:
        raise InputError("The results name no outcome. Give its column as outcome=.")
    outcome = _inherit("outcome", outcomes, table.names) if outcome is None else outcome
    outcome = column_name("outcome", outcome)
    cluster = _inherit("cluster", clusters, table.names) if cluster is None else cluster
    members = read_groups(groups, {}) or read_groups(_as_fitted("groups", found), {})
    if na_values is None and (na_values := _fitted_codes(found, table.names)):
        notes.add(f"As in the fit, these values mean missing: {na_values}.")

    rankings = rank(found, layer)
    scores = pd.DataFrame({method: each.importance for method, each in rankings.items()})
    columns, factors = _sources(found, members, table.names)
    roles = [[name] for name in (outcome, *folds)]
    scores = scores.loc[[n for n in scores.index if n not in outcomes and columns[n] not in roles]]
    frame = _top_concepts(scores, top)
    chosen = list(frame["concept"])
    tested = _as_tested({name: columns[name] for name in chosen}, members, table.names, notes)
    shared: dict[str, Any] = {
        "outcome": outcome,
        "prediction": folds,
        "cluster": cluster,
        "alpha": alpha,
        "id": id,
        "categorical": [*as_names(categorical, "categorical"), *factors],
        "na_values": na_values,
        "date_format": date_format,
    }

    reasons = dict.fromkeys([*chosen, *tested.values()], _SEVERAL)
    rows: dict[str, dict[str, Any]] = {}
    ood = partial = None
    if single := [name for name in tested.values() if name not in members]:
        ood = ood_test(
            table, concepts=single, reference=reference, seed=seed, **shared, **ood_options
        )
        reasons |= dict(zip(ood.sets.index, ood.sets["reason"], strict=True))
        rows |= {name: verdicts.judge_ood(ood, name) for name in single if not reasons[name]}
    if rest := [name for name in tested.values() if name not in rows]:
        partial = partial_r2_test(
            table, concepts=rest, groups=members, robust=robust, correction=correction, **shared
        )
        rows |= {name: verdicts.judge_partial_r2(partial, name) for name in rest}
    untested = verdicts.untested(f"{_SEVERAL}; list them in groups=")
    names = [tested.get(name, name) for name in chosen]
    judged = [{**rows.get(name, untested), "reason": reasons[name]} for name in names]

    tests = [test for test in (ood, partial) if test is not None]
    for text in (text for test in tests for text in test.notes):
        notes.add(text)
    notes.add(
        "The p-values assume that other rows than these chose the concepts. Those of the OOD test "
        "are not corrected for the number of concepts"
        + (f"; those of the partial R² are ({correction})." if partial and correction else ".")
    )
    return ValidationResults(
        _table=frame.join(pd.DataFrame(judged)),
        methods=tuple(rankings),
        layers=tuple(each.layer for each in rankings.values()),
        n_folds=tuple(each.n_folds for each in rankings.values()),
        ood=ood,
        partial_r2=partial,
        outcome=outcome,
        nobs=tests[0].nobs if tests else 0,
        cluster=cluster,
        alpha=alpha,
        seed=seed,
        notes=notes.texts(),
    )


def _inherit(option: str, names: Collection[str], known: Sequence[str]) -> str | None:
    """The column that the results agree on for a role, if they name one."""
    if len(names) > 1:
        raise InputError(
            f"The results differ in their {option}: {quoted(sorted(names))}. Give {option}=."
        )
    name = next(iter(names), None)
    if name is not None and name not in known:
        raise InputError(
            f"The results' {option} is {name!r}, and the data has no such column. Give {option}=."
        )
    return name


def _as_fitted(option: str, found: Sequence[Scores]) -> Any:
    """The value that the results agree on for an option of `fit`, if they record one."""
    values = [value for scores in found if (value := scores.settings.get(option)) is not None]
    if any(value != values[0] for value in values):
        raise InputError(f"The results differ in their {option}. Give {option}=.")
    return values[0] if values else None


def _fitted_codes(found: Sequence[Scores], known: Sequence[str]) -> Any:
    """The results' codes for a missing value, less those of columns that the data lacks."""
    codes = _as_fitted("na_values", found)
    if not isinstance(codes, Mapping):
        return codes if codes is None or isinstance(codes, list) else [codes]
    absent = set(NaValues(codes).by_column) - set(known)
    return {name: values for name, values in codes.items() if name not in absent}


def _sources(
    found: Sequence[Scores], groups: Mapping[str, list[str]], known: Sequence[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """The columns behind each concept (none if unknown), and those that were fitted as factors."""
    kinds = {name: kind for scores in found for name, kind in scores.kinds.items()}
    columns, factors = {}, []
    for name in dict.fromkeys(name for scores in found for name in scores.table.index):
        if name in groups or kinds.get(name) == "group":
            columns[name] = groups.get(name, [])
        elif name in known:
            columns[name] = [name]
            factors += [name] * (kinds.get(name) in ("factor", "ordered"))
        else:
            # A plain name such as "a-b" parses too, but not as one term of that name.
            columns[name] = [name]
            with suppress(InputError):
                if list((formula := Formula(name, known)).terms) == [name]:
                    columns[name] = formula.columns
                    factors += sorted(formula.categorical)
    return columns, factors


def _top_concepts(scores: pd.DataFrame, top: int) -> pd.DataFrame:
    """The union of each method's highest concepts, with every method's importance and rank."""
    leaders = [name for method in scores for name in scores[method].dropna().nlargest(top).index]
    if not leaders:
        raise InputError("The results score no concept beside the outcome. Fit with more.")
    chosen = list(dict.fromkeys(leaders))
    frame = pd.DataFrame({"concept": chosen})
    for method, importance in scores.items():
        frame[f"importance_{method}"] = importance[chosen].to_numpy()
        frame[f"rank_{method}"] = importance.rank(ascending=False, method="min")[chosen].to_numpy()
    return frame


def _as_tested(
    columns: Mapping[str, list[str]], groups: Collection[str], known: Sequence[str], notes: Notes
) -> dict[str, str]:
    """The name under which the tests take each concept that they can take: a column or a group."""
    tested = {}
    for name, members in columns.items():
        if name in groups:
            tested[name] = name
        elif len(members) == 1:
            tested[name] = column = members[0]
            if column not in known:
                raise InputError(
                    f"{name!r} is among the top concepts, so the data needs it. "
                    f"{unknown_name('column', column, known)}"
                )
            if column != name:
                notes.add(f"{name!r} is tested as the column {column!r}.")
    return tested
