"""An audit in a few sentences and one table, for the terminal and for the report."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from icon_stats._util.errors import arg, call, phrase, quoted
from icon_stats.auditing.result import Audit
from icon_stats.display.text import (
    Summary,
    TextTable,
    confidence,
    count,
    layer_name,
    percent,
    settings_table,
    share_with_interval,
    size,
)
from icon_stats.reliance.verdicts import AuditVerdict, Status
from icon_stats.scoring.metrics import METRIC_NAMES

_MOST_CONCERNS, _MOST_NAMED = 10, 8
HEADLINE = ["auc", "concordance", "mae", "mean", "error", "sensitivity", "specificity", "bias"]
HEADLINE += ["observed_expected", "calibration_intercept", "calibration_slope"]


def summarise(result: Audit) -> Summary:
    """The findings, the numbers, and the next step."""
    lead = [headline(result)]
    for title, sentences in findings(result).items():
        lead += [
            "",
            *([f"{title}: {sentences[0]}"] if len(sentences) == 1 else [title, *sentences]),
        ]
    table = label_table(result) if result.labels else evidence_table(result)
    facts = {"Clustered by": result.fit.settings["cluster"], "Seed": result.seed}
    return Summary(
        [settings_table("Audit", result, facts.items()), table],
        result.notes,
        guide=table_guide(result),
        lead=lead,
        closing=f"Next: {next_step(result)}",
    )


def has_layers(result: Audit) -> bool:
    """Whether layers were audited beside the prediction."""
    return bool(result.evidence["layer"].ne("").any())


def headline(result: Audit) -> str:
    counts = Counter(result.evidence["status"])
    parts = [
        count(counts[status], "concern")
        if status is Status.CONCERN
        else f"{counts[status]} {status}"
        for status in Status
        if status in counts
    ]
    what = f"{len(result.labels)} labels" if result.labels else result.outcome
    return (
        f"{'Passed' if result.passed else 'Not passed'}: {', '.join(parts)}, in the audit of "
        f"{what} on {count(result.nobs, 'row')}."
    )


def findings(result: Audit) -> dict[str, list[str]]:
    """Under each heading that applies, its sentences."""
    table = result.to_frame()
    names = table["concept"] + (" for " + table["label"] if result.labels else "")
    table = table.assign(name=names)
    concerns, open_, allowed, clear = (table[table["status"] == status] for status in Status)
    found = {"Concerns": list(_listed(concerns)), "Undecided": list(_listed(open_))}
    found["Allowed"] = [_named(allowed, result)] * bool(len(allowed))
    if len(clear):
        found["Clear"] = [
            f"{_named(clear, result)} No size above {percent(result.margin)} fits the data."
        ]
    if result.labels:
        needed = open_["rows_needed"].max()
        more = f" About {needed:,.0f} independent rows would settle them." * bool(pd.notna(needed))
        found["Undecided"] = [_named(open_, result) + more] * bool(len(open_))
        found["Concerns"][:0] = [_named(concerns, result)] * (len(concerns) > _MOST_CONCERNS)
    found["Performance"] = list(_performance(result))
    found["Unexplained"] = [_unexplained(result)] if has_layers(result) else []
    return {title: sentences for title, sentences in found.items() if sentences}


def _listed(table: pd.DataFrame) -> Iterator[str]:
    for at, row in enumerate(table.head(_MOST_CONCERNS).to_dict("records"), 1):
        yield f"{at}. " * (len(table) > 1) + f"{row['name']}. {row['finding']}"
    if len(table) > _MOST_CONCERNS:
        yield f"The table has {len(table) - _MOST_CONCERNS} more."


def _named(table: pd.DataFrame, result: Audit) -> str:
    if not result.labels:
        return f"{quoted(table['concept'], _MOST_NAMED)}."
    counts = table["concept"].value_counts()
    parts = [f"{name!r} for {count(int(number), 'label')}" for name, number in counts.items()]
    return ", ".join(parts[:_MOST_NAMED]) + ", and more" * (len(parts) > _MOST_NAMED) + "."


def _performance(result: Audit) -> Iterator[str]:
    """The figures of all rows together."""
    if result.subgroups is None:
        return
    table = result.subgroups.overall
    if result.labels:
        table = table[table["metric"] == table["metric"].iloc[0]]
    elif "label" in table:
        table = table[table["label"] == result.outcome]
    key, ends = "label" if result.labels else "metric", ["estimate", "lower", "upper"]
    means = (
        table[table["metric"].isin(HEADLINE)]
        .groupby(key, sort=False)[ends]
        .mean()
        .dropna(subset="estimate")
    )
    if result.labels:
        low, high = (
            f"{size(means['estimate'][str(at)], 0.5)} ({at})"
            for at in (means["estimate"].idxmin(), means["estimate"].idxmax())
        )
        yield f"The {METRIC_NAMES[table['metric'].iloc[0]]} runs from {low} to {high}."
    else:
        yield (
            ", ".join(f"{METRIC_NAMES[str(k)]} {_with_limits(*row)}" for k, row in means.iterrows())
            + "."
        )


def _with_limits(estimate: float, lower: float, upper: float, typical: float | None = None) -> str:
    typical = max(abs(estimate), upper - lower) if typical is None else typical
    limits = f" ({size(lower, typical)} to {size(upper, typical)})" * bool(pd.notna(lower))
    return size(estimate, typical) + limits


def _unexplained(result: Audit) -> str:
    found, layer = result.exploration, main_layer(result)
    text = f"The concepts leave {percent(result.fit.unexplained[layer])} of {layer_name(layer)}"
    if found is None:
        return f"{text}."
    if not found.repeating:
        return f"{text}, and no unnamed pattern in it repeats in two halves of the data."
    total = percent(min(found.shares[list(found.repeating)].sum() / found.unexplained, 1))
    return f"{text}, with {total} of that in {count(len(found.repeating), 'unnamed pattern')}."


def main_layer(result: Audit) -> str:
    """The layer that was explored: by default the last hidden one."""
    tests = result.validation or next(iter(result._validations.values()), None)
    return str(result.fit.layers.index[-1]) if tests is None else tests.layers[0]


def next_step(result: Audit) -> str:
    table = result.to_frame()
    concerns, open_ = (table[table["status"] == s] for s in (Status.CONCERN, Status.UNDECIDED))
    if len(concerns):
        name = concerns["concept"].iloc[0]
        if concerns["kind"].iloc[0] == AuditVerdict.UNEVEN:
            return f"see in the subgroups for whom the model does worse by {name!r}, and report it."
        return (
            f"a table shows association, not use. If {name!r} is an input that the model may use, "
            f"or a measure of severity, name it in {arg('allowed')}. Otherwise change it in the "
            f"model's inputs with {call('intervene')}, or see with {call('transfer')} what it "
            "costs in another cohort."
        )
    if pd.notna(needed := open_["rows_needed"].max()):
        return f"undecided is no all-clear. Audit again on about {needed:,.0f} independent rows."
    if len(open_):
        detail = phrase("evidence['detail']", r="evidence$detail", shell="The column detail")
        return f"undecided is no all-clear, and more such rows would not help. {detail} says why."
    return (
        "only the concepts supplied were tested, in these rows. Check another cohort with "
        f"{call('transfer')}."
    )


def evidence_table(result: Audit) -> TextTable:
    """Each concept's status and numbers."""
    table = result.to_frame()
    cells: dict[str, Any] = {"Label": table["label"]} if result.labels else {}
    cells |= {"Concept": table["concept"], "Status": table["status"]}
    cells["Size"] = map(
        share_with_interval, table["size"], table["size_lower"], table["size_upper"]
    )
    if table["harm"].notna().any():
        typical = table["performance"].fillna(0.5)
        limits = table["harm"], table["harm_lower"], table["harm_upper"]
        cells[f"Harm: {result.metric} worse by"] = map(_with_limits, *limits, typical)
    if table["flips"].notna().any():
        cells["Flips"] = map(share_with_interval, table["flips"])
    if has_layers(result):
        cells["Largest share"] = table["share"].map(share_with_interval) + " of " + table["layer"]
    return TextTable(list(zip(*cells.values(), strict=True)), list(cells), align="l" * len(cells))


