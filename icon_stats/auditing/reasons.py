"""Why an audit gave a concept its verdict, in a sentence or two."""

from icon_stats.auditing.audit_verdicts import SERIOUS, AuditVerdict, Signs
from icon_stats.display.wording import percent
from icon_stats.reliance.results import OodResults, PartialR2Results
from icon_stats.reliance.verdicts import Verdict, judged
from icon_stats.shares.result import IconResults

_LARGE = 0.05
_REWEIGHTED = {
    Verdict.WORSE: "The {metric} is worse once its link with {outcome} is weighted away.",
    Verdict.BETTER: "The {metric} is better once its link with {outcome} is weighted away.",
    Verdict.NO_EVIDENCE: "The {metric} is not clearly worse once its link with {outcome} is "
    "weighted away.",
    Verdict.INCONCLUSIVE: "The folds or classes disagree on whether the {metric} depends on it.",
    Verdict.UNINFORMATIVE: "It hardly goes with {outcome} in these rows, so it is no stand-in for "
    "that, but it still shifts the prediction of single cases.",
    Verdict.INSENSITIVE: "The {metric} could not have shown harm: try another metric.",
    Verdict.NOT_TESTED: "Whether performance depends on it could not be tested ({reason}).",
}


def reasons(
    name: str,
    kind: AuditVerdict,
    other: str,
    signs: Signs,
    fit: IconResults | None,
    prediction_fit: IconResults,
    joint: PartialR2Results,
    reweighted: OodResults,
) -> str:
    """The column ``detail`` of one concept."""
    outcome, sets = joint.outcome, reweighted.sets.loc[name]
    harm = _REWEIGHTED[signs.reweighted].format(
        metric=reweighted.metric, outcome=outcome, reason=sets["reason"]
    )
    if sets["n_left_out"]:
        harm += f" That test leaves out {sets['n_left_out']:,} rows, with {sets['left_out']}."
    worse, varies = signs.reweighted == Verdict.WORSE, signs.alone == Verdict.PREDICTION_VARIES
    shown = "the prediction varies with it" if varies else f"the {reweighted.metric} depends on it"
    if kind in SERIOUS:
        return f"The prediction varies with it when {outcome} and the rest are fixed. {harm}"
    if kind == AuditVerdict.FOLLOWS:
        return f"Taken alone, {shown}, but no longer once {other} and the rest are fixed."
    if kind == AuditVerdict.INSEPARABLE and other == outcome:
        return f"It goes so closely with {outcome} that the model could rely on it unnoticed."
    if kind == AuditVerdict.INSEPARABLE and (varies or worse):
        return f"Taken alone, {shown}. The cause may be this concept, {other}, or both."
    if kind == AuditVerdict.INSEPARABLE:
        return f"It overlaps heavily with {other}. Taken alone, it shows no sign of use."
    if signs.joint in (Verdict.INCONCLUSIVE, Verdict.NOT_TESTED):
        return str(judged(joint)["verdict"][name])
    if kind == AuditVerdict.INCONCLUSIVE and varies:
        text = "The prediction varies with it, but not clearly once the other concepts are fixed."
        lost = joint.nobs - joint.to_frame()["n"].min()
        return text + bool(lost) * (
            f" That test lacks {lost:,} rows with missing concepts: audit again without the "
            "concepts that have most gaps."
        )
    if kind == AuditVerdict.UNEVEN:
        return (
            "The prediction does not shift with it, but ranks cases better in some of its levels."
        )
    if kind == AuditVerdict.INCONCLUSIVE:
        return f"{harm} But the prediction does not shift with it: those rows may just be harder."
    limit = _limit(name, prediction_fit, reweighted.alpha)
    return f"{limit} {_bystander(name, fit or prediction_fit)}".strip()


def _limit(name: str, fit: IconResults, alpha: float) -> str:
    (layer,) = fit.importance.columns
    text = "The prediction does not clearly vary with it when the rest is fixed."
    if fit.n_boot and (upper := fit.conf_int(alpha, of="direct")["upper"][layer, name]) >= 0:
        text += f" The data allow a direct share of the {layer} of {percent(upper)} at most."
    return text


def _bystander(name: str, fit: IconResults) -> str:
    alone, beyond = fit.marginal.T[name], fit.unique.T[name]
    layer = str((alone - beyond).idxmax())
    if alone[layer] < max(_LARGE, 5 * beyond[layer]):
        return ""
    return (
        f"Taken alone it would explain {percent(alone[layer])} of {layer!r}, because it goes with "
        "other concepts."
    )
