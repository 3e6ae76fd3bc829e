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
from icon_stats._util.errors import Notes
from icon_stats._util.muting import muted
from icon_stats.api._steps.audit_evidence import as_validation, weigh_evidence
from icon_stats.api._steps.audit_parts import run_tests, shared_notes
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
from icon_stats.design.cohort import open_cohort
from icon_stats.design.fit_options import FitOptions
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
    options = FitOptions.among({**locals(), "curved": False})
    seed, alpha = choose_seed(seed), check_between("alpha", alpha, 0, 0.5)
    n_boot, n_patterns = check_count("n_boot", n_boot), check_count("n_patterns", n_patterns)
    table = open_cohort(concepts, options)
    roles = Roles.of(table, options, outcome, prediction, event)
    options = replace(options, categorical=roles.factors, groups=roles.fitted_groups or None)
    drawn: dict[str, Any] = {"n_boot": n_boot, "seed": seed}
    shared: dict[str, Any] = {"outcome": roles.outcome, "prediction": prediction, "event": event}
    shared |= {"positive": positive, "cluster": cluster, "categorical": roles.factors}

    with shared_notes() as notes:
        data = tested_rows(activations, layer, table, roles, options, notes)
        sample = roles.sample(data, positive, cluster, notes)
        scale, values, log_odds = prediction_layer(sample)
        curved = affords_curves(data, roles, cluster) if curved is None else curved
        options = replace(options, curved=check_flag("curved", curved))
        metric = metric or Scorer(sample, positive, threshold).best()
        chosen: dict[str, Any] = {"metric": metric, "threshold": threshold, "alpha": alpha}
        tests = run_tests(
            data, roles, shared, notes, curved=curved, log_odds=log_odds, **chosen, **drawn
        )

        # Where there are layers, their fit makes the same remarks on the concepts.
        with nullcontext() if activations is None else muted():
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
        layers_fit, exploration, own = None, None, Notes()
        if activations is not None:
            named = table.select(roles.columns, also=[id, cluster])
            design, imputed = prepare_imputed(
                activations, named, roles.fitted_outcome, options, own
            )
            screen_layers(design, own)
            layers_fit = estimate(
                design, options, own, n_perm=n_perm, client=client, imputed=imputed, **drawn
            )
        main = notes.of(layers_fit or prediction_fit)
        layer = rank(gather(main, (), notes), layer)["icon"].layer
        if activations is not None and n_patterns:
            source = {layer: layer_source(activations, design, layer)}
            explored = roles.explored(table, sample, positive, options)
            exploration = notes.of(explore(source, **explored, n_patterns=n_patterns, seed=seed))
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
        nobs=len(data),
        alpha=alpha,
        seed=seed,
        notes=notes.texts(),
    )
