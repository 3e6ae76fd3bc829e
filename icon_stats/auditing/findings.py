"""A fit and its tests in one table and at most five sentences that claim no more than they show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from icon_stats._util.errors import quoted
from icon_stats.data.layers.activations import LONE_LAYER
from icon_stats.display.text import TextTable
from icon_stats.display.wording import count, p_equals, percent, unbroken
from icon_stats.reliance.results import OodResults, ValidationResults
from icon_stats.reliance.summaries import MEANINGS, weak_caution
from icon_stats.reliance.verdicts import Check, Verdict, judged
from icon_stats.shares.result import IconResults

_NOTABLE = 0.01
_LARGE = 0.05
_MOST_NAMED = 4
# What the tests of the predictions show, the gravest first.
_SHOWN = {
    Verdict.WORSE: "performance is worse without its link to {outcome}",
    Verdict.PREDICTION_VARIES: "the prediction varies with it at a fixed {outcome}",
    Verdict.LEVELS_CHANGED: "performance changes with its mix of levels, or its link to {outcome}",
    Verdict.BETTER: "performance is better without its link to {outcome}",
    Verdict.INCONCLUSIVE: "its test is inconclusive",
    Verdict.NO_EVIDENCE: "its test shows no effect on the predictions",
    Verdict.INSENSITIVE: "its test could have shown nothing with this metric",
    Verdict.UNINFORMATIVE: "its test can say little, as it hardly goes with {outcome}",
    Verdict.NOT_TESTED: "its test could not be run",
}


@dataclass(frozen=True)
class Finding:
    """One sentence: a claim, and the rest, which supports or qualifies it."""

    claim: str
    rest: str = ""

    def __str__(self) -> str:
        return f"{self.claim}{self.rest}."


def share_with_interval(share: float, *limits: float) -> str:
    """A share for a table.

    >>> share_with_interval(0.123, 0.0812, 0.17), share_with_interval(0.0002, 0, 0.004)
    ('12% (8.1 to 17)', '0.0% (0.0 to 0.4)')
    """
    if pd.isna(share):
        return "n/a"
    texts = [f"{100 * value:.{int(value < 0.0995)}f}" for value in (share, *limits)]
    return f"{texts[0]}%" + (" ({1} to {2})".format(*texts) if any(map(pd.notna, limits)) else "")


def layer_name(result: IconResults, layer: str) -> str:
    """A layer in a sentence."""
    return "the layer" if list(result.layers.index) == [LONE_LAYER] else f"the layer {layer!r}"


def _shares(result: IconResults, layer: str, alpha: float) -> pd.DataFrame:
    """One layer's rows of `to_frame`, the largest share first."""
    frame = result.to_frame().set_index(["layer", "concept"])
    frame[["lower", "upper"]] = result.conf_int(alpha) if result.n_boot else float("nan")
    table = frame[frame.index.get_level_values("layer") == layer].droplevel("layer").iloc[:-1]
    return table.sort_values("importance", ascending=False, kind="stable")


def _gravest(tests: Sequence[Check]) -> dict[str, tuple[Verdict, Check, Any]]:
    """By concept, the gravest result among the tests: its kind, its test and its row."""
    found: dict[str, tuple[Verdict, Check, Any]] = {}
    rows = [
        (Verdict(row["kind"]), test, row) for test in tests for _, row in judged(test).iterrows()
    ]
    for item in sorted(rows, key=lambda item: list(_SHOWN).index(item[0])):
        found.setdefault(str(item[2].name), item)
    return found


def fit_table(result: IconResults, layer: str, tests: Sequence[Check], alpha: float) -> TextTable:
    """Concepts by evidence, with one reading for each."""
    table, checked = _shares(result, layer, alpha), _gravest(tests)
    rows = []
    for name, row in table.iterrows():
        reading = "the outcome" if name == result.outcome else _reading(row, alpha)
        cells = [share_with_interval(*row[["importance", "lower", "upper"]])]
        cells += [share_with_interval(row[key]) for key in ("direct", "unique") if key in row]
        if result.n_perm:
            at_floor = row["pvalue"] < 1.5 / (result.n_perm + 1)
            cells[-1] += f", {p_equals(row['pvalue_adj'], at_floor=at_floor)}"
        if name in checked:
            kind, test, found = checked[str(name)]
            reading += f"; {_SHOWN[kind].format(outcome=test.outcome)}{_doubt(test, found)}"
            cells.append(_effect(test, found))
        rows.append(
            [name, reading, *map(unbroken, cells), *[""] * (bool(checked) and name not in checked)]
        )
    of = "the layer" if layer == LONE_LAYER else layer
    headers = [f"Share of {of}", *["Direct"] * ("direct" in table), "Unique"]
    headers = ["Concept", "Reading", *headers, *["Test of the predictions"] * bool(checked)]
    return TextTable(rows, headers, align="l" * len(headers))


