"""The words for the validation tests: each verdict's sentence, and the summaries."""

from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from icon_stats._util.errors import quoted
from icon_stats._util.spelling import arg, call
from icon_stats.display.text import (
    Summary,
    TextTable,
    effect,
    interval,
    pvalue,
    settings_table,
    share,
)
from icon_stats.display.wording import confidence
from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults
from icon_stats.reliance.verdicts import WEAK_CORRELATION, Verdict, harmed_classes, judged
from icon_stats.scoring.metrics import METRIC_NAMES

MEANINGS = {
    Verdict.WORSE: "The model may use it, or something that goes with it, as a stand-in for "
    "{outcome}; or those rows are just harder to predict.",
    Verdict.BETTER: "That is not how a stand-in for {outcome} behaves.",
    Verdict.LEVELS_CHANGED: "Its levels were also made equally common, and either change may be "
    "the cause.",
    Verdict.PREDICTION_VARIES: "The model may use it, or something that goes with it.",
    Verdict.NO_EVIDENCE: "That does not show that the model ignores a concept.",
    Verdict.INCONCLUSIVE: "Its results disagree: see the section on validation tests.",
    Verdict.UNINFORMATIVE: "It works by removing a concept's link with the outcome, and there is "
    "hardly one here.",
    Verdict.INSENSITIVE: "Its metric could hardly have changed for this prediction; another, such "
    "as the AUC, may.",
    Verdict.NOT_TESTED: "The section on validation tests says why.",
}
"""What a report adds after stating a result of each kind."""

_ALSO_HARDER = (
    "The error also changes if some combinations of concept and outcome are just harder, as when "
    "predictions lean towards the mean and their noise differs with the concept. The partial-R² "
    "test is not moved by that, and also finds a bias that leaves the error as it is."
)
_NOT_PROOF = "A result that is not significant does not show that the model ignores the concept."


def sentence(test: OodResults | PartialR2Results, folds: pd.DataFrame, kind: Verdict) -> str:
    """A verdict in words that claim no more than its test. `folds` are the concept's rows."""
    if kind == Verdict.NOT_TESTED:
        return f"Not tested: {next(filter(None, folds['reason']))}."
    passed = int((folds["pvalue_adj"] < test.alpha).sum())
    if isinstance(test, OodResults):
        sets = test.sets.to_dict("index")[folds["concept"].iloc[0]]
        text = _ood_sentence(test, folds, kind, passed, sets)
        if lost := sets.get("n_left_out"):
            text += f" It leaves out {lost:,} rows without overlap: those with {sets['left_out']}."
        return text
    same = test.outcome + " and other concepts" * test.joint
    if kind == Verdict.PREDICTION_VARIES:
        return (
            f"At the same {same}, the prediction varies with it ({folds['partial_r2'].mean():.1%} "
            f"of the remaining variance). {MEANINGS[kind]}"
        )
    if kind == Verdict.NO_EVIDENCE:
        return f"No evidence that the prediction varies with it at the same {same}."
    if passed < len(folds):
        return f"Inconclusive: the F-test is significant in {passed} of {len(folds)} folds."
    return (
        "Inconclusive: the F-test is significant, but not the test that allows for a curved "
        "prediction and unequal variances."
    )


def _ood_sentence(
    test: OodResults, folds: pd.DataFrame, kind: Verdict, passed: int, sets: dict[Any, Any]
) -> str:
    metric, concept = test.metric, folds["concept"].iloc[0]
    worsens, improves = ("falls", "rises") if test.higher_is_better else ("rises", "falls")
    is_rate = metric == METRIC_NAMES["error"]
    if test.significant[concept]:
        return (
            f"The {metric} {worsens if folds['delta'].mean() > 0 else improves} when the concept's "
            f"correlation with {test.outcome} is removed. "
            + MEANINGS[kind].format(outcome=test.outcome)
            + weak_caution(test, concept)
        )
    if passed:
        which = "opposite directions" if passed == len(folds) else f"{passed} of {len(folds)} folds"
        return f"Inconclusive: the {metric} changes in {which}."
    if kind == Verdict.INCONCLUSIVE:
        return (
            f"Inconclusive: the {metric} over all classes does not clearly change, but that of "
            f"{quoted(harmed_classes(test, concept))} {worsens}. Name one class with "
            f"{arg('positive')} to test it alone."
        )
    if kind == Verdict.INSENSITIVE:
        return f"Uninformative: the {metric} could hardly have changed, since " + (
            f"nearly every row is given the same class. Use {arg('metric', 'auc')}, or another "
            f"{arg('threshold')}."
            if is_rate
            else f"it is the same on any of these rows. Use {call('partial_r2_test')}."
        )
    if kind == Verdict.UNINFORMATIVE:
        return (
            f"Uninformative: its correlation with {test.outcome} is only "
            f"{sets['correlation_natural']:z.2f}, so this test removes little. "
            f"{call('partial_r2_test')} can show whether the prediction varies with it."
        )
    z = stats.norm.isf(test.alpha / 2)
    # Few wrong classes give a standard error near zero. As in Wilson's interval, none in n rows
    # still allows a rate of z² / n.
    margin = z * np.hypot(folds["se"], is_rate * z / sets["n"])
    return (
        f"No evidence of use as a proxy. The data allow a {worsens[:-1]} in {metric} of up to "
        f"{np.fmax(folds['upper'], folds['delta'] + margin).max():.2g} "
        f"({confidence(test.alpha)} limit)."
    )


