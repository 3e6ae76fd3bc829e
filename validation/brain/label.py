"""Experiment 3a: a simulated label that depends on sex alone, before and after balancing."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import icon_stats
from validation.brain.cohort import LAYERS, Cohort, build, train
from validation.training import predict
from validation.workspace import Workspace

CORRELATIONS = (0.25, 0.6)


def with_label(people: pd.DataFrame, r: float, rng: np.random.Generator) -> pd.DataFrame:
    """Add a label that copies sex with probability ``r``, and is otherwise drawn blindly."""
    blind = rng.random(len(people)) < people["sex"].mean()
    return people.assign(
        label=np.where(rng.random(len(people)) < r, people["sex"], blind).astype(int)
    )


def _replicate(
    space: Workspace, cohort: Cohort, r: float, draw: int, epochs: int
) -> dict[str, float]:
    rng = np.random.default_rng([round(100 * r), draw])
    development = with_label(cohort.development, r, rng)
    people = with_label(cohort.held_out, r, rng)
    balance = partial(icon_stats.balance, development, outcome="label", concept="sex", seed=draw)
    # The twin has the balanced sample's size and keeps the correlation: a control for lost data.
    samples = {"all": development, "twin": balance(twin=True), "balanced": balance()}

    row: dict[str, float] = {"balanced n": len(samples["balanced"])}
    inputs, models = cohort.inputs(people), dict[str, nn.Module]()
    for name, sample in samples.items():
        models[name] = space.network(
            f"label-r{r}-{draw}-{name}-epochs{epochs}",
            build(cohort),
            partial(
                train,
                cohort,
                sample["label"],
                binary_cross_entropy_with_logits,
                fold=draw,
                epochs=epochs,
            ),
        )
        predicted = predict(models[name], inputs)[:, 0].numpy() > 0
        row[f"accuracy, {name}"] = balanced_accuracy_score(people["label"], predicted)

    store = icon_stats.capture(models["all"], inputs, LAYERS["output"], batch_size=1024)
    table = people.reset_index(drop=True)
    comparison = icon_stats.compare(store, table, "label", methods=["icon", "probe"], seed=0)
    for method in comparison.methods:
        for concept, score in comparison.importance[method]["output"].items():
            row[f"{method}, {concept}"] = score
    # Head size lies on the path from sex to the measures, and takes the credit where it is given.
    shares = icon_stats.fit(store, table.drop(columns="head_size"), "label").importance["output"]
    return row | {f"icon without head_size, {name}": shares[name] for name in ("sex", "label")}


def run(space: Workspace, cohort: Cohort, *, draws: int, epochs: int) -> None:
    """Draw the label several times at each strength, and write the mean and the spread."""
    tables = {
        f"r = {r}": pd.DataFrame(
            [_replicate(space, cohort, r, draw, epochs) for draw in range(draws)]
        )
        for r in CORRELATIONS
    }
    summary = pd.concat({name: table.agg(["mean", "std"]) for name, table in tables.items()})
    space.write_table(
        "label", f"A label drawn from sex, {draws} times; scores at the output", summary.T
    )
