"""The paper's Table 1: test the concepts that each method ranks highest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import pandas as pd

from icon_stats._util.arguments import check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, arg, warned
from icon_stats._util.keywords import with_keywords
from icon_stats.auditing import rankings as fitted
from icon_stats.auditing.rankings import Ranking, gather, rank
from icon_stats.baselines.result import Comparison
from icon_stats.data.cohort import open_cohort
from icon_stats.data.concepts.model import read_groups
from icon_stats.data.options import FilePath, Names, Prediction, Seed, TableLike, TableOptions
from icon_stats.data.sample import outcome_name, prediction_columns, read_folds
from icon_stats.data.tables.source import as_names
from icon_stats.reliance import verdicts
from icon_stats.reliance.ood_test import USUAL_DRAWING, OodKeywords, ood_analysis
from icon_stats.reliance.partial_r2_test import partial_r2_analysis, with_curves
from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults
from icon_stats.reliance.sides import sample_among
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
    reweight: bool | None = None,
    joint: bool = True,
    direct: bool = True,
    top: int = 5,
    layer: str | int | None = None,
    methods: Names | None = None,
    reference: TableLike | None = None,
    seed: Seed = None,
    robust: bool = True,
    alpha: float = 0.05,
    correction: str | None = "holm",
    ood_correction: str | None = "holm",
    curved: bool | Names | None = None,
    log_odds: bool = True,
    positive: object = None,
    threshold: float | None = None,
    **shared: Unpack[OodKeywords],
) -> ValidationResults:
    """Test the concepts that one or more results rank highest, and give a verdict on each.

    Each gets `ood_test` and the joint `partial_r2_test`, and a change in performance counts only
    if the prediction varies with the concept too. Terms, splines, factors, `cluster`, `groups` and
    `na_values` are by default as they were fitted.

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
    reweight : bool, optional
        Weight the rows instead of drawing sets: by default, unless an option of the draw is given.
    joint : bool
        False gives the paper's rule: the OOD test alone decides, and a concept that cannot have it
        gets the plain partial-R² test.
    direct : bool
        Rank a fit's concepts by the larger of the share and the direct share, since the share
        understates a shortcut that follows the outcome. False ranks by the share.
    event, metric, reference, seed, positive, threshold
        As in `ood_test`.
    robust, correction, curved, log_odds
        As in `partial_r2_test`.
    ood_correction : str or None
        The `correction` of `ood_test`.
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
    >>> table = icon_stats.validate(result, cohort.data, prediction="predicted_age", top=1)
    >>> table.significant.to_dict()
    {'site': True}
    """
    options = TableOptions.among(locals() | {"curved": False if curved is None else curved})
    seed, top = choose_seed(seed), check_count("top", top, 1)
    joint, direct = check_flag("joint", joint), check_flag("direct", direct)
    if reweight is None:
        reweight = all(dict(shared)[name] == usual for name, usual in USUAL_DRAWING.items())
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
        roles = {outcome, event, *prediction_columns(read_folds(prediction))}
        own = [name for name, used in columns.items() if used and roles >= set(used)]
        scores = scores.drop([*own, *(each.outcome for each in found)], errors="ignore")
        order = pd.DataFrame({method: each.suspicion for method, each in rankings.items()})
        frame = fitted.top_concepts(scores, top, order.loc[scores.index] if direct else None)
        chosen = list(frame["concept"])
        tested = [name for name in chosen if columns[name]]
        if not tested:
            raise InputError(f"No concept can be tested: {_no_columns()}.")
        if lacking := [name for name in tested if name not in (*known, *members, *terms)]:
            raise InputError(f"{lacking[0]!r} is among the top concepts, so the data needs it.")
        # What the fit bent keeps its own name, and is tested as a spline too.
        bent = {name for each in found for name, kind in each.kinds.items() if kind == "spline"}
        bent.update(tested if options.curved is True else options.curved or ())
        reading = dict(shared) | {"groups": members, "cluster": cluster, "na_values": na_values}
        reading |= {"data": table, "outcome": outcome, "prediction": prediction, "concepts": tested}
        reading |= {"event": event, "positive": positive}
        vouched = fitted.agreed("as_is", (own.get("as_is") or None for own in settings))
        reading["as_is"] = options.as_is or vouched or ()
        reading["categorical"] = [*options.factors, *factors]
        reading["formula"] = fitted.formula_of(found, [t for t in terms if t in chosen], known)
        reading["curved"] = [name for name in tested if name in bent and name not in terms]
        sample = sample_among(reading, notes)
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
        rest = ood.sets.index[joint | ~ood.sets["feasible"]]
        left = replace(sample.part(), members={name: sample.members[name] for name in rest})
        partial = None
        if len(rest):
            partial = partial_r2_analysis(
                with_curves(left) if curved is None else left,
                joint=joint,
                log_odds=log_odds,
                robust=robust,
                alpha=alpha,
                correction=correction,
                positive=positive,
            )
        notes.add("The p-values assume that other rows than these chose the concepts.")
        return validation_of(frame, rankings, ood, partial, notes.texts())


def _no_columns() -> str:
    return f"the columns of a group are not known; list them in {arg('groups')}"


def validation_of(
    frame: pd.DataFrame,
    rankings: Mapping[str, Ranking],
    ood: OodResults,
    partial: PartialR2Results | None,
    notes: tuple[str, ...],
) -> ValidationResults:
    """The verdicts of two tests, beside what `top_concepts` gave."""
    untested = {"test": "none", "n": 0, "significant": False, "reason": (why := _no_columns())}
    untested |= {"verdict": f"Not tested: {why}.", "kind": str(verdicts.Verdict.NOT_TESTED)}
    rows = verdicts.validated(ood, partial).to_dict("index")
    judged = pd.DataFrame([rows.get(name, untested) for name in frame["concept"]])
    return ValidationResults(
        _table=frame.join(judged[[*verdicts.COLUMNS[:-1], "reason", "kind"]]),
        methods=tuple(rankings),
        layers=tuple(each.layer for each in rankings.values()),
        n_folds=tuple(each.n_folds for each in rankings.values()),
        ood=ood,
        partial_r2=partial,
        outcome=ood.outcome,
        nobs=ood.nobs,
        cluster=ood.cluster,
        alpha=ood.alpha,
        seed=ood.seed,
        notes=notes,
    )
