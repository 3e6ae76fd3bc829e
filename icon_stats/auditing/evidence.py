"""An audit's table of evidence: each concept's numbers, its verdict, and the reasons."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from icon_stats.auditing.audit_verdicts import WORDS, AuditVerdict, Signs, reconcile
from icon_stats.auditing.parts import PredictionTests
from icon_stats.auditing.reasons import reasons
from icon_stats.auditing.top_concepts import top_concepts
from icon_stats.core.types import Floats
from icon_stats.data.sample import Sample
from icon_stats.performance.result import SubgroupResults
from icon_stats.reliance import verdicts
from icon_stats.reliance.results import OodResults, ValidationResults
from icon_stats.reliance.rivals import Rivals
from icon_stats.reliance.sides import flexible
from icon_stats.reliance.verdicts import Verdict, judged
from icon_stats.scoring.metrics import RANKINGS
from icon_stats.shares.result import IconResults

_CLEARLY_ABOVE_ZERO = 0.01


def weigh_evidence(
    sample: Sample,
    prediction: Floats,
    fit: IconResults | None,
    prediction_fit: IconResults,
    found: PredictionTests,
) -> pd.DataFrame:
    """The table behind `Audit.evidence`. `fit` is that of the layers, if there are any."""
    joint, reweighted = found.joint, found.reweighted
    names, alpha = list(sample.members), reweighted.alpha
    tests = {name: judged(getattr(found, name)) for name in ("joint", "alone", "reweighted")}
    uneven = _uneven(found.subgroups, len(names))
    layers = _layer_numbers(fit, names, alpha)
    overlaps = _overlaps(sample, prediction)
    aliases = joint.to_frame().groupby("concept")["aliased_with"].first()
    signs = {
        name: Signs(
            joint=Verdict(tests["joint"]["kind"][name]),
            alone=Verdict(tests["alone"]["kind"][name]),
            reweighted=Verdict(tests["reweighted"]["kind"][name]),
            represented=None if fit is None or not fit.n_perm else bool(layers["found"][name]),
            credited=bool(layers["lower"][name] > _CLEARLY_ABOVE_ZERO),
            uneven=name in uneven,
            aliased=bool(aliases[name]),
            **overlaps[name],
        )
        for name in names
    }
    table = pd.concat(
        [
            layers.drop(columns="found"),
            _prediction_numbers(prediction_fit, alpha).loc[names],
            tests["joint"][["effect", "pvalue"]].set_axis(["partial_r2", "partial_pvalue"], axis=1),
            _reweighted_numbers(reweighted),
        ],
        axis=1,
    ).rename_axis("concept")
    said = {}
    for name, (kind, other) in reconcile(signs).items():
        said[name] = {
            "verdict": WORDS[kind].format(other=other),
            "kind": str(kind),
            "other": other,
            "detail": reasons(
                name, kind, other, signs[name], fit, prediction_fit, joint, reweighted
            ),
        }
    words = pd.DataFrame.from_dict(said, orient="index")
    table = words.iloc[:, :3].join(table).join(words["detail"]).rename_axis("concept")
    gravity = table["kind"].map(list(AuditVerdict).index)
    sizes = table["direct"].fillna(table["prediction_share"]), table["share"].fillna(0)
    return table.iloc[np.lexsort((-sizes[1], -sizes[0].round(3), gravity))].reset_index()


def _layer_numbers(fit: IconResults | None, names: list[str], alpha: float) -> pd.DataFrame:
    """Each concept's largest share: among the layers that represent it, if any does."""
    blank = {"layer": "", "share": np.nan, "lower": np.nan, "upper": np.nan, "found": False}
    table = pd.DataFrame(blank, names)
    if fit is None:
        return table
    shares = fit.importance.loc[names]
    found = shares < 0
    if fit.n_perm:
        # With many concepts no corrected p-value can be small, and none may be cleared for that.
        at_floor = (fit.pvalues < 1.5 / (fit.n_perm + 1)) & (fit.pvalues <= alpha)
        found = ((fit.pvalues_adj <= alpha / shares.shape[1]) | at_floor).loc[names]
    cells = list(zip((shares + found).idxmax(axis=1), names, strict=True))
    table["layer"], table["found"] = [layer for layer, _ in cells], found.any(axis=1)
    table["share"] = [shares[layer][name] for layer, name in cells]
    if fit.n_boot:
        table[["lower", "upper"]] = fit.conf_int(alpha).loc[cells].to_numpy()
    return table