def label_table(result: Audit) -> TextTable:
    """Labels by concepts: each status with its size."""
    table = result.to_frame()
    words = table["status"].mask(table["kind"] == AuditVerdict.UNEVEN, "uneven")
    table["cell"] = words + " " + table["size"].map(share_with_interval)
    grid = table.pivot(index="label", columns="concept", values="cell")
    grid = grid.loc[list(result.labels), table["concept"].unique()]
    return TextTable(
        grid.reset_index().to_numpy().tolist(), ["Label", *grid], align="l" * (1 + grid.shape[1])
    )


def table_guide(result: Audit) -> list[str]:
    """What the numbers mean, and what was assumed."""
    table, what = result.evidence, result.outcome if result.scale == "score" else "the prediction"
    fixed = "labels" if result.labels else result.outcome
    text = f"Size: the part of the variance of {what} that goes with the concept"
    if result.prognostic:
        text += (
            f". The outcome is taken to come after the prediction ({arg('prognostic', True)}), so "
            "it is not held fixed"
        )
    elif result.scale != "score":
        text += (
            f", among rows with the same {fixed}, which is taken to be known by the time of the "
            f"prediction ({arg('prognostic', False)})"
        )
    text += f". The other concepts are held fixed, and the margin is {percent(result.margin)}."
    if not result.labels:
        text += (
            f" Harm: how much worse the {result.metric} gets when each row has another's value of "
            "the concept." * bool(table["harm"].notna().any())
        )
        text += " Flips: the decisions that change then." * bool(table["flips"].notna().any())
        text += " Largest share: of any layer's variance." * has_layers(result)
    return [f"{text} Brackets hold {confidence(result.alpha)} intervals."]


def reasons_table(result: Audit) -> TextTable:
    """Every finding on each concept."""
    table = result.to_frame()[[*["label"] * bool(result.labels), "concept", "verdict", "detail"]]
    headers = [name.capitalize() for name in table.columns]
    return TextTable(table.to_numpy().tolist(), headers, align="l" * len(headers))
