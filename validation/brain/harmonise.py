"""Take the site out of FCON 1000's measures with `erase` and with ComBat, on held-out people."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import icon_stats
from validation.brain import cohort
from validation.workspace import Workspace

Rows = tuple[Any, pd.DataFrame]
_KEPT = ["age", "sex"]


def versions(old: Rows, new: Rows) -> Iterator[tuple[str, list[Any]]]:
    """The measures of both sets of people under each method, which learns from the first alone."""
    from neuroHarmonize import harmonizationApply, harmonizationLearn

    yield "untouched", [old[0], new[0]]
    blind, careful = (icon_stats.erase(*old, "site", keep=keep) for keep in ((), _KEPT))
    yield "erase, nothing kept", [blind.transform(values) for values, _ in (old, new)]
    yield "erase, age and sex kept", [careful.transform(values) for values, _ in (old, new)]
    yield "erase, age and sex kept, with labels", [careful.transform(*rows) for rows in (old, new)]
    # ComBat needs every covariate again for new people, and so the very age that is predicted.
    for name, columns in {"ComBat": ["site"], "ComBat, with age and sex": ["site", *_KEPT]}.items():
        tables = [rows[1][columns].rename(columns={"site": "SITE"}) for rows in (old, new)]
        with np.errstate(divide="ignore"):
            model, harmonised = harmonizationLearn(old[0], tables[0])
        # It treats each row by itself, but fails unless every site is present.
        everyone = harmonizationApply(np.vstack([old[0], new[0]]), pd.concat(tables), model)
        yield name, [harmonised, everyone[len(harmonised) :]]


def score(old: Rows, new: Rows, trees: int) -> dict[str, float]:
    """Audit the new people, and predict them with models of the old ones."""
    shares = icon_stats.fit(new[0], new[1][["site", *_KEPT]]).unique["layer"]
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 4, 17)))
    probes = {
        "SVM": make_pipeline(StandardScaler(), SVC()),
        "forest": RandomForestClassifier(trees, random_state=0),
    }
    ages = ridge.fit(old[0], old[1]["age"]).predict(new[0])
    return {
        "site's unique share": shares["site"],
        "age MAE": np.abs(ages - new[1]["age"]).mean(),
    } | {
        f"site accuracy, {name}": probe.fit(old[0], old[1]["site"]).score(new[0], new[1]["site"])
        for name, probe in probes.items()
    }


def run(space: Workspace, people: cohort.Cohort, *, folds: int, trees: int) -> None:
    """Score each fold apart: pooled, the folds' errors in a site's mean would cancel."""
    table = pd.concat([people.development, people.held_out]).sort_index()
    table["site"] = table["site"].astype(str)
    measures, scores = people.inputs(table).double().numpy(), {}
    splits = StratifiedKFold(5, shuffle=True, random_state=0).split(table, table["site"])
    for fold, split in zip(range(folds), splits, strict=False):
        old, new = ((measures[rows], table.iloc[rows].reset_index(drop=True)) for rows in split)
        for name, (before, after) in versions(old, new):
            scores[name, fold] = score((before, old[1]), (after, new[1]), trees)
    means = pd.DataFrame(scores).T.groupby(level=0, sort=False).mean().rename_axis("method")
    change = 100 * (means / means.loc["untouched"] - 1).iloc[:, :2].add_suffix(", change in %")
    commonest = table["site"].value_counts(normalize=True).max()
    title = f"Means of {folds} folds; the commonest site has {commonest:.3f} of the people"
    space.write_table("harmonise", title, means.join(change))
