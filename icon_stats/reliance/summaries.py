"""The words for the validation tests: each verdict's sentence, and the summaries."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from icon_stats._util.errors import arg, call, quoted
from icon_stats.display import text
from icon_stats.display.text import Summary, TextTable, confidence
from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults
from icon_stats.reliance.verdicts import MUTE, WEAK_CORRELATION, Verdict, harmed_classes, judged
from icon_stats.scoring.metrics import METRIC_NAMES

Columns = dict[str, Callable[[Any], str]]

DISAGREEMENT = (
    "Inconclusive: the {metric} changes when the concept's correlation with {outcome} is removed, "
    "but another concept or uneven noise can do that, and the joint test does not bear it out. "
)
_MEANINGS = {
    Verdict.WORSE: "The model may use it, or something that goes with it, as a proxy.",
    Verdict.BETTER: "That is not how a proxy behaves.",
    Verdict.LEVELS_CHANGED: "Its levels were also made equal, and either change may be the cause.",
}
_ALSO_HARDER = (
    "The metric also changes through another concept, or if some pairings of concept and outcome "
    "are just harder, as when noise differs with the concept. Neither moves the joint test."
)
_NOT_PROOF = "A result that is not significant does not show that the model ignores the concept."
_MATCHING = {
    "n": ("n", ","),
    "n_left_out": ("Left out", ","),
    "n_effective": ("Effective n", ",.0f"),
    "max_weight": ("Largest weight", ".1f"),
    "n_shared": ("In both", ","),
    "correlation_natural": ("r data", "z.3f"),
    "correlation_control": ("r control", "z.3f"),
    "correlation_ood": ("r OOD", "z.3f"),
    "mean_gap": ("Mean gap", "#.2g"),
    "variance_gap": ("Var. gap", ".2%"),
}


def sentence(test: OodResults | PartialR2Results, folds: pd.DataFrame, kind: Verdict) -> str:
    """A verdict in words that claim no more than its test. `folds` are the concept's rows."""
    if kind == Verdict.NOT_TESTED:
        return f"Not tested: {next(filter(None, folds['reason']))}."
    passed = int((folds["pvalue_adj"] < test.alpha).sum())
    if isinstance(test, OodResults):
        sets = test.sets.loc[folds["concept"].iloc[0]]
        words = _ood_sentence(test, folds, kind, passed, sets)
        if lost := sets.get("n_left_out"):
            words += f" It leaves out {lost:,} rows without overlap: those with {sets['left_out']}."
        return words
    same = test.outcome + " and other concepts" * test.joint
    if kind == Verdict.PREDICTION_VARIES:
        return (
            f"At the same {same}, the prediction varies with it ({folds['partial_r2'].mean():.1%} "
            "of the remaining variance). The model may use it, or something that goes with it."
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
    test: OodResults, folds: pd.DataFrame, kind: Verdict, passed: int, sets: Any
) -> str:
    metric, natural = test.metric, sets["correlation_natural"]
    worsens, improves = ("falls", "rises") if test.higher_is_better else ("rises", "falls")
    is_rate = metric == METRIC_NAMES["error"]
    if kind in _MEANINGS:
        return (
            f"The {metric} {worsens if folds['delta'].mean() > 0 else improves} when the concept's "
            f"correlation with {test.outcome} is removed. {_MEANINGS[kind]}"
            + f" But the correlation was only {natural:z.2f}, so this may be chance."
            * bool(abs(natural) < WEAK_CORRELATION)
        )
    if passed:
        which = "opposite directions" if passed == len(folds) else f"{passed} of {len(folds)} folds"
        return f"Inconclusive: the {metric} changes in {which}."
    if kind == Verdict.INCONCLUSIVE:
        return (
            f"Inconclusive: the {metric} over all classes does not clearly change, but that of "
            f"{quoted(harmed_classes(test, sets.name))} {worsens}. Name one class with "
            f"{arg('positive')} to test it alone."
        )
    if kind == Verdict.INSENSITIVE:
        why = "nearly every row is given one class" if is_rate else "it is the same on any rows"
        other = arg("metric", "auc") if is_rate else call("partial_r2_test")
        return f"Uninformative: the {metric} could hardly have changed, since {why}. Try {other}."
    if kind == Verdict.UNINFORMATIVE:
        return (
            f"Uninformative: its correlation with {test.outcome} is only {natural:z.2f}, so this "
            f"test removes little. {call('partial_r2_test')} can show more."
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


def summarise(result: Any) -> Summary:
    """The summary of `ood_test`, `partial_r2_test` or `validate`."""
    parts: Any = {OodResults: _ood, PartialR2Results: _partial, ValidationResults: _validation}
    tables, guide = parts[type(result)](result)
    return Summary(tables, result.notes, guide=[*guide, _NOT_PROOF])


def _ood(result: OodResults) -> tuple[list[TextTable], list[str]]:
    facts = [
        ("Metric", result.metric),
        ("Concept's distribution", "kept" if result.keep_distribution else "equal levels in OOD"),
        ("Correction", result.correction or "none"),
        ("Balanced by", "weights") if result.reweight else ("Seed", result.seed),
    ]
    columns: Columns = {
        "OOD": lambda row: text.effect(row["error_ood"]),
        "Control": lambda row: text.effect(row["error_control"]),
        "Delta": lambda row: text.effect(row["delta"], "+"),
        f"{confidence(result.alpha)} CI": lambda row: text.interval(row["lower"], row["upper"]),
        "p": lambda row: text.pvalue(row["pvalue_adj"]),
    }
    tables, unclear = _effects(result, f"Effect on the {result.metric}", columns, "infeasible")
    if len(sets := result.sets.query("feasible").dropna(axis=1)):
        forms = {column: form for column, form in _MATCHING.items() if column in sets}
        rows = [[name, *(format(r[c], forms[c][1]) for c in forms)] for name, r in sets.iterrows()]
        headers = ["Concept", *(header for header, _ in forms.values())]
        tables.append(TextTable(rows, headers, title="Weights" if result.reweight else "The sets"))
    return [text.settings_table("Out-of-distribution test", result, facts), *tables], [
        f"Delta is how much worse the {result.metric} is where the concept is uncorrelated with "
        "the outcome (OOD) than with the natural correlation (control). It is positive if the "
        f"model uses the concept as a proxy for the outcome. {_ALSO_HARDER}",
        *unclear,
        f"Significant: p < {result.alpha:g} in every fold, in one direction.",
    ]


def _partial(result: PartialR2Results) -> tuple[list[TextTable], list[str]]:
    columns: Columns = {
        "n": lambda row: f"{row['n']:,}",
        "Partial R²": lambda row: text.share(row["partial_r2"]),
        "F": lambda row: text.effect(row["statistic"]),
        "df": lambda row: f"{row['df_num']:.0f}, {row['df_den']:.0f}" if row["defined"] else "n/a",
        "p": lambda row: text.pvalue(row["pvalue_adj"]),
        "Robust p": lambda row: text.pvalue(row["pvalue_robust_adj"]),
    }
    held = "the outcome" + " and the other concepts" * result.joint
    tables, unclear = _effects(result, f"The prediction beyond {held}", columns, "undefined")
    facts = [("Correction", result.correction or "none")]
    return [text.settings_table("Partial-R² test", result, facts), *tables], [
        f"Partial R² is the share that the concept explains of the prediction's variance beyond "
        f"{held}. It shows an association: the model may use something that goes with the concept. "
        "The robust p allows a prediction curved in the outcome and errors of unequal variance.",
        *unclear,
        f"Significant: {'both p' if result.robust else 'p'} < {result.alpha:g} in every fold.",
    ]


def _effects(
    result: OodResults | PartialR2Results, title: str, columns: Columns, untested: str
) -> tuple[list[TextTable], list[str]]:
    """The tables by fold and by class, and the verdicts that are neither a yes nor a no."""
    verdicts = judged(result)
    open_ = dict.fromkeys([*MUTE, Verdict.INCONCLUSIVE], "cannot tell")
    unclear = verdicts["kind"].map(open_ | {Verdict.NOT_TESTED: untested}).dropna()
    words = verdicts["significant"].map({True: "yes", False: "no"}).to_dict() | unclear.to_dict()
    rows = []
    for row in result.to_frame().to_dict("records"):
        word = words.pop(row["concept"], "")  # Name and decision stand by the first fold only.
        cells = [form(row) for form in columns.values()]
        rows.append([row["concept"] * bool(word), row["fold"], *cells, word])
    tables = [
        TextTable(rows, ["Concept", "Fold", *columns, "Significant"], title=title, align="ll")
    ]
    if (classes := result.by_class) is not None:
        classes["class"] += classes["fold"].str.removeprefix("classes").str.replace(" ", ", fold ")
        rows = [
            [row["concept"], row["class"], *(form(row) for form in columns.values())]
            for row in classes[classes["reason"] == ""].to_dict("records")
        ]
        headers = ["Concept", "Class", *columns]
        tables.append(TextTable(rows, headers, title="Each class against the rest", align="ll"))
    return tables, [f"{name}: {verdicts['verdict'][name]}" for name in unclear.index]


def _validation(result: ValidationResults) -> tuple[list[TextTable], list[str]]:
    sources = zip(result.methods, result.layers, result.n_folds, strict=True)
    facts: list[tuple[str, object]] = [
        (f"Ranked by {method}", f"in {layer!r}" + f", mean of {folds} results" * (folds > 1))
        for method, layer, folds in sources
    ]
    facts.append(("Balanced by", "weights") if result.seed is None else ("Seed", result.seed))
    tests = {"ood": f"OOD, delta {result.ood and result.ood.metric}", "partial_r2": "Partial R²"}
    rows, guide = [], []
    for row in result.to_frame().to_dict("records"):
        scores = [(row[f"importance_{name}"], row[f"rank_{name}"]) for name in result.methods]
        ranked = ["n/a" if pd.isna(x) else f"{text.share(x)} ({rank:.0f})" for x, rank in scores]
        size = (
            text.effect(row["effect"], "+") if row["test"] == "ood" else text.share(row["effect"])
        )
        word = "n/a" if pd.isna(row["pvalue"]) else "yes" if row["significant"] else "no"
        found = [tests.get(row["test"], "none"), f"{row['n']:,}", size, text.pvalue(row["pvalue"])]
        rows.append([row["concept"], *ranked, *found, word])
        lacks = bool(row["reason"]) and row["test"] == "partial_r2"
        guide.append(
            f"{row['concept']}: {row['verdict']}" + f" No OOD test ({row['reason']})." * lacks
        )
    headers = ["Concept", *result.methods, "Test", "n", "Effect", "p", "Significant"]
    title = f"Importance (rank) in {quoted(dict.fromkeys(result.layers))}, and test"
    table = TextTable(rows, headers, title=title, align=f"l{'r' * len(result.methods)}l")
    is_joint = result.partial_r2 is not None and result.partial_r2.joint
    return [text.settings_table("Validation of the top concepts", result, facts), table], [
        *guide,
        "",
        "The effect is the mean over the folds, and p the largest. Significant: "
        f"p < {result.alpha:g} in every fold"
        + (", and always in the joint partial-R² test." if is_joint else f". {_ALSO_HARDER}")
        + " Only ICON gives shares of variance: between methods, compare the ranks."
        * (len(result.methods) > 1),
    ]
