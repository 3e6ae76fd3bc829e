"""Experiment 3b: audit a brain-age network's layers and checkpoints, then test the findings."""

from copy import deepcopy
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.metrics import mean_absolute_error, r2_score
from torch import nn
from torch.nn.functional import mse_loss

import icon_stats
from validation.brain.cohort import LAYERS, Cohort, build, train
from validation.training import predict
from validation.workspace import Workspace

_CHECKPOINTS = (0, 1, 2, 4, 8, 16)
_AS_IN_THE_PAPER = {"reweight": False, "joint": False, "direct": False, "curved": False}
_AS_IN_THE_PAPER |= {"correction": "bonferroni", "ood_correction": None}
_TITLES = {"layers": "Layers of fold 1", "checkpoints": "Layer L-1 of fold 1 during training"}
_COLOURS = {
    "age": "#0072b2",
    "site": "#e69f00",
    "sex": "#cc79a7",
    "head_size": "#009e73",
    "surface_holes": "#56b4e9",
}


def _train_fold(cohort: Cohort, fold: int, epochs: int, path: Path) -> None:
    """Save the weights at each checkpoint, and last of all at the best epoch."""
    checkpoints = {}

    def watch(epoch: int, model: nn.Module) -> None:
        if epoch in _CHECKPOINTS:
            checkpoints[f"epoch {epoch}"] = deepcopy(model.state_dict())

    age = cohort.development["age"]
    standard = (age - age.mean()) / age.std()
    model = train(cohort, standard, mse_loss, fold=fold, epochs=epochs, watch=watch)
    torch.save({**checkpoints, "best": model.state_dict()}, path)


def _with_intervals(result: icon_stats.IconResults, probe: pd.DataFrame) -> pd.DataFrame:
    shares = result.importance.T.assign(**{"(unexplained)": result.unexplained})
    table = result.conf_int()
    table["share"], table["probe"] = shares.stack(), probe.T.stack()
    return table[["share", "lower", "upper", "probe"]]


def run(space: Workspace, cohort: Cohort, *, folds: int, epochs: int, n_boot: int) -> None:
    """Train the folds, audit each on the held-out half, and write the tables and the figure."""
    people, inputs, model = cohort.held_out, cohort.inputs(cohort.held_out), build(cohort)
    people, age = people.reset_index(drop=True), cohort.development["age"]
    weights, comparisons, predictions = [], [], {}
    for fold in range(folds):
        path = space.file(
            f"age-{fold}-epochs{epochs}.pt", partial(_train_fold, cohort, fold, epochs)
        )
        weights.append(torch.load(path, weights_only=True))
        model.load_state_dict(weights[-1]["best"])
        predictions[f"fold {fold + 1}"] = (
            predict(model, inputs)[:, 0].numpy() * age.std() + age.mean()
        )
        store = icon_stats.capture(model, inputs, LAYERS, batch_size=1024)
        comparisons.append(
            icon_stats.compare(store, people, "age", methods=["icon", "probe"], seed=0)
        )

    accuracy = pd.DataFrame(predictions).apply(
        lambda predicted: pd.Series(
            {
                "MAE": mean_absolute_error(people["age"], predicted),
                "R2": r2_score(people["age"], predicted),
            }
        )
    )
    space.write_table("age-accuracy", "Age in held-out people", accuracy.T.agg(["mean", "std"]))
    means = {
        method: pd.concat([each.importance[method] for each in comparisons])
        .groupby(level=0, sort=False)
        .mean()
        for method in ("icon", "probe")
    }
    space.write_table(
        "age-layers", "Mean over folds", pd.concat(means, names=["method", "concept"])
    )

    model.load_state_dict(weights[0]["best"])
    layers = icon_stats.capture(model, inputs, LAYERS, batch_size=1024)
    training = icon_stats.capture(
        model, inputs, LAYERS["L-1"], checkpoints=weights[0], batch_size=1024
    )
    views = {
        "layers": (layers, comparisons[0]),
        "checkpoints": (
            training,
            icon_stats.compare(training, people, "age", methods="probe", seed=0),
        ),
    }
    figure = Figure((10.5, 9), layout="constrained")
    for part, (name, (store, comparison)) in zip(
        figure.subfigures(2, squeeze=False).flat, views.items(), strict=True
    ):
        result = icon_stats.fit(store, people, "age", n_boot=n_boot, seed=0)
        probe = comparison.importance["probe"]
        space.write_table(f"age-fold1-{name}", _TITLES[name], _with_intervals(result, probe))
        left, right = part.subplots(1, 2)
        icon_stats.plots.across_layers(result, colors=_COLOURS, ax=left)
        left.set_title("ICON", loc="left")
        icon_stats.plots.side_by_side({"probe": probe}, colors=_COLOURS, ax=[right])
        part.suptitle(_TITLES[name], fontweight="bold")
    space.write_figure("age", figure)

    validation = icon_stats.validate(
        comparisons,
        people.assign(**predictions),
        prediction=list(predictions),
        seed=0,
        **_AS_IN_THE_PAPER,
    )
    print(validation.summary())
    table = validation.to_frame().set_index("concept").drop(columns=["verdict", "reason"])
    space.write_table("age-validation", "The paper's Table 1", table)
