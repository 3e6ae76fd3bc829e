"""An audit in one table and at most five sentences, for the terminal and for the report."""

from itertools import product
from typing import Any

import pandas as pd

from icon_stats._util.errors import quoted
from icon_stats.auditing.audit_verdicts import SERIOUS, UNDECIDED, AuditVerdict
from icon_stats.auditing.result import Audit
from icon_stats.display.text import Summary, TextTable
from icon_stats.display.wording import (
    Finding,
    confidence,
    count,
    layer_name,
    p_equals,
    percent,
    share_with_interval,
    size,
    unbroken,
)
from icon_stats.performance.result import ALL
from icon_stats.scoring.metrics import METRIC_NAMES

_MOST_NAMED = 4


def summarise(result: Audit) -> Summary:
    """The verdicts, the numbers, and the findings."""
    table = evidence_table(result, verdicts=False)
    guide = [*(str(finding) for finding in audit_findings(result)), "", *table_guide(result)]
    guide.append(f"evidence['detail'] has each verdict's reasons. The seed was {result.seed}.")
    return Summary([verdict_table(result), table], result.notes, guide=guide)


def scale(result: Audit) -> str:
    """What the prediction was analysed as: ``"log-odds"`` or ``"prediction"``."""
    return str(result.prediction_fit.layers.index[0])


def has_layers(result: Audit) -> bool:
    """Whether layers were audited beside the prediction."""
    return bool(result.evidence["layer"].ne("").any())


def verdict_table(result: Audit) -> TextTable:
    """Each concept's verdict alone."""
    title = f"Audit of the prediction of {result.outcome}, on {count(result.nobs, 'row')}"
    rows = list(result.evidence["verdict"].items())
    return TextTable(rows, ["Concept", "Verdict"], title=title, align="ll")


def evidence_table(result: Audit, *, verdicts: bool, title: str = "") -> TextTable:
    """Concepts by evidence. With the `verdicts`, for a page, it has the intervals too."""
    rows = []
    for name, row in result.evidence.iterrows():
        share = share_with_interval(row["share"], *row[["lower", "upper"]] if verdicts else ())
        limits = row[["direct_lower", "direct_upper"]] if verdicts else ()
        cells = [
            *[f"{share} of {row['layer']}"] * has_layers(result),
            share_with_interval(row["direct"], *limits),
            _tested(percent(row["partial_r2"]), row["partial_pvalue"]),
            _harm(row, verdicts),
        ]
        rows.append(
            [name, *[row["verdict"]] * verdicts, *(map(unbroken, cells) if verdicts else cells)]
        )
    headers = ["Concept", *["Verdict"] * verdicts, *["Largest share"] * has_layers(result)]
    headers += [f"Direct, of {scale(result)}", "Partial R²", f"Harm to {result.metric}"]
    return TextTable(rows, headers, title=title, align="l" * len(headers))


def _tested(effect: str, pvalue: float) -> str:
    return "not tested" if pd.isna(pvalue) else f"{effect}, {p_equals(pvalue)}"


def _harm(row: Any, interval: bool) -> str:
    change = size(row["delta"], row["performance"], "+")
    if interval and pd.notna(row["delta_lower"]):
        ends = (size(row[end], row["performance"]) for end in ("delta_lower", "delta_upper"))
        change += " ({} to {})".format(*ends)
    return _tested(change, row["delta_pvalue"])


def table_guide(result: Audit) -> list[str]:
    """What the columns of `evidence_table` mean."""
    largest = "Largest share: the part of a layer's variance that is credited to the concept. "
    return [
        largest
        * has_layers(result)
        + f"Direct: the part of the variance of the {scale(result)} that it accounts for when the "
        f"other concepts are held fixed. Partial R²: its part of what {result.outcome} and those "
        f"concepts leave; it counts at p < {result.alpha / 2:g}. Harm: how much worse the "
        f"{result.metric} is on rows weighted so that it no longer goes with {result.outcome}; a "
        "concept that merely follows a shortcut shows harm too. The p-values are corrected for the "
        "number of concepts."
    ]