def weak_caution(result: OodResults, concept: str) -> str:
    """A sentence to follow a significant result where there was hardly a correlation to remove."""
    natural = result.sets["correlation_natural"][concept]
    if abs(natural) >= WEAK_CORRELATION:
        return ""
    return f" But the correlation was only {natural:z.2f}, so this may be chance."


@singledispatch
def summarise(result: Any) -> Summary:
    """The summary of `ood_test`, or of the test that is registered below."""
    mix = "kept" if result.keep_distribution else "equal levels in the OOD set"
    facts = [
        ("Metric", result.metric),
        ("Concept's distribution", mix),
        ("Correction", result.correction or "none"),
        ("Balanced by", "weights") if result.reweight else ("Seed", result.seed),
    ]
    table, sets, significant = result.to_frame(), result.sets, result.significant

    def effects(frame: pd.DataFrame) -> list[list[str]]:
        return [
            [
                *_heading(row),
                *(effect(row[column]) for column in ("error_ood", "error_control")),
                effect(row["delta"], "+"),
                interval(row["lower"], row["upper"]),
                pvalue(row["pvalue_adj"]),
            ]
            for row in frame.to_dict("records")
        ]

    verdicts = judged(result)
    unclear = verdicts["kind"] == Verdict.INSENSITIVE
    unclear |= (verdicts["kind"] == Verdict.INCONCLUSIVE) & (result.by_class is not None)
    stuck = verdicts.loc[unclear, "verdict"]
    words = dict.fromkeys(stuck.index, "cannot tell")
    words |= dict.fromkeys(sets.index[~sets["feasible"]], "infeasible")
    rows = [[*row, words.get(row[0]) or _yes(significant[row[0]])] for row in effects(table)]
    headers = ["Concept", "Fold", "OOD", "Control", "Delta", f"{confidence(result.alpha)} CI", "p"]
    title = f"Effect on the {result.metric}"
    tables = [
        settings_table("Out-of-distribution test", result, facts),
        TextTable(_once(rows), [*headers, "Significant"], title=title, align="ll"),
    ]
    if (classes := result.by_class) is not None:
        rows = effects(classes[classes["feasible"]])
        headers[1] = "Class"
        tables.append(TextTable(rows, headers, title="Each class against the rest", align="ll"))
    if sets["feasible"].any():
        tables.append(_matching(result))
    how = "weighted so that" if result.reweight else "where"
    guide = [
        f"Delta is how much worse the {result.metric} is on rows {how} the concept is uncorrelated "
        "with the outcome (OOD) than with the natural correlation (control). It is positive if the "
        "model uses the concept, or something that goes with it, as a proxy for the outcome. "
        + _ALSO_HARDER,
        f"Significant: p < {result.alpha:g} in every fold, in one direction. {_NOT_PROOF}",
        *(f"{name} is infeasible ({why})." for name, why in sets["reason"].items() if why),
        *(f"{name}: {verdict}" for name, verdict in stuck.items()),
    ]
    return Summary(tables, result.notes, guide=guide)


def _matching(result: OodResults) -> TextTable:
    """How well the sets are matched, or how uneven the weights are."""
    forms = {"n": ("n", ",")}
    if result.reweight:
        forms |= {"n_left_out": ("Left out", ","), "n_effective": ("Effective n", ",.0f")}
        forms |= {"max_weight": ("Largest weight", ".1f")}
    forms |= {"n_shared": ("In both", ","), "correlation_natural": ("r data", "z.3f")}
    if not result.reweight:
        forms |= {"correlation_control": ("r control", "z.3f")}
    forms |= {"correlation_ood": ("r OOD", "z.3f"), "mean_gap": ("Mean gap", "#.2g")}
    forms |= {"variance_gap": ("Var. gap", ".2%")}
    sets = result.sets.query("feasible")
    forms = {column: form for column, form in forms.items() if column in sets}
    rows = [
        [name, *("n/a" if pd.isna(row[key]) else format(row[key], forms[key][1]) for key in forms)]
        for name, row in sets.iterrows()
    ]
    headers = ["Concept", *(header for header, _ in forms.values())]
    return TextTable(rows, headers, title="The weights" if result.reweight else "The two sets")


def _heading(row: dict[Any, Any]) -> list[str]:
    """A row's concept, and its fold or class. A class names its fold only if there are several."""
    if "class" not in row:
        return [row["concept"], row["fold"]]
    return [
        row["concept"],
        row["class"] + row["fold"].removeprefix("classes").replace(" ", ", fold "),
    ]


