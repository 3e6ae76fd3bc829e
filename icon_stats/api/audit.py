"""`audit`: every analysis in one call, and one verdict for each concept."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from icon_stats._util.arguments import (
    check_between,
    check_choice,
    check_count,
    check_flag,
    choose_seed,
)
from icon_stats._util.errors import Notes, unknown_name
from icon_stats._util.muting import muted
from icon_stats.api._steps.audit_evidence import as_validation, weigh_evidence
from icon_stats.api._steps.audit_rows import (
    Roles,
    affords_curves,
    layer_source,
    prediction_layer,
    tested_rows,
)
from icon_stats.api._steps.estimate import estimate
from icon_stats.api._steps.fold_metrics import Scorer
from icon_stats.api._steps.imputed_designs import prepare_imputed
from icon_stats.api._steps.layer_screening import screen_layers
from icon_stats.api._steps.pattern_links import prediction_columns
from icon_stats.api._steps.rankings import gather, rank
from icon_stats.api._types import (
    Activations,
    DaskClient,
    Groups,
    JoinRule,
    MissingCodes,
    Names,
    Prediction,
    Seed,
    TableLike,
)
from icon_stats.api.explore import explore
from icon_stats.api.fit import fit
from icon_stats.api.ood_test import ood_test
from icon_stats.api.partial_r2_test import partial_r2_test
from icon_stats.api.subgroups import subgroups
from icon_stats.design.cohort import open_cohort
from icon_stats.design.fit_options import FitOptions
from icon_stats.design.layer_design import prepare
from icon_stats.results.audit_results import Audit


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
    id: str | None = None,
    categorical: Names = (),
    groups: Groups = None,
    missing: Literal["drop", "raise", "multiple"] = "drop",
    na_values: MissingCodes = None,
    join: JoinRule = "exact",
    date_format: str | None = None,
    cluster: str | None = None,
    curved: bool | None = None,
    n_boot: int = 1000,
    n_perm: int = 999,
    n_patterns: int = 10,
    alpha: float = 0.05,
    seed: Seed = None,
    client: DaskClient | None = None,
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
    id, categorical, groups, missing, na_values, join, date_format, cluster, client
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
    options, notes = FitOptions.among({**locals(), "curved": False}), Notes()
    seed, alpha = choose_seed(seed), check_between("alpha", alpha, 0, 0.5)
    n_boot, n_patterns = check_count("n_boot", n_boot), check_count("n_patterns", n_patterns)
    table = open_cohort(concepts, options)
    roles = Roles.of(table, options, outcome, prediction, event)
    options = replace(options, categorical=roles.factors, groups=roles.fitted_groups or None)
    inputs = activations, table.select(roles.columns, also=[id, cluster]), roles.fitted_outcome
    design = None if activations is None else prepare(*inputs, options, notes)
    if layer is not None and layer not in (design.layers if design else ()):
        raise unknown_name("layer", layer, design.layers if design else ())
    data = tested_rows(table, design, roles, options, notes)
    curved = (
        affords_curves(data, roles, cluster) if curved is None else check_flag("curved", curved)
    )

    shared: dict[str, Any] = {"outcome": roles.outcome, "prediction": prediction, "event": event}
    shared |= {"positive": positive, "cluster": cluster, "categorical": roles.factors}
    sample = roles.sample(data, positive, cluster, notes)
    scale, values, log_odds = prediction_layer(sample)
    metric = metric or Scorer(sample, positive, threshold).best()
    tests = shared | {
        "concepts": list(roles.concepts),
        "groups": roles.groups,
        "correction": "holm",
    }
    reweighted = ood_test(
        data, **tests, metric=metric, threshold=threshold, reweight=True, alpha=alpha
    )
    # This test alone can give a serious verdict, and its p-values are approximate.
    tests |= {"alpha": alpha / 2, "curved": curved, "log_odds": log_odds}
    joint = partial_r2_test(data, **tests, joint=True)
    with muted():
        alone = partial_r2_test(data, **tests)
    performance = None
    if by := [name for name in roles.concepts if name not in roles.groups]:
        performance = subgroups(
            data, **shared, by=by, threshold=threshold, n_boot=n_boot, alpha=alpha, seed=seed
        )

    drawn: dict[str, Any] = {"n_boot": n_boot, "seed": seed}
    # Where there are layers, their fit makes the same remarks on the concepts.
    with nullcontext() if design is None else muted():
        prediction_fit = fit(
            {scale: pd.DataFrame(values, data.index)},
            data.drop(columns=roles.predicted),
            roles.fitted_outcome,
            categorical=roles.factors,
            groups=options.groups,
            missing=missing,
            curved=curved,
            cluster=cluster,
            **drawn,
        )
    layers_fit, exploration = None, None
    if design is not None:
        options = replace(options, curved=curved)
        design, imputed = prepare_imputed(*inputs, options, notes)
        screen_layers(design, notes)
        layers_fit = estimate(
            design, options, notes, n_perm=n_perm, client=client, imputed=imputed, **drawn
        )
    main = layers_fit or prediction_fit
    layer = rank(gather(main, (), notes), layer)["icon"].layer
    if design is not None and n_patterns:
        explored = roles.explored(sample, positive, options)
        exploration = explore(
            {layer: layer_source(activations, design, layer)},
            table.select(
                [*roles.columns, *prediction_columns(explored["prediction"])], [id, cluster]
            ),
            **explored,
            n_patterns=n_patterns,
            seed=seed,
        )

    with muted():
        evidence = weigh_evidence(
            sample, values, layers_fit, prediction_fit, joint, alone, reweighted
        )
    for part in (main, reweighted, joint, performance, exploration):
        for text in part.notes if part else ():
            notes.add(text)
    return Audit(
        _evidence=evidence,
        fit=main,
        prediction_fit=prediction_fit,
        validation=as_validation(evidence, main, layer, joint, reweighted),
        subgroups=performance,
        exploration=exploration,
        outcome=roles.outcome,
        metric=reweighted.metric,
        nobs=len(data),
        alpha=alpha,
        seed=seed,
        notes=notes.texts(),
    )
