"""A fit's findings in plain sentences that claim no more than its numbers show."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from icon_stats._util.errors import quoted
from icon_stats.io.layers.activations import LONE_LAYER
from icon_stats.report.text import pvalue
from icon_stats.report.wording import confidence, count, percent
from icon_stats.results.icon_results import IconResults
from icon_stats.results.validation import OodResults, PartialR2Results, ValidationResults
from icon_stats.results.verdicts import (
    MEANINGS,
    SHORTFALLS,
    Check,
    Verdict,
    judged,
    weak_caution,
)

_NOTABLE = 0.01
_LARGE = 0.05
_MOST_NAMED = 5
_TEST_NAMES = {
    ValidationResults: "The validation test",
    OodResults: "The out-of-distribution test",
    PartialR2Results: "The partial R² test",
}


@dataclass(frozen=True)
class Finding:
    """A claim in one sentence, and what supports or qualifies it."""

    claim: str
    detail: str = ""


def fit_findings(result: IconResults, layer: str, alpha: float) -> list[Finding]:
    """What `layer` varies with, and what only seems to matter there."""
    frame = result.to_frame().set_index(["layer", "concept"])
    if result.settings["n_boot"]:
        frame[["lower", "upper"]] = result.conf_int(alpha)
    table = frame[frame.index.get_level_values("layer") == layer].droplevel("layer").iloc[:-1]
    table = table.sort_values("importance", ascending=False, kind="stable")
    findings = [_total(result, layer)]
    if result.outcome is not None:
        row = table.loc[result.outcome]
        claim = f"The outcome, {result.outcome!r}, is credited with {_share(row, alpha)}."
        findings.append(Finding(claim, _own_part(row, alpha)))
        table = table.drop(result.outcome)

    notable = table[table["importance"] >= _NOTABLE]
    for name, row in notable.head(_MOST_NAMED).iterrows():
        claim = f"{name!r} is credited with {_share(row, alpha)}."
        findings.append(Finding(claim, _own_part(row, alpha)))
    if len(more := notable.iloc[_MOST_NAMED:]):
        total = percent(more["importance"].sum())
        claim = f"Another {total} goes to {count(len(more), 'concept')} with 1% or more."
        findings.append(Finding(claim, f"In falling order: {quoted(more.index, 10)}."))
    if len(small := table.drop(notable.index)):
        findings.append(_small_shares(result, layer, small, alpha))
    return findings


def check_findings(test: Check) -> list[Finding]:
    """One finding for each concept whose test was significant, then the others by their kind."""
    name, table = _TEST_NAMES[type(test)], judged(test)
    findings = [
        _significant(test, str(concept), row, int((table["test"] == "ood").sum()))
        for concept, row in table[table["significant"]].iterrows()
    ]
    for kind, shortfall in SHORTFALLS.items():
        if len(concepts := table.index[table["kind"] == kind]):
            claim = f"{name} {shortfall} for {quoted(concepts, _MOST_NAMED)}."
            findings.append(Finding(claim, MEANINGS[kind]))
    return findings


def _significant(test: Check, concept: str, row: Any, n_ood_tests: int) -> Finding:
    ood = test.ood if isinstance(test, ValidationResults) else test
    support = f"{_TEST_NAMES[type(test)]} is significant for {concept!r} ({_p(row['pvalue'])}"
    meaning = MEANINGS[Verdict(row["kind"])].format(outcome=test.outcome)
    if row["test"] != "ood" or not isinstance(ood, OodResults):
        claim = f"Predictions vary with {concept!r} among rows with the same {test.outcome}."
        return Finding(
            claim,
            f"It explains {percent(row['effect'])} of what {test.outcome} leaves unexplained in "
            f"them. {meaning} {support}).",
        )
    folds = ood.to_frame().set_index("concept").loc[[concept]]
    before, after = folds[["error_control", "error_ood"]].mean()
    if ood.metric == "MAE":
        change = f"average error (MAE) goes from {_size(before)} to {_size(after)}"
    else:
        change = f"error rate goes from {before:.1%} to {after:.1%}"
    if n_ood_tests > 1 and ood.correction is None:
        support += f", not corrected for testing {n_ood_tests} concepts"
    return Finding(
        f"The model errs {'more' if after > before else 'less'} among rows chosen so that "
        f"{concept!r} no longer goes with {test.outcome}.",
        f"Its {change}. {meaning} {support}).{weak_caution(ood, concept)}",
    )


def _size(error: float) -> str:
    return f"{error:,.0f}" if error >= 99.95 else f"{error:#.3g}"


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {pvalue(value)}"


def cautions(result: IconResults) -> list[str]:
    """What the findings lack because of the fit's settings."""
    settings, sentences = result.settings, []
    if not settings["n_boot"] and not settings["n_perm"]:
        sentences.append(
            "No intervals or p-values were computed, so this report cannot say how much of "
            "a share is luck of the sample."
        )
    if not settings["adjust"]:
        sentences.append(
            "The shares were not corrected for chance, which favours concepts with many levels."
        )
    return sentences


