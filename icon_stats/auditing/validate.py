"""The paper's Table 1: test the concepts that each method ranks highest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_count, choose_seed
from icon_stats._util.errors import InputError, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.spelling import arg
from icon_stats.auditing import top_concepts as fitted
from icon_stats.auditing.rankings import gather, rank
from icon_stats.baselines.result import Comparison
from icon_stats.data.cohort import open_cohort
from icon_stats.data.concepts.groups import read_groups
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import outcome_name, prediction_columns, read_folds, read_sample
from icon_stats.data.tables.source import as_names
from icon_stats.data.types import FilePath, Names, Prediction, Seed, TableLike
from icon_stats.reliance import verdicts
from icon_stats.reliance.ood_sets import SEVERAL
from icon_stats.reliance.ood_test import OodKeywords, ood_analysis
from icon_stats.reliance.partial_r2_test import partial_r2_analysis
from icon_stats.reliance.results import ValidationResults
from icon_stats.scoring.corrections import check_correction
from icon_stats.scoring.scorer import Scorer
from icon_stats.shares.result import IconResults

Ranked = IconResults | Comparison | pd.DataFrame | FilePath


@with_keywords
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
    robust: bool = True,
    alpha: float = 0.05,
    correction: str | None = "bonferroni",
    ood_correction: str | None = None,
    curved: bool | Names = False,
    positive: object = None,
    threshold: float | None = None,
    **shared: Unpack[OodKeywords],
) -> ValidationResults:
    """Test the concepts that one or more results rank highest, and give a verdict on each.

    A concept gets `ood_test` where it can be balanced, and `partial_r2_test` otherwise. A term of
    a formula is tested as it was fitted: a spline as a spline, an interaction as an interaction.
    A concept that the results read as a factor is one here too, and `cluster`, `groups` and
    `na_values` are by default those that ICON was fitted with.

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
    outcome : str, optional
        A column of `data`. By default, that of the results.
    top : int
        How many concepts to take from each method, beside the outcome.
    layer : str or int, optional
        The name or position of the layer to rank in. By default the last hidden one: the last,
        unless that has one column or is named output, logit, logits or prediction.
    methods : str or list of str, optional
        The methods to rank by. By default, all in `results`.
    event, metric, reweight, reference, seed, curved, positive, threshold
        As in `ood_test`.
    robust, correction
        As in `partial_r2_test`.
    ood_correction : str, optional
        The `correction` of `ood_test`, such as ``"holm"``. By default none, as in the paper.
    alpha : float
        The level of the tests.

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
    options = TableOptions.among(locals())
    seed, top = choose_seed(seed), check_count("top", top, 1)
    ood_correction, correction = check_correction(ood_correction), check_correction(correction)
    predicted = prediction_columns(read_folds(prediction))
    with warned() as notes:
        found = gather(results, as_names(methods, "methods"), notes)
        table = open_cohort(data, options)
        known, settings = table.names, [scores.settings for scores in found]
        if outcome is None and (outcome := fitted.column("outcome", found, known)) is None:
            raise InputError(f"The results name no outcome. Give its column as {arg('outcome')}.")
        outcome = outcome_name(outcome)
        cluster = options.cluster or fitted.column("cluster", found, [*known, *table.index_names])
        groups = options.groups or fitted.agreed("groups", (own.get("groups") for own in settings))
        members, na_values = read_groups(groups, {}), options.na_values
        if na_values is None and (na_values := fitted.missing_codes(found, known)):
            notes.add(f"As in the fit, these values mean missing: {na_values}.")

        rankings = rank(found, layer)
        scores = pd.DataFrame({method: each.importance for method, each in rankings.items()})
        columns, factors, terms = fitted.concept_columns(found, members, known)
        roles = {outcome, event, *predicted}
        own = [name for name, used in columns.items() if used and roles >= set(used)]
        scores = scores.drop([*own, *(each.outcome for each in found)], errors="ignore")
        frame = fitted.top_concepts(scores, top)
        chosen = {name: columns[name] for name in frame["concept"]}
        tested = fitted.tested_names(chosen, [*members, *terms], known, notes)
        options = replace(
            options,
            groups=members,
            formula=fitted.formula_of(found, [name for name in terms if name in chosen], known),
            cluster=cluster,
            categorical=[*options.factors, *factors],
            na_values=na_values,
        )

        # What the fit bent keeps its own name, and is tested as a spline too.
        bent = {name for each in found for name, kind in each.kinds.items() if kind == "spline"}
        bent.update(tested.values() if options.curved is True else options.curved or ())
        bent -= set(terms)

        reasons = dict.fromkeys(chosen, SEVERAL)
        rows: dict[Any, dict[Any, Any]] = {}
        ood = partial = None
        if tested:
            sample = read_sample(
                table,
                options,
                notes,
                outcome=outcome,
                folds=read_folds(prediction),
                concepts=list(tested.values()),
                event=event,
                positive=positive,
                curved=[name for name in tested.values() if name in bent],
            )
            ood = ood_analysis(
                Scorer(sample.part(), positive, threshold),
                metric=metric,
                reweight=reweight,
                reference=reference,
                seed=seed,
                alpha=alpha,
                correction=ood_correction,
                drawing=shared,
            )
            reasons |= dict(zip(ood.sets.index, ood.sets["reason"], strict=True))
            rows |= verdicts.judged(ood)[ood.sets["feasible"]].to_dict("index")
        if rest := [name for name in tested.values() if name not in rows]:
            left = replace(
                sample.part(),
                members={name: sample.members[name] for name in rest},
                curved=sample.curved & set(rest),
            )
            partial = partial_r2_analysis(
                left, joint=False, log_odds=False, robust=robust, alpha=alpha, correction=correction
            )
            rows |= verdicts.judged(partial).to_dict("index")
        why = f"Not tested: {SEVERAL}; list them in {arg('groups')}."
        blank = "none", 0, np.nan, np.nan, False, why, str(verdicts.Verdict.NOT_TESTED)
        untested = dict(zip(verdicts.COLUMNS, blank, strict=True))
        names = [tested.get(name, name) for name in chosen]
        judged = [{**rows.get(name, untested), "reason": reasons[name]} for name in names]

        tests = [test for test in (ood, partial) if test is not None]
        notes.add(
            "The p-values assume that other rows than these chose the concepts. Those of the OOD "
            "test "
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