def _reading(row: Any, alpha: float) -> str:
    """What the layer shows of one concept."""
    real = bool(row["pvalue_adj"] <= alpha) if "pvalue_adj" in row else None
    if _understated(row):
        return "has an effect that its share understates"
    if row["importance"] >= _NOTABLE and row["unique"] < row["importance"] / 2:
        return "has a share, most of which could be other concepts'"
    if row["importance"] >= _NOTABLE:
        return "has a share that may be chance" if real is False else "has a share of its own"
    if real:
        return "has a small share, but more than chance gives"
    if row["marginal"] >= _LARGE:
        return f"explains {percent(row['marginal'])} alone, but under 1% beyond the others"
    return "has under 1%" + ", though the data allow 5%" * bool(row["upper"] >= _LARGE)


def _understated(row: Any) -> bool:
    """Whether a direct share that is clearly above zero lies well above the share."""
    gap = row.get("direct", 0) - row["importance"]
    firm = (
        row["direct_lower"] > row["importance"] if "direct_lower" in row else row["unique"] > 0.002
    )
    return bool(firm and gap > max(row["importance"] / 2, 2 * _NOTABLE))


def _ood(test: Check, row: Any) -> OodResults | None:
    """The OOD test behind a concept's row, if that is the test which it had."""
    ood = test.ood if isinstance(test, ValidationResults) else test
    return ood if row["test"] == "ood" and isinstance(ood, OodResults) else None


def _doubt(test: Check, row: Any) -> str:
    ood = _ood(test, row)
    caution = weak_caution(ood, row.name) if ood and row["significant"] else ""
    return caution.replace(" But", ", but").rstrip(".")


def _effect(test: Check, row: Any) -> str:
    if pd.isna(row["pvalue"]):
        return "not tested"
    if ood := _ood(test, row):
        side = "worse" if row["effect"] > 0 else "better"
        return f"{ood.metric} {abs(row['effect']):.2g} {side}, {p_equals(row['pvalue'])}"
    return f"partial R² {percent(row['effect'])}, {p_equals(row['pvalue'])}"


def fit_findings(
    result: IconResults, layer: str, tests: Sequence[Check], alpha: float
) -> list[Finding]:
    """What `layer` varies with, what only seems to matter there, and what the tests add."""
    table = _shares(result, layer, alpha)
    where, unexplained = layer_name(result, layer), result.unexplained[layer]
    rest = ""
    if result.outcome is not None:
        rest = f", with {percent(table['importance'][result.outcome])} for the outcome"
        table = table.drop(result.outcome)
    supplied = count(len(result.importance), "concept")
    findings = [
        Finding(f"The {supplied} supplied can explain {percent(1 - unexplained)} of {where}", rest)
    ]
    beside = "Beside the outcome, " if result.outcome else "Among them, "
    if len(notable := table["importance"][table["importance"] >= _NOTABLE]):
        leaders = [f"{name!r} {percent(share)}" for name, share in notable[:_MOST_NAMED].items()]
        more = notable[_MOST_NAMED:]
        rest = f", and {percent(more.sum())} to {len(more)} more" * bool(len(more))
        findings.append(Finding(f"{beside}the credit goes to {', '.join(leaders)}", rest))
    elif len(table):
        findings.append(Finding(f"{beside}none is credited with 1% of it"))
    if hidden := [name for name, row in table.iterrows() if _understated(row)]:
        name = str(table.loc[hidden, "direct"].idxmax())
        findings.append(
            Finding(
                f"The share understates {quoted(hidden, _MOST_NAMED)}",
                f": with the other concepts held fixed, {name!r} accounts for "
                f"{percent(table['direct'][name])}",
            )
        )
    bystanders = table[
        (table["marginal"] >= _LARGE) & (table[["importance", "unique"]].max(axis=1) < _NOTABLE)
    ]
    if names := [name for name in bystanders.index if name not in hidden]:
        findings.append(
            Finding(
                f"Taken alone, {quoted(names, _MOST_NAMED)} would seem to matter",
                f", but {'each ' * (len(names) > 1)}adds under 1% to the other concepts",
            )
        )
    return findings + _test_findings(tests)


def _test_findings(tests: Sequence[Check]) -> list[Finding]:
    """The gravest kind of result, with the concepts that have it."""
    if not (checked := _gravest(tests)):
        return []
    kind, test, row = next(iter(checked.values()))
    names = quoted((name for name in checked if checked[name][0] == kind), _MOST_NAMED)
    if not row["significant"]:
        return [
            Finding(
                f"No test of the predictions is significant for {quoted(checked, _MOST_NAMED)}",
                ", which does not show that the model ignores a concept",
            )
        ]
    meaning = MEANINGS[kind].format(outcome=test.outcome)
    shown = _SHOWN[kind].format(outcome=test.outcome)
    return [Finding(f"For {names}, {shown}", f": {meaning[0].lower()}{meaning[1:].rstrip('.')}")]


def cautions(result: IconResults) -> list[str]:
    """What the findings lack because of the fit's settings."""
    sentences = []
    if not result.n_boot and not result.n_perm:
        sentences.append(
            "No intervals or p-values were computed, so this report cannot say how much of "
            "a share is luck of the sample."
        )
    if not result.settings["adjust"]:
        sentences.append(
            "The shares were not corrected for chance, which favours concepts with many levels."
        )
    return sentences