def _total(result: IconResults, layer: str) -> Finding:
    layers = list(result.importance.columns)
    where = "the layer" if layers == [LONE_LAYER] else f"the layer {layer!r}"
    if len(layers) > 1 and layer == layers[-1]:
        where = f"{layer!r}, the last of {len(layers)} layers audited"
    unexplained = result.unexplained[layer]
    supplied = count(len(result.importance), "concept")
    return Finding(
        f"The {supplied} supplied can explain {percent(1 - unexplained)} of the variation in "
        f"{where}.",
        f"That leaves {percent(unexplained)} unexplained: noise, things that were not supplied, "
        "or effects that are not straight-line.",
    )


def _share(row: Any, alpha: float) -> str:
    text = percent(row["importance"])
    if "lower" in row:
        text += (
            f" ({confidence(alpha)} interval {percent(row['lower'])} to {percent(row['upper'])})"
        )
    return text


def _own_part(row: Any, alpha: float) -> str:
    text = f"Beyond all the other concepts it explains {percent(row['unique'])}"
    if "pvalue_adj" in row:
        verdict = (
            "more than chance would give"
            if row["pvalue_adj"] <= alpha
            else "which this test cannot tell from chance"
        )
        text += f", {verdict} (corrected {_p(row['pvalue_adj'])})"
    if row["importance"] >= _NOTABLE and row["unique"] < row["importance"] / 2:
        return f"{text}. Most of its credit overlaps with other concepts, and could be theirs."
    return f"{text}."


def _small_shares(result: IconResults, layer: str, small: pd.DataFrame, alpha: float) -> Finding:
    names = quoted(small.index, _MOST_NAMED)
    claim = f"{names} {'is' if len(small) == 1 else 'are each'} credited with under 1%."
    details = []
    bystanders = small[(small["marginal"] >= _LARGE) & (small["unique"] < _NOTABLE)]
    for name, row in bystanders.nlargest(3, "marginal").iterrows():
        details.append(
            f"Taken alone, {name!r} would explain {percent(row['marginal'])}, but it adds "
            "under 1% once the other concepts are known."
        )
    earlier = result.importance.loc[small.index, :layer]
    for name, peak in earlier.max(axis=1).nlargest(3).items():
        if peak >= _LARGE:
            source = earlier.idxmax(axis=1)[name]  # type: ignore[call-overload]
            details.append(f"{name!r} has {percent(peak)} of the earlier layer {source!r}.")
    if "pvalue_adj" in small and len(real := small.index[small["pvalue_adj"] <= alpha]):
        details.append(f"Small, but more than chance would give: {quoted(real)}.")
    if "upper" in small and len(open_ := small.index[small["upper"] >= _LARGE]):
        details.append(f"The intervals leave room for 5% or more for {quoted(open_)}.")
    return Finding(claim, " ".join(details))
