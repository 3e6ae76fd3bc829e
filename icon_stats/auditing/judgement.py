"""One label's evidence: the rule's verdict on each concept, and what the fits and tests add."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from icon_stats.auditing.rankings import Ranking, top_concepts
from icon_stats.auditing.sentences import Case, Effect, Speaker
from icon_stats.auditing.validate import validation_of
from icon_stats.core.types import Floats
from icon_stats.reliance.effects import EffectsModel, Part
from icon_stats.reliance.regression import t_quantile
from icon_stats.reliance.replay import harm
from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults
from icon_stats.reliance.sizes import Measurer
from icon_stats.reliance.terms import Contrast, NamedTerms, analysed_folds, judges_of
from icon_stats.reliance.verdicts import (
    AuditVerdict,
    Rule,
    Signs,
    Status,
    status_of,
    without_effect,
)
from icon_stats.scoring.metrics import RANKINGS
from icon_stats.scoring.scorer import Scorer
from icon_stats.shares.result import IconResults

_SHIFTS = (AuditVerdict.PERFORMANCE_DEPENDS, AuditVerdict.REACHES_PREDICTION)
_CALIBRATION = "calibration_intercept"
_MOST_TRIED = 8  # contrasts, and levels of a partner, among which a product's sentence chooses
_CLEARLY_ABOVE_ZERO = 0.01
_MOST_LEFT_OUT = 0.05
_OF_TESTS = ["partial_r2", "partial_pvalue", "performance", "reweighted"]
_OF_TESTS += ["delta", "delta_lower", "delta_upper", "delta_pvalue"]


@dataclass(frozen=True)
class Judgement:
    """The rule's columns of `Audit.evidence`, `Audit.effects`, and the numbers' curves."""

    evidence: pd.DataFrame
    effects: pd.DataFrame
    curves: pd.DataFrame
    scale: str
    has_calls: bool


def judge(
    scorer: Scorer,
    terms: NamedTerms,
    rule: Rule,
    metric: str,
    *,
    allowed: Collection[str],
    levels: pd.DataFrame,
    represented: Mapping[str, bool],
) -> Judgement:
    """`levels` is the table of `subgroups`, and `represented` what the layers say, if tested."""
    sample, folds, names = scorer.sample, analysed_folds(scorer), list(terms.terms)
    responses = np.hstack([fold.values for fold in folds])
    classes = [name for f in folds for name in (f.classes if f.values.shape[1] > 1 else [""])]
    rule = replace(rule, n_responses=len(classes))
    model = EffectsModel(
        list(terms.terms.values()), terms.n_fixed, responses, terms.units, rule.alpha, rule.margin
    )
    measurer, gaps = Measurer(model, rule.alpha), _gaps(levels, rule)
    judges = [] if sample.is_score else judges_of(sample, folds, metric)
    cases, tables = {}, {"effects": [], "curves": []}  # type: ignore[var-annotated]
    for at, name in list(enumerate(names))[terms.n_fixed :]:
        signs, gap = measurer.signs(at), gaps.get(name)
        case = Case(name=name, signs=signs[0], kind=AuditVerdict.NOT_TESTED, gap=gap)
        if not signs[0].reason:
            part = Part(
                model, at, model.credited(at, range(terms.n_fixed)), spare=not terms.is_straight
            )
            harms = harm(part, judges, rule.alpha) if judges else case.harm
            is_binary = [len(c.concept.levels) for c in terms.columns[name]] == [2]
            kinds = [
                rule.kind(each, harms=harms[1] > 0, has_gap=gap is not None, is_binary=is_binary)
                for each in signs
            ]
            worst = min(range(len(signs)), key=lambda k: (kinds[k].gravity, -signs[k].size))
            found = {}
            for key, of in (("effects", terms.contrasts), ("curves", terms.curves)):
                contrasts = list(of(name))
                found[key] = [_effects(part, contrasts, k, rule.alpha) for k in range(len(signs))]
                tables[key] += _rows(name, found[key], classes)
            case = replace(
                case,
                signs=replace(signs[worst], upper=max(each.upper for each in signs)),
                kind=kinds[worst],
                harm=harms,
                effects=found["effects"][worst],
                curves=found["curves"][worst],
                crossed=_crossed(measurer.part(at), terms, name, signs[worst], worst, rule.alpha),
                spreads=_spreads(terms, name, measurer.spreads[:, worst]),
                of_class=classes[worst],
                rows_needed=_rows_needed(signs, terms, rule, is_binary),
            )
        cases[name] = case

    reaching = [names.index(name) for name, case in cases.items() if case.kind in _SHIFTS]
    # At a threshold that nearly no case reaches, no effect changes many decisions.
    first = folds[0]
    has_calls = True
    if first.cut is not None and first.truth is not None and first.values.shape[1] == 1:
        has_calls = bool(np.mean(first.values > first.cut) > first.truth.mean() / 2)
    speaker, rows = Speaker(terms, rule, first.scale, sample.outcome.name, metric, has_calls), []
    for name, case in cases.items():
        other = case.signs.tied if case.kind is AuditVerdict.INSEPARABLE else None
        if case.kind is AuditVerdict.NO_SIGN:
            other = measurer.rival(names.index(name), reaching)
            kind = without_effect(follows=other is not None, represented=represented.get(name))
            case = replace(case, kind=kind)
        status = status_of(case.kind, is_allowed=name in allowed)
        case = replace(case, other="" if other is None else names[other], status=status)
        rows.append(_row(case, speaker, rule))
    columns = ["concept", "level", "estimate", "lower", "upper", "reference", "column", "class"]
    return Judgement(
        pd.DataFrame(rows).set_index("concept"),
        pd.DataFrame(tables["effects"], columns=columns),
        pd.DataFrame(tables["curves"], columns=[*columns, "value"]),
        str(first.scale),
        has_calls,
    )


def _row(case: Case, speaker: Speaker, rule: Rule) -> dict[str, Any]:
    signs = case.signs
    return {
        "concept": case.name,
        "status": str(case.status),
        "verdict": speaker.verdict(case),
        "kind": str(case.kind),
        "other": case.other,
        "size": signs.size,
        "size_lower": signs.lower,
        "size_upper": signs.upper,
        "pvalue": np.nan if signs.reason else rule.pvalue(signs),
        **dict(zip(("harm", "harm_lower", "harm_upper", "flips"), case.harm, strict=True)),
        "rows_needed": case.rows_needed if case.status is Status.UNDECIDED else np.nan,
        "robustness": signs.robustness,
        "finding": speaker.finding(case),
        "detail": speaker.detail(case),
    }


def _effects(
    part: Part, contrasts: Sequence[Contrast], at: int, alpha: float, row: int | None = None
) -> list[Effect]:
    """The contrasts on average over the partners of its products, or at those of one `row`."""
    if not contrasts:
        return []
    steps = np.array([contrast.step for contrast in contrasts])
    if row is None:
        pulls = part.pulls[:, part.blocks == 0] @ steps.T
    else:
        pulls = part.pulls @ part.with_values(steps, np.full(len(steps), row)).T
    errors, df = part.noise(at).errors(pulls)
    # A contrast that the outcome determines gets no estimate at all.
    estimates = np.where(errors > 0, part.model.responses[:, at] @ pulls, np.nan)
    halves = errors * t_quantile(df, alpha)
    return [Effect(*each) for each in zip(contrasts, estimates, halves, strict=True)]


def _rows(name: str, found: Sequence[list[Effect]], classes: list[str]) -> Iterator[dict[str, Any]]:
    """Means over the folds. The mean of their limits holds however the folds are correlated."""
    for label in dict.fromkeys(classes):
        folds = [effects for effects, own in zip(found, classes, strict=True) if own == label]
        for same in zip(*folds, strict=True):
            estimate, half = np.mean([(each.estimate, each.half) for each in same], axis=0)
            limits = {"estimate": estimate, "lower": estimate - half, "upper": estimate + half}
            yield {"concept": name, "class": label, **limits, **vars(same[0].contrast)}


def _crossed(
    part: Part, terms: NamedTerms, name: str, signs: Signs, at: int, alpha: float
) -> list[tuple[str, Effect]]:
    """Where a product holds most of the size: a contrast at the two ends of the partner."""
    if signs.partner is None:
        return []
    column, *others = terms.columns[list(terms.terms)[signs.partner]]
    if others or (column.concept.codes is None and terms.is_timed and not signs.partner):
        return []
    if column.concept.codes is None:
        rows, values = column.rows_at([0.1, 0.9])
        labels = list(map(column.text, values))
    else:
        common = np.argsort(-np.bincount(column.concept.codes), kind="stable")[:_MOST_TRIED]
        rows = column.rows_of_levels()[common]
        labels = [repr(column.concept.levels[k]) for k in common]
    alone = part.only_with(signs.partner)
    contrasts = list(terms.contrasts(name))
    found = [_effects(alone, contrasts, at, alpha, row) for row in rows]
    estimates = np.nan_to_num([[each.estimate for each in effects] for effects in found])
    halves = np.array([[each.half for each in effects] for effects in found])
    best = ((estimates - halves).max(axis=0) - (estimates + halves).min(axis=0)).argmax()
    ends = (estimates - halves)[:, best].argmax(), (estimates + halves)[:, best].argmin()
    return [(labels[end], found[end][best]) for end in ends] if ends[0] != ends[1] else []


def _spreads(terms: NamedTerms, name: str, spread: Floats) -> "pd.Series[float]":
    """The mean absolute residual in each level, or quarter of a number, that has some rows."""
    column, *others = terms.columns[name]
    concept = column.concept
    if others or not concept.df:
        return pd.Series(dtype=float)
    if concept.codes is None:
        quarters = np.ceil(4 * pd.Series(concept.values).rank(pct=True).to_numpy()).astype(int) - 1
        words = ("lowest", "second", "third", "highest")
        labels = np.array([f"in the {word} quarter of {name}" for word in words])[quarters]
    else:
        labels = np.array([f"with {name} {level!r}" for level in concept.levels])[concept.codes]
    groups = pd.Series(spread[column.present]).groupby(labels)
    return groups.mean()[groups.size() >= 5].sort_values()


def _gaps(levels: pd.DataFrame, rule: Rule) -> dict[str, Any]:
    """By concept, the row of `levels` with the lowest ranking, or else calibration, that counts.

    Other metrics differ with a level's prevalence or mean outcome, whatever the model reads.
    """
    metrics = [*RANKINGS, *[_CALIBRATION] * rule.prognostic]
    rows: Any = list(levels[levels["metric"].isin(metrics) & levels["pvalue"].notna()].itertuples())
    counts = Counter((row.by, row.fold) for row in rows)
    rows.sort(key=lambda row: (row.metric in RANKINGS, row.rest - row.estimate))
    return {
        row.by: row
        for row in rows
        if rule.is_gap(
            row.pvalue * counts[row.by, row.fold],
            row.estimate - row.rest,
            of_ranking=row.metric in RANKINGS,
        )
    }


def _rows_needed(signs: Sequence[Signs], terms: NamedTerms, rule: Rule, is_binary: bool) -> float:
    """To two digits, and well beyond the units at hand, which did not settle it."""
    if any(each.is_aliased or rule.varies(each) for each in signs):
        return np.nan
    growth = max(max(s.settled / rule.margin, s.level_growth * is_binary) for s in signs)
    return float(f"{max(growth * len(terms.units.weights), 1.5 * len(terms.units.sizes)):.2g}")


def layer_numbers(fit: IconResults | None, names: Sequence[str], alpha: float) -> pd.DataFrame:
    """Each concept's largest share: among the layers that represent it, if any does."""
    names = list(names)
    blank = {"layer": "", "share": np.nan, "lower": np.nan, "upper": np.nan, "found": False}
    table = pd.DataFrame(blank, names)
    if fit is None:
        return table
    shares = fit.importance.loc[names]
    found = shares < 0
    if fit.n_perm:
        # With many concepts no corrected p-value can be small, and none may be missed for that.
        at_floor = (fit.pvalues < 1.5 / (fit.n_perm + 1)) & (fit.pvalues <= alpha)
        found = ((fit.pvalues_adj <= alpha / shares.shape[1]) | at_floor).loc[names]
    cells = list(zip((shares + found).idxmax(axis=1), names, strict=True))
    table["layer"] = [layer for layer, _ in cells]
    table["share"] = [shares[layer][name] for layer, name in cells]
    if fit.n_boot:
        table[["lower", "upper"]] = fit.conf_int(alpha).loc[cells].to_numpy()
    return table.assign(found=found.any(axis=1) | (table["lower"] > _CLEARLY_ABOVE_ZERO))


