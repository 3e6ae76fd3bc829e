"""The paper's Table 1: test the concepts that each method ranks highest."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from icon_stats._util.arguments import check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, Notes, unknown_name
from icon_stats.api._steps.corrections import check_correction
from icon_stats.api._steps.ood_sets import SEVERAL
from icon_stats.api._steps.rankings import gather, rank
from icon_stats.api._steps.top_concepts import (
    concept_columns,
    fitted_codes,
    fitted_formula,
    fitted_option,
    inherited_column,
    tested_names,
    top_concepts,
)
from icon_stats.api._types import (
    FilePath,
    Groups,
    MissingCodes,
    Names,
    Prediction,
    Seed,
    TableLike,
)
from icon_stats.api.ood_test import ood_test
from icon_stats.api.partial_r2_test import partial_r2_test
from icon_stats.design.cohort import open_cohort
from icon_stats.design.groups import read_groups
from icon_stats.design.options import TableOptions
from icon_stats.design.sample import outcome_name, prediction_columns, read_folds
from icon_stats.io.tables.source import as_names
from icon_stats.results import verdicts
from icon_stats.results.comparison import Comparison
from icon_stats.results.icon_results import IconResults
from icon_stats.results.validation import ValidationResults

Ranked = IconResults | Comparison | pd.DataFrame | FilePath

_NOT_OPTIONS = {"concepts", "formula", "ood_options"}


def validate(
    results: Ranked | Sequence[Ranked] | Mapping[str, Ranked | Sequence[Ranked]],
    data: TableLike,
    *,
    prediction: Prediction,
    outcome: str | None = None,
    event: str | None = None,
    metric: str | None = None,
    reweight: bool = False,
    top: int = 5,
    layer: str | int | None = None,
    methods: Names | None = None,
    reference: TableLike | None = None,
    seed: Seed = None,
    cluster: str | None = None,
    robust: bool = True,
    alpha: float = 0.05,
    correction: str | None = "bonferroni",
    ood_correction: str | None = None,
    id: str | None = None,
    categorical: Names = (),
    groups: Groups = None,
    na_values: MissingCodes = None,
    date_format: str | None = None,
    **ood_options: Any,
) -> ValidationResults:
    """Test the concepts that one or more results rank highest, and give a verdict on each.

    A concept gets `ood_test` where it can be balanced, and `partial_r2_test` otherwise. A term of
    a formula is tested as it was fitted: a spline as a spline, an interaction as an interaction.

    Parameters
    ----------
    results : result, path, list or mapping
        What `fit` or `compare` returned, or its file. A list holds folds, whose importances are
        averaged. A mapping names methods or models, each a result or a list of them.
    data : table or path
        The outcome, predictions and concepts, best of rows that neither the model's training nor
        `results` used.
    prediction : str, list or mapping
        One column for each fold, or a mapping of each class to its probability.
    outcome, cluster : str, optional
        Columns of `data`. By default, those of the results.
    top : int
        How many concepts to take from each method, beside the outcome.
    layer : str or int, optional
        The name or position of the layer to rank in. By default the last hidden one: the last,
        unless that has one column or is named output, logit, logits or prediction.
    methods : str or list of str, optional
        The methods to rank by. By default, all in `results`.
    event, metric, reweight, reference, seed
        As in `ood_test`.
    robust, correction
        As in `partial_r2_test`.
    ood_correction : str, optional
        The `correction` of `ood_test`, such as ``"holm"``. By default none, as in the paper.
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
    options, notes = TableOptions.among(locals()), Notes()
    _check_ood_options(ood_options)
    seed, top = choose_seed(seed), check_count("top", top, 1)
    ood_correction = check_correction(ood_correction)
    robust, correction = check_flag("robust", robust), check_correction(correction)
    predicted = prediction_columns(read_folds(prediction))
    found = gather(results, as_names(methods, "methods"), notes)
    table = open_cohort(data, options)
    outcomes = {scores.outcome for scores in found if scores.outcome}
    clusters = {scores.cluster for scores in found if scores.cluster}
    if outcome is None and not outcomes:
        raise InputError("The results name no outcome. Give its column as outcome=.")
    outcome = inherited_column("outcome", outcomes, table.names) if outcome is None else outcome
    outcome = outcome_name(outcome)
    cluster = options.cluster or inherited_column(
        "cluster", clusters, [*table.names, *table.index_names]
    )
    members = read_groups(groups, {}) or read_groups(fitted_option("groups", found), {})
    if na_values is None and (na_values := fitted_codes(found, table.names)):
        notes.add(f"As in the fit, these values mean missing: {na_values}.")

    rankings = rank(found, layer)
    scores = pd.DataFrame({method: each.importance for method, each in rankings.items()})
    columns, factors, terms = concept_columns(found, members, table.names)
    roles = {outcome, event, *predicted}
    own = [name for name, used in columns.items() if used and roles >= set(used)]
    scores = scores.drop([*outcomes, *own], errors="ignore")
    frame = top_concepts(scores, top)
    chosen = list(frame["concept"])
    whole = [*members, *terms]
    tested = tested_names({name: columns[name] for name in chosen}, whole, table.names, notes)
    shared: dict[str, Any] = {
        "outcome": outcome,
        "prediction": prediction,
        "event": event,
        "groups": members,
        "formula": fitted_formula(found, [name for name in terms if name in chosen], table.names),
        "cluster": cluster,
        "alpha": alpha,
        "id": id,
        "categorical": [*options.factors, *factors],
        "na_values": na_values,
        "date_format": date_format,
    }

    # What the fit bent keeps its own name, and is tested as a spline too.
    splines = {name for each in found for name, kind in each.kinds.items() if kind == "spline"}
    asked = ood_options.pop("curved", False)
    bent = set(tested.values()) if asked is True else {*as_names(asked or (), "curved"), *splines}
    bent -= set(terms)

    reasons = dict.fromkeys(chosen, SEVERAL)
    rows: dict[str, dict[str, Any]] = {}
    ood = partial = None
    if tested:
        ood = ood_test(
            table,
            concepts=list(tested.values()),
            curved=[name for name in tested.values() if name in bent],
            metric=metric,
            reweight=reweight,
            reference=reference,
            seed=seed,
            correction=ood_correction,
            **shared,
            **ood_options,
        )
        reasons |= dict(zip(ood.sets.index, ood.sets["reason"], strict=True))
        rows |= {
            name: verdicts.judge_ood(ood, name) for name in tested.values() if not reasons[name]
        }
    if rest := [name for name in tested.values() if name not in rows]:
        shared["positive"] = ood_options.get("positive")
        shared["curved"] = [name for name in rest if name in bent]
        partial = partial_r2_test(
            table, concepts=rest, robust=robust, correction=correction, **shared
        )
        rows |= {name: verdicts.judge_partial_r2(partial, name) for name in rest}
    untested = verdicts.untested(f"{SEVERAL}; list them in groups=")
    names = [tested.get(name, name) for name in chosen]
    judged = [{**rows.get(name, untested), "reason": reasons[name]} for name in names]

    tests = [test for test in (ood, partial) if test is not None]
    for text in (text for test in tests for text in test.notes):
        notes.add(text)
    notes.add(
        "The p-values assume that other rows than these chose the concepts. Those of the OOD test "
        + (f"are corrected ({ood_correction})" if ood_correction else "are not corrected")
        + " for the number of concepts"
        + (f"; those of the partial R² are ({correction})." if partial and correction else ".")
    )
    return ValidationResults(
        _table=frame.join(pd.DataFrame(judged)[[*verdicts.COLUMNS[:-1], "reason", "kind"]]),
        methods=tuple(rankings),
        layers=tuple(each.layer for each in rankings.values()),
        n_folds=tuple(each.n_folds for each in rankings.values()),
        ood=ood,
        partial_r2=partial,
        outcome=outcome,
        nobs=tests[0].nobs if tests else 0,
        cluster=cluster,
        alpha=alpha,
        seed=None if reweight else seed,
        notes=notes.texts(),
    )


class _UnknownOptionError(InputError, TypeError):
    """Also the ``TypeError`` that Python raises for an unknown keyword."""


def _check_ood_options(given: Collection[str]) -> None:
    """Refuse a misspelt option, even if no concept will get the OOD test."""
    known = {**inspect.signature(ood_test).parameters, **inspect.signature(validate).parameters}
    for name in given:
        if name not in known or name in _NOT_OPTIONS:
            options = sorted(known.keys() - _NOT_OPTIONS)
            raise _UnknownOptionError(str(unknown_name("option", name, options)))
