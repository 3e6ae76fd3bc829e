"""`audit`: every analysis in one call, and one verdict for each concept."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_between, check_count, check_flag, choose_seed
from icon_stats._util.errors import Notes, arg, quoted, unknown_name, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.progress import progress
from icon_stats._util.threads import serial_blas
from icon_stats.auditing import judgement
from icon_stats.auditing.rankings import gather, rank
from icon_stats.auditing.result import Audit
from icon_stats.data.cohort import Cohort, open_cohort, read_cohort
from icon_stats.data.joined import with_layers, with_weights
from icon_stats.data.layer_design import Design, Plan, check_na_columns, design_of, plan_concepts
from icon_stats.data.layers.activations import as_layers
from icon_stats.data.one_layer import row_labels
from icon_stats.data.options import (
    Activations,
    DaskClient,
    Joining,
    Names,
    Prediction,
    Seed,
    TableLike,
    TableOptions,
)
from icon_stats.data.roles import Roles
from icon_stats.data.tables.source import as_names
from icon_stats.patterns.explore import exploration_of
from icon_stats.performance.subgroups import subgroup_analysis
from icon_stats.reliance.ood_test import ood_analysis
from icon_stats.reliance.partial_r2_test import partial_r2_analysis
from icon_stats.reliance.results import OodResults, PartialR2Results
from icon_stats.reliance.terms import analysed_folds, terms_of
from icon_stats.reliance.verdicts import Rule
from icon_stats.scoring.metrics import METRIC_NAMES
from icon_stats.scoring.scorer import TESTED, Scorer
from icon_stats.shares.fit import estimate
from icon_stats.shares.fitted_layers import screen_layers
from icon_stats.shares.result import IconResults
from icon_stats.shares.shapes import imputed_for

_MOST_BENT = 30


@with_keywords
def audit(
    activations: Activations | None,
    concepts: TableLike,
    outcome: Names | None = None,
    *,
    prediction: Prediction | None = None,
    event: str | None = None,
    score: str | None = None,
    positive: object = None,
    metric: str | None = None,
    threshold: float | None = None,
    margin: float = 0.01,
    allowed: Names = (),
    prognostic: bool | None = None,
    layer: str | None = None,
    missing: Literal["impute", "drop", "raise", "multiple"] = "impute",
    curved: bool | None = None,
    weights: str | ArrayLike | None = None,
    scale: bool | None = None,
    n_boot: int = 1000,
    n_perm: int = 999,
    n_patterns: int = 10,
    alpha: float = 0.05,
    seed: Seed = None,
    client: DaskClient | None = None,
    **shared: Unpack[Joining],
) -> Audit:
    """Audit a model in one call: give each concept a status, the size of its effect, and its harm.

    A concept is a concern if the prediction varies with it, really and by enough to matter. It is
    clear only if the data rule that out, and else undecided. Beside these verdicts the audit runs
    `fit`, `subgroups`, `explore` and the two validation tests.

    Parameters
    ----------
    activations : layer, mapping of name to layer, store, or None
        As in `fit`. With None the predictions alone are audited.
    concepts : table or path
        Rows that the model was not trained on. Every column that no option names is a concept.
    outcome : str or list of str
        The column that the model predicts: a number, a class or a time. A list names several
        labels, such as the findings on a film.
    prediction : str, list or mapping
        The column of `concepts` with the model's output. A list means folds, and a mapping gives
        the column of each class or label.
    event, positive, threshold
        As in `ood_test`.
    score : str, optional
        A figure of merit for each row, such as Dice, in place of `outcome` and `prediction`.
    metric : str, optional
        In which harm is measured. By default the AUC for scores of classes, the MAE for a number
        and the concordance for a time.
    margin : float
        The smallest size that matters, as a part of the prediction's variance at a fixed outcome.
        The default is a gap of 0.2 standard deviations between two equal groups.
    allowed : str or list of str
        Concepts that the model may use, such as its inputs. They are held fixed and measured.
    prognostic : bool, optional
        Whether the outcome comes after the prediction, and so must not be held fixed. By default,
        if there is an `event`.
    layer : str, optional
        The layer to explore. By default the last hidden one.
    missing : {"impute", "drop", "raise", "multiple"}
        As in `fit`. By default every row with an outcome and a prediction is kept.
    curved : bool, optional
        Whether numbers enter as splines. By default they do, given 10 rows for each column.
    weights, scale, client
        As in `fit`.
    n_boot, n_perm : int
        Resamples for the intervals of the shares, and permutations for the layers' p-values.
    n_patterns : int
        How many unnamed patterns to look for. 0 leaves that step out.
    alpha : float
        The most that the chance may be of any false concern, and one less the intervals' coverage.
    seed : int or numpy.random.Generator, optional
        For the shares and the patterns; no status depends on it. Without it one is drawn.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import icon_stats
    >>> cohort = icon_stats.datasets.brain_age(n=3000)
    >>> result = icon_stats.audit(None, cohort.data, "age", prediction="predicted_age", n_boot=0)
    >>> result.evidence["status"][["site", "education"]].tolist(), result.passed
    (['concern', 'clear'], False)
    """
    curved = None if curved is None else check_flag("curved", curved)
    options = TableOptions.among({**locals(), "curved": False}, draws_gaps=True)
    seed, alpha = choose_seed(seed), check_between("alpha", alpha, 0, 0.5)
    n_boot, n_patterns = check_count("n_boot", n_boot), check_count("n_patterns", n_patterns)
    table = open_cohort(concepts, options)
    roles = Roles.of(table, options, outcome, prediction, event, score)
    permitted, labels = as_names(allowed, "allowed"), list(roles.labels)
    for name in (name for name in permitted if name not in roles.concepts):
        raise unknown_name("concept", name, roles.concepts)
    prognostic = event is not None if prognostic is None else check_flag("prognostic", prognostic)
    rule = Rule(
        alpha=alpha,
        margin=check_between("margin", margin, 0, 1),
        n_concepts=len(roles.concepts),
        n_labels=len(labels),
        prognostic=prognostic,
        is_score=roles.is_score,
    )
    options = replace(options, categorical=roles.factors, groups=roles.fitted_groups or None)
    drawn: dict[str, Any] = {"n_boot": n_boot, "seed": seed}

    with warned() as notes:
        plan = plan_concepts(table, roles.fitted_outcome, options, others=roles.predicted or labels)
        check_na_columns(options.na_values, plan, table, activations)
        cohort = read_cohort(table, options, notes, concepts=roles.columns, factors=roles.factors)
        if activations is None:
            cohort = with_weights(cohort, notes)
        else:
            cohort = with_layers(cohort, activations, notes)
        if layer is not None and layer not in cohort.layers:
            raise unknown_name("layer", layer, cohort.layers)
        cohort = roles.usable(cohort, notes)
        scorers = [
            Scorer(s, positive, threshold)
            for s in roles.samples(cohort, positive, permitted, notes)
        ]
        cohort = cohort if len(labels) > 1 else scorers[0].sample.cohort
        if not roles.is_score:
            metric = scorers[0].checked("metric", metric or scorers[0].best(), TESTED)
        terms = {
            label: terms_of(
                each.sample,
                [other for other in labels if other != label],
                analysed_folds(each),
                prognostic=rule.prognostic,
                curved=curved,
            )
            for label, each in zip(labels, scorers, strict=True)
        }
        is_curved = terms[labels[0]].is_curved
        # With very many numbers, the shares bend only those whose check fires: it is far quicker.
        bends = (
            curved if curved is not None or len(roles.members) > _MOST_BENT else is_curved or None
        )
        cohort = replace(cohort, options=replace(cohort.options, curved=bends))

        layers_fit, design = None, None
        prediction_fit = _fitted(_of_predictions(cohort, scorers, notes), plan, notes, **drawn)[1]
        if activations is not None:
            design, layers_fit = _fitted(cohort, plan, notes, n_perm=n_perm, client=client, **drawn)
        main = layers_fit or prediction_fit
        layer = rank(gather(main, (), notes), layer)["icon"].layer
        of_layers = judgement.layer_numbers(layers_fit, list(roles.concepts), alpha)
        represented = dict(of_layers["found"]) if layers_fit and layers_fit.n_perm else {}

        # The other metrics' remarks, as on a threshold, bear on no verdict and stay with them.
        by, apart = [name for name in roles.concepts if name not in roles.groups], Notes()
        quiet = [replace(each, sample=replace(each.sample, notes=apart)) for each in scorers]
        subgroups = subgroup_analysis(quiet, by, alpha=alpha, **drawn)
        levels, judgements, tables, validations = subgroups.to_frame(), {}, {}, {}
        for label, scorer, own in progress(
            list(zip(labels, scorers, prediction_fit.layers.index, strict=True)), "Judging"
        ):
            for fold in scorer.sample.folds:
                scorer(fold, str(metric))  # warns of a prediction that is worse than chance
            with serial_blas():
                judgements[label] = judgement.judge(
                    scorer,
                    terms.pop(label),
                    rule,
                    metric or "",
                    allowed=permitted,
                    levels=levels[levels["label"] == label] if len(labels) > 1 else levels,
                    represented=represented,
                )
            tests = None if metric is None else _tests(scorer, metric, is_curved, alpha)
            rows = judgements[label].evidence
            tables[label] = judgement.evidence_table(
                rows, of_layers, prediction_fit, own, tests, alpha
            )
            if tests is not None:
                validations[label] = judgement.as_validation(
                    tables[label], main, layer if layers_fit else own, *tests
                )

        if uncalled := [label for label in labels if not judgements[label].has_calls]:
            notes.add(
                f"At the threshold, the calls of {quoted(uncalled)} are under half as many as the "
                f"cases, so flips and sensitivity say little. Give the {arg('threshold')} that is "
                "used in practice."
            )
        exploration = None
        if design is not None and n_patterns:
            one = replace(design, layers={layer: design.layers[layer]})
            source = activations.get(layer) if isinstance(activations, dict) else activations
            ids = row_labels(one.cohort, one.layers[layer], concepts, source)
            linked = prediction if len(labels) == 1 else None
            exploration = exploration_of(
                one, ids, linked, positive, notes.part(), n_patterns=n_patterns, seed=seed
            )

    return Audit(
        _evidence=judgement.gravest_first(_by_label(tables)),
        _effects=_by_label({label: each.effects for label, each in judgements.items()}),
        _curves=_by_label({label: each.curves for label, each in judgements.items()}),
        _validations=validations if len(labels) > 1 else {},
        fit=main,
        prediction_fit=prediction_fit,
        validation=validations.get(labels[0]) if len(labels) == 1 else None,
        subgroups=subgroups,
        exploration=exploration,
        outcome=", ".join(labels),
        labels=tuple(labels) if len(labels) > 1 else (),
        metric="mean" if metric is None else METRIC_NAMES[metric],
        scale="score" if roles.is_score else judgements[labels[0]].scale,
        margin=rule.margin,
        allowed=tuple(permitted),
        prognostic=rule.prognostic,
        nobs=len(cohort),
        alpha=alpha,
        seed=seed,
        notes=notes.texts(),
    )


def _of_predictions(cohort: Cohort, scorers: Sequence[Scorer], notes: Notes) -> Cohort:
    """The cohort with the prediction as its layer, or with one for each of several labels."""
    layers = {}
    for scorer in scorers:
        sample = scorer.sample
        folds = analysed_folds(
            scorer if len(sample.table) == len(cohort) else _on_all(scorer, cohort)
        )
        name = sample.outcome.name if len(scorers) > 1 or sample.is_score else str(folds[0].scale)
        layers[name] = np.hstack([fold.values for fold in folds])
    rows = dict.fromkeys(layers, np.arange(len(cohort)))
    options = replace(cohort.options, scale=True)
    return replace(
        cohort, options=options, layers=as_layers(layers, options, notes), layer_rows=rows
    )


def _on_all(scorer: Scorer, cohort: Cohort) -> Scorer:
    """A label's predictions on the rows that lack the label too. Its values there are not used."""
    sample, name = scorer.sample, scorer.sample.outcome.name
    filled = cohort.frame.assign(**{name: cohort.frame[name].ffill().bfill()})
    sample = replace(sample, cohort=replace(cohort, frame=filled), notes=Notes())
    return replace(scorer, sample=sample)