def _prediction_numbers(fit: IconResults, alpha: float) -> pd.DataFrame:
    table = pd.DataFrame(
        {"prediction_share": fit.importance.iloc[:, 0], "direct": fit.direct.iloc[:, 0]}
    )
    bounds = pd.DataFrame(columns=["lower", "upper"], dtype=float)
    if fit.n_boot:
        bounds = fit.conf_int(alpha, of="direct").droplevel(0)
    return table.join(bounds.add_prefix("direct_"))


def _reweighted_numbers(test: OodResults) -> pd.DataFrame:
    """Means over the folds. The mean of their limits holds however the folds are correlated."""
    folds = test.to_frame().groupby("concept", sort=False)
    names = {"error_control": "performance", "error_ood": "reweighted", "delta": "delta"}
    names |= {"lower": "delta_lower", "upper": "delta_upper"}
    table = folds[list(names)].mean().rename(columns=names)
    return table.assign(delta_pvalue=folds["pvalue_adj"].max())


def _uneven(levels: SubgroupResults | None, n_concepts: int) -> set[str]:
    """The concepts with a level whose cases are ranked better or worse than the others'.

    Other metrics differ with a level's prevalence or mean outcome, whatever the model reads.
    """
    if levels is None:
        return set()
    table = levels.to_frame()
    table = table[table["metric"].isin(RANKINGS)]
    largest = table.groupby(["by", "level"])["pvalue_adj"].max()
    return set(largest.index[largest * n_concepts < levels.alpha].get_level_values("by"))


def _overlaps(sample: Sample, prediction: Floats) -> dict[str, dict[str, Any]]:
    """The fields of `Signs` that say which concepts stand in for each other."""
    rows = reduce(np.intersect1d, map(sample.rows, sample.members))
    concepts = [c for name in sample.members if (c := sample.concept(name, rows)[1]) is not None]
    found: dict[str, dict[str, Any]] = {
        name: {"tolerance": 1.0, "nearest": "", "rival": None} for name in sample.members
    }
    outcome = flexible(sample.outcome)[rows]
    if sample.events is not None:
        outcome = np.c_[outcome, sample.events[rows]]
    rivals = Rivals([outcome, *map(flexible, concepts)])
    names = [sample.outcome.name, *(concept.name for concept in concepts)]
    for at, concept in enumerate(concepts, 1):
        tolerance, nearest = rivals.tolerance(at, concept.basis)
        rival = rivals.rival(at, prediction[rows])
        found[concept.name] = {
            "tolerance": tolerance,
            "nearest": names[nearest],
            "rival": None if rival is None else names[rival],
        }
    return found


def as_validation(
    evidence: pd.DataFrame,
    fit: IconResults,
    layer: str,
    tests: PredictionTests,
) -> ValidationResults:
    """Both tests as `validate` gives them. A concept's row is that of the test that decided."""
    joint, reweighted = tests.joint, tests.reweighted
    kinds: Mapping[str, str] = dict(zip(evidence["concept"], evidence["kind"], strict=True))
    table = top_concepts(
        fit.importance.loc[list(kinds), [layer]].set_axis(["icon"], axis=1), len(kinds)
    )
    harmful = [name for name in kinds if kinds[name] == AuditVerdict.PERFORMANCE_DEPENDS]
    rows = pd.concat([judged(reweighted).loc[harmful], judged(joint).drop(harmful)])
    rows["reason"] = reweighted.sets["reason"]
    return ValidationResults(
        _table=table.join(rows[[*verdicts.COLUMNS[:-1], "reason", "kind"]], on="concept"),
        methods=("icon",),
        layers=(layer,),
        n_folds=(1,),
        ood=reweighted,
        partial_r2=joint,
        outcome=joint.outcome,
        nobs=joint.nobs,
        cluster=joint.cluster,
        alpha=reweighted.alpha,
        seed=None,
        notes=tuple(dict.fromkeys([*reweighted.notes, *joint.notes])),
    )
