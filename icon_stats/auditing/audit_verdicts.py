"""The one verdict that an audit gives each concept: its kinds, its rule and its words."""

from dataclasses import dataclass
from enum import StrEnum

from icon_stats.reliance.verdicts import Verdict

COLLINEAR = 0.1
"""A concept with less of its variance left by the others has a variance inflation above 10."""


class AuditVerdict(StrEnum):
    """The values of the column ``kind``, the gravest first."""

    PERFORMANCE_DEPENDS = "performance_depends"
    REACHES_PREDICTION = "reaches_prediction"
    INSEPARABLE = "inseparable"
    INCONCLUSIVE = "inconclusive"
    NOT_TESTED = "not_tested"
    UNEVEN = "uneven"
    FOLLOWS = "follows"
    REPRESENTED = "represented"
    NO_SIGN = "no_sign"
    NOT_REPRESENTED = "not_represented"


SERIOUS = (AuditVerdict.PERFORMANCE_DEPENDS, AuditVerdict.REACHES_PREDICTION)
UNDECIDED = (AuditVerdict.INSEPARABLE, AuditVerdict.INCONCLUSIVE, AuditVerdict.NOT_TESTED)

WORDS = {
    AuditVerdict.PERFORMANCE_DEPENDS: "performance depends on it",
    AuditVerdict.REACHES_PREDICTION: "reaches the prediction",
    AuditVerdict.INSEPARABLE: "cannot be told apart from {other}",
    AuditVerdict.INCONCLUSIVE: "inconclusive",
    AuditVerdict.NOT_TESTED: "not tested",
    AuditVerdict.UNEVEN: "performance differs between its levels",
    AuditVerdict.FOLLOWS: "follows {other}, with no sign of an effect of its own",
    AuditVerdict.REPRESENTED: "represented, with no sign that it reaches the prediction",
    AuditVerdict.NO_SIGN: "no sign that it reaches the prediction",
    AuditVerdict.NOT_REPRESENTED: "not represented",
}


@dataclass(frozen=True, kw_only=True)
class Signs:
    """What the parts of an audit found for one concept.

    Attributes
    ----------
    joint, alone : Verdict
        The partial R² test beyond the outcome and all other concepts, and beyond the outcome only.
    reweighted : Verdict
    represented : bool or None
        Whether a layer has a significant unique share of it; None if no layer was tested.
    credited : bool
        Whether a layer gives it a share that is clearly above zero.
    tolerance : float
        The part of its variance that the outcome and the other concepts leave.
    nearest : str
        The concept, or the outcome, that tells most about it.
    rival : str or None
        If the others account for most of its link with the prediction, the one that does most.
    aliased : bool
        Whether other concepts determine a part of it, which the joint test then cannot see.
    uneven : bool
        Whether the AUC or the concordance differs between its levels.
    """

    joint: Verdict
    alone: Verdict
    reweighted: Verdict
    represented: bool | None
    credited: bool
    tolerance: float
    nearest: str
    rival: str | None
    aliased: bool
    uneven: bool


def reconcile(signs: dict[str, Signs]) -> dict[str, tuple[AuditVerdict, str]]:
    """Each concept's verdict, and the other concept that it names, if any."""
    reaching = {name for name, own in signs.items() if own.joint == Verdict.PREDICTION_VARIES}
    return {name: _verdict(own, reaching) for name, own in signs.items()}


def _verdict(own: Signs, reaching: set[str]) -> tuple[AuditVerdict, str]:
    """The first line of the rule in docs/audit.md that applies."""
    worse = own.reweighted == Verdict.WORSE
    if own.joint == Verdict.PREDICTION_VARIES:
        return AuditVerdict.PERFORMANCE_DEPENDS if worse else AuditVerdict.REACHES_PREDICTION, ""
    if own.tolerance < COLLINEAR:
        return AuditVerdict.INSEPARABLE, own.nearest
    if own.joint == Verdict.NOT_TESTED:
        return AuditVerdict.NOT_TESTED, ""
    if own.joint == Verdict.INCONCLUSIVE:
        return AuditVerdict.INCONCLUSIVE, ""
    if worse or own.alone == Verdict.PREDICTION_VARIES:
        if own.rival is None:
            return AuditVerdict.INCONCLUSIVE, ""
        follows = own.rival in reaching and not own.aliased
        return AuditVerdict.FOLLOWS if follows else AuditVerdict.INSEPARABLE, own.rival
    if own.uneven:
        return AuditVerdict.UNEVEN, ""
    if own.represented is None:
        return AuditVerdict.NO_SIGN, ""
    if own.represented:
        return AuditVerdict.REPRESENTED, ""
    return (
        (AuditVerdict.INSEPARABLE, own.nearest)
        if own.credited
        else (AuditVerdict.NOT_REPRESENTED, "")
    )
