"""The summary of `subgroups`."""

import pandas as pd

from icon_stats.display.text import Summary, TextTable, effect, interval, pvalue, settings_table
from icon_stats.display.wording import confidence
from icon_stats.performance.result import ALL, SubgroupResults
from icon_stats.scoring.metric_names import METRIC_NAMES

_GUIDES = {
    "bias": "Bias is the mean of prediction less outcome.",
    "brier": "The Brier score also changes with a level's prevalence.",
    "calibration_intercept": "The calibration intercept is 0 if the mean risk is right, and "
    "positive if it is too low.",
    "calibration_slope": "The calibration slope is 1 if risks are right, and less if they are too "
    "extreme.",
}


def summarise_subgroups(result: SubgroupResults) -> Summary:
    """A table for each concept, then the pooled and within-level rankings."""
    table, within = result.to_frame(), result.within
    facts = [("Resamples", f"{result.n_boot:,}"), ("Correction", result.correction or "none")]
    tables = [settings_table("Performance by subgroup", result, [*facts, ("Seed", result.seed)])]
    folds, events = int(table["fold"].nunique() > 1), int(table["events"].notna().any())
    ends = f"{confidence(result.alpha)} CI"
    for by, part in table.groupby("by", sort=False):
        rows = [
            [
                METRIC_NAMES[row["metric"]] * (row["level"] == ALL),
                *[row["fold"] * (row["level"] == ALL)] * folds,
                row["level"],
                f"{row['n']:,}",
                *[f"{row['events']:,.0f}"] * events,
                effect(row["estimate"], digits=3),
                interval(row["lower"], row["upper"]),
                "" if pd.isna(row["pvalue"]) else pvalue(row["pvalue_adj"]),
                "*" * (row["pvalue_adj"] < result.alpha) or row["reason"].partition(":")[0],
            ]
            for row in part.to_dict("records")
        ]
        headers = ["Metric", *["Fold"] * folds, "Level", "n", *["Events"] * events, "Estimate"]
        align = "l" * (2 + folds) + "r" * (4 + events) + "l"
        tables.append(TextTable(rows, [*headers, ends, "p", ""], title=f"By {by}", align=align))
    guide = [
        f"p tests a level against the others; * marks p < {result.alpha:g}. A difference may come "
        "from the model or from the people: some cases are harder for any model.",
        *(text for name, text in _GUIDES.items() if name in set(table["metric"])),
        *(f"{why.capitalize()}." for why in table["reason"].unique() if ":" in why),
    ]
    if len(within):
        rows = [
            [
                row["by"],
                *[row["fold"]] * folds,
                *(effect(row[key], digits=3) for key in ("pooled", "within")),
                f"{row['gap']:+z.3f}" if pd.notna(row["gap"]) else "n/a",
                f"{row['lower']:z.3f} to {row['upper']:z.3f}" if pd.notna(row["lower"]) else "n/a",
            ]
            for row in within.to_dict("records")
        ]
        name = METRIC_NAMES[within["metric"].iloc[0]]
        headers = ["Concept", *["Fold"] * folds, "Pooled", "Within", "Gap", ends]
        tables.append(TextTable(rows, headers, title=f"The {name}, pooled and within levels"))
        guide.append(
            f"The within-level {name} compares only rows of the same level. The gap is what the "
            "model gains from telling the levels apart."
        )
    if result.by_class is not None:
        guide.append("The AUC is the mean over the classes that a level has. by_class has each.")
    return Summary(tables, result.notes, guide=guide)