def _fitted(cohort: Cohort, plan: Plan, notes: Notes, **drawn: Any) -> tuple[Design, IconResults]:
    """Remarks on the prediction's shares stay with them, since its sizes say more."""
    design = design_of(cohort, plan, own := notes.part())
    if "n_perm" in drawn:
        screen_layers(design)
    else:
        own, read = Notes(), own
        own.include(read)
    return design, estimate(design, cohort.options, own, imputed=imputed_for(design), **drawn)


def _tests(
    scorer: Scorer, metric: str, curved: bool, alpha: float
) -> tuple[OodResults, PartialR2Results]:
    """The paper's two checks. No verdict rests on them, so their remarks stay with them."""
    sample = replace(scorer.sample, curved=frozenset(scorer.sample.members if curved else ()))
    common: dict[str, Any] = {"alpha": alpha, "correction": "holm"}
    own = replace(scorer, sample=replace(sample, notes=Notes()))
    reweighted = ood_analysis(own, metric=metric, reweight=True, **common)
    common |= {"joint": True, "log_odds": True, "robust": True, "positive": scorer.positive}
    return reweighted, partial_r2_analysis(replace(sample, notes=Notes()), **common)


def _by_label(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    if len(tables) == 1:
        return next(iter(tables.values()))
    return pd.concat(tables, names=["label"]).reset_index("label").reset_index(drop=True)