def audit_findings(result: Audit) -> list[Finding]:
    """At most five sentences: the gravest verdicts, the open ones, performance, and the rest."""
    table = result.evidence
    harmful, reaching = (table[table["kind"] == kind] for kind in SERIOUS)
    findings = []
    if len(harmful):
        name, row = next(harmful.iterrows())
        before, after = (
            size(row[key], row["performance"]) for key in ("performance", "reweighted")
        )
        findings.append(
            Finding(
                f"Performance depends on {quoted(harmful.index, _MOST_NAMED)}",
                f": the {result.metric} goes from {before} to {after} once "
                f"{'it' if len(harmful) == 1 else repr(name)} no longer goes with {result.outcome}"
                + _overlap(result, str(name)),
            )
        )
    if len(reaching):
        name, row = next(reaching.iterrows())
        amount = f", {name!r} with" if len(reaching) > 1 else ", with"
        amount += f" a direct share of {percent(row['direct'])} of the {scale(result)}"
        untested = reaching["delta_pvalue"].isna().all()
        findings.append(
            Finding(
                f"{quoted(reaching.index, _MOST_NAMED)} "
                f"{'reaches' if len(reaching) == 1 else 'reach'} the prediction",
                amount * pd.notna(row["direct"])
                + f"; harm to the {result.metric} "
                + ("could not be tested" if untested else "is not shown"),
            )
        )
    open_ = table.index[table["kind"].isin(UNDECIDED)]
    uneven = table.index[table["kind"] == AuditVerdict.UNEVEN]
    if len(open_):
        findings.append(
            Finding(
                f"These data leave {quoted(open_, _MOST_NAMED)} undecided",
                ", which is no all-clear",
            )
        )
    if not len(harmful) + len(reaching) and len(rest := table.drop([*open_, *uneven])):
        findings.append(_no_sign(result, rest, others=len(rest) < len(table)))
    return [*findings, *_performance(result), _unexplained(result)]


def _overlap(result: Audit, name: str) -> str:
    assert result.validation.ood is not None
    sets = result.validation.ood.sets
    return f", in the {sets['n'][name]:,} rows where they overlap" * bool(sets["n_left_out"][name])


def _no_sign(result: Audit, table: pd.DataFrame, *, others: bool) -> Finding:
    limit = table["direct_upper"].max()
    return Finding(
        f"No {'other ' * others}concept shows a sign of reaching the prediction",
        f", though the data allow a direct share of {percent(limit)} of the {scale(result)} "
        f"({confidence(result.alpha)} limit), and only the concepts supplied were tested"
        if pd.notna(limit)
        else ", though a small effect, or a concept that was not supplied, may have been missed",
    )


def _performance(result: Audit) -> list[Finding]:
    """The leading metric, and its range over the levels of the gravest concept that shows a gap.

    A shortcut can leave every level's AUC alike and yet have one level's cases missed.
    """
    if result.subgroups is None:
        return []
    table = result.subgroups.to_frame()
    lead, levels = table["metric"].iloc[0], table.groupby(["metric", "by", "level"], sort=False)
    means = levels["estimate"].mean()
    whole = means[lead].xs(ALL, level="level").mean()
    differing = {key[:2] for key in means.index[levels["pvalue_adj"].max() < result.alpha]}
    claim = f"The {METRIC_NAMES[lead]} is {size(whole, whole)} over all rows"
    for metric, name in product((lead, "sensitivity"), flagged(result)):
        if (metric, name) in differing:
            own = means[metric][name].drop(ALL).dropna()
            low, high = (f"{size(own[at], whole)} ({at})" for at in (own.idxmin(), own.idxmax()))
            subject = f"the {metric} " * (metric != lead)
            return [Finding(claim, f", and {subject}runs from {low} to {high} by {name!r}")]
    if not result.subgroups.n_boot:
        return [Finding(claim, "; subgroups were not compared")]
    if any(metric == lead for metric, _ in differing):
        return [Finding(claim, ", and differs between some subgroups")]
    return [Finding(claim, ", and is not shown to differ between subgroups")]


def _unexplained(result: Audit) -> Finding:
    fit, layer, found = result.fit, result.validation.layers[0], result.exploration
    where = layer_name(layer) if has_layers(result) else f"the {layer}"
    claim = f"The concepts leave {percent(fit.unexplained[layer])} of {where} unexplained"
    if found is None:
        return Finding(claim)
    if not found.repeating:
        return Finding(claim, ", and no unnamed pattern in it repeats in two halves of the data")
    total = percent(min(found.shares[list(found.repeating)].sum() / found.unexplained, 1))
    patterns = count(len(found.repeating), "unnamed pattern")
    return Finding(claim, f", with {total} of that in {patterns}")


def reasons_table(result: Audit) -> TextTable:
    """Each verdict's reasons."""
    rows = list(result.evidence["detail"].items())
    return TextTable(rows, ["Concept", "The reasons for its verdict"], align="ll")


def flagged(result: Audit) -> list[str]:
    """The concepts with a serious verdict, those that could hide one, and the uneven."""
    kinds = result.evidence["kind"]
    return list(kinds.index[kinds.isin([*SERIOUS, AuditVerdict.INSEPARABLE, AuditVerdict.UNEVEN])])