@summarise.register
def _partial_r2(result: PartialR2Results) -> Summary:
    """The summary of `partial_r2_test`."""
    table, significant = result.to_frame(), result.significant

    def effects(frame: pd.DataFrame) -> list[list[str]]:
        return [
            [
                *_heading(row),
                f"{row['n']:,}",
                share(row["partial_r2"]),
                effect(row["statistic"]),
                f"{row['df_num']:.0f}, {row['df_den']:.0f}" if row["defined"] else "n/a",
                pvalue(row["pvalue_adj"]),
                pvalue(row["pvalue_robust_adj"]),
            ]
            for row in frame.to_dict("records")
        ]

    rows = [
        [*row, _yes(significant[row[0]]) if defined else "undefined"]
        for row, defined in zip(effects(table), table["defined"], strict=True)
    ]
    headers = ["Concept", "Fold", "n", "Partial R²", "F", "df", "p", "Robust p"]
    title = "The prediction at a fixed outcome" + ", and fixed other concepts" * result.joint
    tables = [
        settings_table("Partial-R² test", result, [("Correction", result.correction or "none")]),
        TextTable(_once(rows), [*headers, "Significant"], title=title, align="ll"),
    ]
    if (classes := result.by_class) is not None:
        headers[1] = "Class"
        tables.append(TextTable(effects(classes), headers, title="Each class", align="ll"))
    undefined = table.loc[~table["defined"], ["concept", "reason"]].drop_duplicates()
    deciding = "both p-values" if result.robust else "p"
    guide = [
        "Partial R² is the share that the concept explains of the prediction's variance beyond the "
        "outcome. It shows an association: the model may use something that goes with the concept. "
        "The robust p allows a prediction curved in the outcome and errors of unequal variance.",
        f"Significant: {deciding} below {result.alpha:g} in every fold"
        f"{', corrected as shown' if result.correction else ''}. {_NOT_PROOF}",
        *(f"{name} is undefined: {why}." for name, why in undefined.to_numpy()),
    ]
    return Summary(tables, result.notes, guide=guide)


@summarise.register
def _validation(result: ValidationResults) -> Summary:
    """The summary of `validate`."""
    sources = zip(result.methods, result.layers, result.n_folds, strict=True)
    facts: list[tuple[str, object]] = [
        (f"Ranked by {method}", f"in {layer!r}" + f", mean of {folds} results" * (folds > 1))
        for method, layer, folds in sources
    ]
    metric = result.ood.metric if result.ood else "error"
    tests = {"ood": f"OOD, delta {metric}", "partial_r2": "Partial R²", "none": "none"}
    records = result.to_frame().to_dict("records")
    rows = [
        [
            row["concept"],
            *(_ranked(row[f"importance_{name}"], row[f"rank_{name}"]) for name in result.methods),
            tests[row["test"]],
            f"{row['n']:,}",
            effect(row["effect"], "+") if row["test"] == "ood" else share(row["effect"]),
            pvalue(row["pvalue"]),
            "n/a" if pd.isna(row["pvalue"]) else _yes(row["significant"]),
        ]
        for row in records
    ]
    headers = ["Concept", *result.methods, "Test", "n", "Effect", "p", "Significant"]
    drawn = ("Balanced by", "weights") if result.seed is None else ("Seed", result.seed)
    title = f"Importance (rank) in {quoted(dict.fromkeys(result.layers))}, and test"
    tables = [
        settings_table("Validation of the top concepts", result, [*facts, drawn]),
        TextTable(rows, headers, title=title, align=f"l{'r' * len(facts)}l"),
    ]
    guide = [
        *(
            f"{row['concept']}: {row['verdict']}"
            + f" No OOD test ({row['reason']})." * (row["test"] == "partial_r2")
            for row in records
        ),
        "",
        "The effect is the mean over the folds, and p the largest. Significant: "
        f"p < {result.alpha:g} in every fold. {_NOT_PROOF}"
        + f" {_ALSO_HARDER}"
        * any(row["test"] == "ood" and row["significant"] for row in records),
    ]
    if len(result.methods) > 1:
        guide.append(
            "ICON gives shares of the layer's variance, and a baseline's scores are scaled to sum "
            "to one. Between methods, compare the ranks."
        )
    return Summary(tables, result.notes, guide=guide)


def _once(rows: list[list[str]]) -> list[list[str]]:
    """Leave a concept's name and decision to the first of its folds."""
    return [
        ["", *row[1:-1], "" if row[-1] == above[-1] else row[-1]] if row[0] == above[0] else row
        for above, row in zip([[""], *rows], rows, strict=False)
    ]


def _ranked(importance: float, rank: float) -> str:
    return "n/a" if pd.isna(importance) else f"{share(importance)} ({rank:.0f})"


def _yes(significant: object) -> str:
    return "yes" if significant else "no"