def evidence_table(
    judged_rows: pd.DataFrame,
    layers: pd.DataFrame,
    prediction_fit: IconResults,
    layer: str,
    tests: tuple[OodResults, PartialR2Results] | None,
    alpha: float,
) -> pd.DataFrame:
    """One label's table. `layer` is its prediction in `prediction_fit`."""
    shares = {"prediction_share": prediction_fit.importance, "direct": prediction_fit.direct}
    direct = pd.DataFrame({name: table[layer] for name, table in shares.items()})
    bounds = pd.DataFrame(columns=["lower", "upper"], dtype=float)
    if prediction_fit.n_boot:
        bounds = pd.DataFrame(prediction_fit.conf_int(alpha, of="direct").loc[layer])
    of_tests = pd.DataFrame(columns=_OF_TESTS, dtype=float) if tests is None else _tested(*tests)
    words = ["finding", "detail"]
    parts = [layers.drop(columns="found"), direct, bounds.add_prefix("direct_"), of_tests]
    table = judged_rows.drop(columns=words)
    for part in (*parts, judged_rows[words]):
        table = table.join(part)
    return table.rename_axis("concept").reset_index()


def gravest_first(table: pd.DataFrame) -> pd.DataFrame:
    """By status; then by harm, where that is shown, and by size."""
    status = table["status"].map(list(Status).index)
    is_harmful = table["kind"] == AuditVerdict.PERFORMANCE_DEPENDS
    sizes = table["size"].where(status == 0, table["size_upper"]).fillna(0)
    order = np.lexsort((-sizes, -table["harm"].where(is_harmful, 0), status))
    return table.iloc[order].reset_index(drop=True)


