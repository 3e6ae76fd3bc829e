"""The paper's Table 1: test the concepts that each method ranks highest."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd
from formulaic import Formula
from formulaic.errors import FormulaicError

from icon_stats._errors import InputError, Notes, quoted, unknown_name
from icon_stats._options import check_count, check_flag, choose_seed
from icon_stats.checks import verdicts
from icon_stats.checks.inputs import as_groups, as_name, as_names
from icon_stats.checks.ood import ood_test
from icon_stats.checks.partial_r2 import partial_r2_test
from icon_stats.checks.rankings import gather, rank
from icon_stats.checks.statistics import check_correction
from icon_stats.io.tables import load_table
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
        As in `fit`. A concept that the results read as a factor is one here too.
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
    folds, members = as_names("prediction", prediction), as_groups(groups)
    found = gather(results, as_names("methods", methods, required=False), notes)
    outcomes = {scores.outcome for scores in found} - {None}
    if outcome is None and not outcomes:
        raise InputError("The results name no outcome. Give its column as outcome=.")
    table = load_table(data, id=id, na_values=na_values, date_format=date_format, notes=notes)
    outcome = as_name("outcome", outcome or _inherit("outcome", outcomes, table))
    cluster = cluster or _inherit("cluster", {scores.cluster for scores in found} - {None}, table)
    kinds = {name: kind for scores in found for name, kind in scores.kinds.items()}

    rankings = rank(found, layer)
    scores = pd.DataFrame({method: each.importance for method, each in rankings.items()})
    columns = {name: _columns(name, kinds.get(name), members, table) for name in scores.index}
    roles = [[outcome], *([fold] for fold in folds)]
    scores = scores.loc[[n for n in scores.index if n not in outcomes and columns[n] not in roles]]
    leaders = [name for method in scores for name in scores[method].dropna().nlargest(top).index]
    chosen = list(dict.fromkeys(leaders))
    if not chosen:
        raise InputError(f"The results score no concept beside the outcome {outcome!r}.")

    factors = as_names("categorical", categorical, required=False)
    typed = {name: columns[name][0] for name in chosen if len(columns[name]) == 1}
    for name, column in typed.items():
        if column not in table:
            raise InputError(
                f"{name!r} is among the top concepts, so the data needs it. "
                f"{unknown_name('column', column, table.columns)}"
            )
        if column != name:
            table = table.assign(**{name: table[column]})
            notes.add(f"{name!r} is tested as the column {column!r}.")
    factors += [name for name, column in typed.items() if column in factors or name[:2] == "C("]
    factors += [name for name, kind in kinds.items() if kind in ("factor", "ordered")]
    factors = [name for name in dict.fromkeys(factors) if name in table or name not in kinds]
    shared = {"outcome": outcome, "prediction": folds, "cluster": cluster, "alpha": alpha}
    shared |= {"id": id, "categorical": factors}

    rows = {name: verdicts.untested(f"{_SEVERAL}; list them in groups=") for name in chosen}
    reasons = dict.fromkeys(chosen, _SEVERAL)
    ood = partial = None
    if typed:
        if reference is not None:
            ood_options |= {"reference": reference, "na_values": na_values}
        ood = ood_test(table, concepts=list(typed), seed=seed, **shared, **ood_options)
        reasons |= dict(zip(typed, ood.sets["reason"], strict=True))
        rows |= {name: verdicts.judge_ood(ood, name) for name in typed if not reasons[name]}
    if rest := [name for name in chosen if reasons[name] and (name in typed or name in members)]:
        partial = partial_r2_test(
            table, concepts=rest, groups=members, robust=robust, correction=correction, **shared
        )
        rows |= {name: verdicts.judge_partial_r2(partial, name) for name in rest}

    tests = [test for test in (ood, partial) if test is not None]
    for text in (text for test in tests for text in test.notes):
        notes.add(text)
    notes.add(
        "The p-values assume that other rows than these chose the concepts. Those of the OOD test "
        "are not corrected for the number of concepts"
        + (f"; those of the partial R² are ({correction})." if partial and correction else ".")
    )
    ranks = scores.rank(ascending=False, method="min")
    frame = pd.DataFrame({"concept": chosen})
    for method in rankings:
        frame[f"importance_{method}"] = scores.loc[chosen, method].to_numpy()
        frame[f"rank_{method}"] = ranks.loc[chosen, method].to_numpy()
    frame = frame.join(pd.DataFrame(list(rows.values()))).assign(reason=list(reasons.values()))
    return ValidationResults(
        _table=frame,
        methods=tuple(rankings),
        layers=tuple(each.layer for each in rankings.values()),
        n_folds=tuple(each.n_folds for each in rankings.values()),
        ood=ood,
        partial_r2=partial,
        outcome=outcome,
        nobs=tests[0].nobs if tests else len(table),
        cluster=cluster,
        alpha=alpha,
        seed=seed,
        notes=notes.texts(),
    )


def _inherit(option: str, names: Collection[str | None], table: pd.DataFrame) -> str | None:
    """The column that the results agree on for a role, if they name one."""
    if len(names) > 1:
        raise InputError(
            f"The results differ in their {option}: {quoted(sorted(map(str, names)))}. "
            f"Give {option}=."
        )
    name = next(iter(names), None)
    if name is not None and name not in table:
        raise InputError(
            f"The results' {option} is {name!r}, and the data has no such column. Give {option}=."
        )
    return name


def _columns(
    name: str, kind: str | None, groups: Mapping[str, list[str]], table: pd.DataFrame
) -> list[str]:
    """The columns behind a concept: itself, a group's or a formula term's. Empty if unknown."""
    if name in groups or kind == "group":
        return groups.get(name, [])
    if name in table:
        return [name]
    try:
        variables = sorted(map(str, Formula(name).required_variables))
    except (FormulaicError, SyntaxError):
        return [name]
    return variables if variables and all(each in table for each in variables) else [name]
