"""`audit`: every analysis in one call, and one verdict for each concept."""

from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from icon_stats._util.arguments import (
    check_between,
    check_choice,
    check_count,
    check_flag,
    choose_seed,
)
from icon_stats._util.errors import unknown_name, warned
from icon_stats._util.keywords import with_keywords
from icon_stats.auditing.evidence import as_validation, weigh_evidence
from icon_stats.auditing.parts import run_tests
from icon_stats.auditing.rankings import gather, rank
from icon_stats.auditing.result import Audit
from icon_stats.auditing.rows import Roles, affords_curves, prediction_layer, warn_of_copies
from icon_stats.data.cohort import Cohort, open_cohort, read_cohort
from icon_stats.data.joined import with_layers
from icon_stats.data.layer_design import Design, check_na_columns, design_of, plan_concepts
from icon_stats.data.layers.activations import as_layers
from icon_stats.data.one_layer import row_labels
from icon_stats.data.options import Joining, TableOptions
from icon_stats.data.sample import sample_of
from icon_stats.data.types import (
    Activations,
    DaskClient,
    Prediction,
    Seed,
    TableLike,
)
from icon_stats.patterns.explore import exploration_of
from icon_stats.scoring.scorer import Scorer
from icon_stats.shares.estimate import estimate
from icon_stats.shares.imputed_designs import imputed_for
from icon_stats.shares.layer_screening import screen_layers
from icon_stats.shares.result import IconResults


@with_keywords
def audit(
    activations: Activations | None,
    concepts: TableLike,
    outcome: str,
    *,
    prediction: Prediction,
    event: str | None = None,
    positive: object = None,
    metric: str | None = None,
    threshold: float | None = None,
    layer: str | None = None,
    missing: Literal["drop", "raise", "multiple"] = "drop",
    curved: bool | None = None,
    n_boot: int = 1000,
    n_perm: int = 999,
    n_patterns: int = 10,
    alpha: float = 0.05,
    seed: Seed = None,
    client: DaskClient | None = None,
    **shared: Unpack[Joining],
) -> Audit:
    """Audit a model in one call, and give each concept one verdict that reconciles the evidence.

    This runs `fit` with intervals, the joint `partial_r2_test`, the reweighted `ood_test`,
    `subgroups` and `explore`. Probabilities are analysed as log-odds.

    Parameters
    ----------
    activations : layer, mapping of name to layer, store, or None
        As in `fit`. With None the predictions alone are audited.
    concepts : table or path
        Rows that the model was not trained on. Every column that no option names is a concept.
    outcome : str
        The column that the model predicts: a number, a class or a time.
    prediction : str, list or mapping
        The column of `concepts` with the model's output. A list means folds, and a mapping gives
        each class's column of probabilities.
    event, positive, threshold
        As in `ood_test`.
    metric : str, optional
        Of the reweighted test. By default the AUC for scores of classes, the MAE for a number and
        the concordance for a time.
    layer : str, optional
        The layer to explore. By default the last hidden one.
    missing, client
        As in `fit`.
    curved : bool, optional
        Whether numbers enter as splines. By default they do, given 20 rows for each column.
    n_boot, n_perm : int
        Resamples for the intervals, and permutations for the layers' p-values.
    n_patterns : int
        How many unnamed patterns to look for. 0 leaves that step out.
    alpha : float
        The most that the chance may be of any false serious verdict.
    seed : int or numpy.random.Generator, optional
        Without it one is drawn, and the summary gives it.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import icon_stats
    >>> cohort = icon_stats.datasets.brain_age(n=1000)
    >>> result = icon_stats.audit(
    ...     cohort.activations, cohort.data, "age", prediction="predicted_age", n_boot=50, seed=0
    ... )
    >>> result.evidence["verdict"][["site", "grip_strength"]].tolist()
    ['performance depends on it', 'not represented']
    """
    check_choice("missing", missing, ("drop", "raise", "multiple"))
    options = TableOptions.among({**locals(), "curved": False}, draws_gaps=True)
    seed, alpha = choose_seed(seed), check_between("alpha", alpha, 0, 0.5)
    n_boot, n_patterns = check_count("n_boot", n_boot), check_count("n_patterns", n_patterns)
    table = open_cohort(concepts, options)
    roles = Roles.of(table, options, outcome, prediction, event)
    options = replace(options, categorical=roles.factors, groups=roles.fitted_groups or None)
    drawn: dict[str, Any] = {"n_boot": n_boot, "seed": seed}

    with warned() as notes:
        plan = plan_concepts(table, roles.fitted_outcome, options, others=roles.predicted)
        check_na_columns(options.na_values, plan, table, activations)
        columns = [*roles.columns, *roles.predicted]
        cohort = read_cohort(table, options, notes, concepts=columns, factors=roles.factors)
        if activations is not None:
            cohort = with_layers(cohort, activations, notes)
        if layer is not None and layer not in cohort.layers:
            raise unknown_name("layer", layer, cohort.layers)
        sample = sample_of(
            cohort, notes, roles.outcome, roles.folds, roles.concepts, roles.event, positive
        )
        warn_of_copies(sample)
        scale, values, log_odds = prediction_layer(sample)
        curved = check_flag(
            "curved",
            affords_curves(sample.table, roles, options.cluster) if curved is None else curved,
        )
        options = replace(options, curved=curved)
        sample = replace(sample, curved=frozenset(roles.concepts if curved else ()))
        scorer = Scorer(sample, positive, threshold)
        tests = run_tests(scorer, metric or scorer.best(), log_odds, alpha, **drawn)

        def fitted(cohort: Cohort, **more: Any) -> tuple[Design, IconResults]:
            own = notes.part()
            design = design_of(replace(cohort, options=options), plan, own)
            screen_layers(design, own)
            return design, estimate(
                design, options, own, imputed=imputed_for(design), **drawn, **more
            )

        rows = {scale: np.arange(len(values))}
        layers = as_layers({scale: values}, options, notes)
        _, prediction_fit = fitted(replace(sample.cohort, layers=layers, layer_rows=rows))
        layers_fit, exploration = None, None
        if activations is not None:
            design, layers_fit = fitted(sample.cohort, n_perm=n_perm, client=client)
        main = layers_fit or prediction_fit
        layer = rank(gather(main, (), notes), layer)["icon"].layer
        if activations is not None and n_patterns:
            one = replace(design, layers={layer: design.layers[layer]})
            source = activations.get(layer) if isinstance(activations, dict) else activations
            ids = row_labels(one.cohort, one.layers[layer], concepts, source)
            classes = next(iter(roles.folds.values()))
            exploration = exploration_of(
                one,
                ids,
                classes or roles.predicted,
                positive,
                notes.part(),
                n_patterns=n_patterns,
                seed=seed,
            )
        evidence = weigh_evidence(sample, values, layers_fit, prediction_fit, tests)

    return Audit(
        _evidence=evidence,
        fit=main,
        prediction_fit=prediction_fit,
        validation=as_validation(evidence, main, layer, tests),
        subgroups=tests.subgroups,
        exploration=exploration,
        outcome=roles.outcome,
        metric=tests.reweighted.metric,
        nobs=len(sample.table),
        alpha=alpha,
        seed=seed,
        notes=notes.texts(),
    )