def _tested(reweighted: OodResults, joint: PartialR2Results) -> pd.DataFrame:
    """Means over the folds. The mean of their limits holds however the folds are correlated."""
    folds = reweighted.to_frame().groupby("concept", sort=False)
    table = folds[["error_control", "error_ood", "delta", "lower", "upper"]].mean()
    table = table.assign(pvalue=folds["pvalue_adj"].max())
    # The rows that the weights leave out may be the very level that is the shortcut.
    lost = reweighted.sets["n_left_out"] > _MOST_LEFT_OUT * reweighted.nobs
    table.loc[lost, table.columns[1:]] = np.nan
    folds = joint.to_frame().groupby("concept", sort=False)
    pvalues = folds[["pvalue_adj", "pvalue_robust_adj"]].max().max(axis=1)
    table = pd.concat([folds["partial_r2"].mean(), pvalues, table], axis=1)
    return table.set_axis(_OF_TESTS, axis=1)


def as_validation(
    evidence: pd.DataFrame, fit: IconResults, layer: str, ood: OodResults, joint: PartialR2Results
) -> ValidationResults:
    """Both tests as `validate` gives them."""
    shares = fit.importance.loc[list(evidence["concept"]), layer]
    table = top_concepts(shares.to_frame("icon"), len(shares))
    notes = tuple(dict.fromkeys([*ood.notes, *joint.notes]))
    return validation_of(table, {"icon": Ranking(layer, 1, shares, shares)}, ood, joint, notes)
