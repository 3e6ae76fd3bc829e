"""Score one trained network with every method, at every setting of the sweeps."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.metrics import balanced_accuracy_score

import icon_stats
from validation.methods import BASELINES, ICON, PLAIN, RAW
from validation.toybrains.graph import OUTCOME, Sample, best_accuracy, draw_concepts
from validation.toybrains.images import render
from validation.toybrains.network import LAYERS, Run, build, train
from validation.toybrains.truth import errors, true_importance
from validation.workspace import Workspace

Layers = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Setting:
    """How many images and concepts the methods get, and whether proxies come with their cause."""

    n: int = 500
    q: int = 30
    with_causes: bool = True

    @property
    def layers(self) -> list[str]:
        """The sweeps look at the last hidden layer alone."""
        return list(LAYERS) if (self.n, self.q) == (Setting.n, Setting.q) else ["L-1"]


def _capture(space: Workspace, run: Run, path: Path) -> None:
    model = space.network(f"{run.name}/weights", build(run), partial(train, run))
    images = torch.from_numpy(render(run.data()[2].attributes))
    icon_stats.capture(model, images, LAYERS, gradients=True, batch_size=128, out=path)


def _baselines(layers: Layers, gradients: Layers, table: pd.DataFrame) -> pd.DataFrame:
    comparison = icon_stats.compare(
        layers, table, OUTCOME, methods=list(BASELINES), gradients=gradients, seed=0
    )
    return pd.concat({BASELINES[name]: comparison.importance[name] for name in BASELINES})


def _scores(
    space: Workspace, name: str, layers: Layers, gradients: Layers, table: pd.DataFrame
) -> Iterator[tuple[str, pd.DataFrame]]:
    # ICON is cheap and is never cached, so a run always measures the present estimator.
    result = icon_stats.fit(layers, table, OUTCOME, **PLAIN)
    yield ICON, result.importance
    yield RAW, result.importance_raw
    baselines = space.frame(name, partial(_baselines, layers, gradients, table))
    for method in BASELINES.values():
        yield method, baselines.loc[[method]].droplevel(0)


def open_network(space: Workspace, run: Run) -> tuple[Layers, Layers, dict[str, pd.Series]]:
    """Each layer's gradients, its values, and each concept's true importance in it."""
    pool, _, test = run.data()
    store = icon_stats.open_store(space.file(f"{run.name}/store", partial(_capture, space, run)))
    layers = {name: np.asarray(store[name]) for name in LAYERS}
    gradients = {name: np.asarray(store.gradients["0"][name]) for name in LAYERS}
    return gradients, layers, {name: true_importance(layers[name], pool, test) for name in LAYERS}


def draw_inputs(
    run: Run, setting: Setting, pool: pd.DataFrame, test: Sample
) -> tuple[NDArray[np.int64], pd.DataFrame]:
    """The test rows that the methods get, and their concepts."""
    concepts = draw_concepts(pool, setting.q, run.rng(2), with_causes=setting.with_causes)
    rows = run.rng(3, setting.n).choice(run.n_test, setting.n, replace=False)
    return rows, test.table[[*concepts, OUTCOME]].iloc[rows].reset_index(drop=True)


def audit(space: Workspace, run: Run, settings: Sequence[Setting]) -> pd.DataFrame:
    """One row per setting, method, layer and concept, with its share and its error."""
    pool, _, test = run.data()
    gradients, layers, truth = open_network(space, run)

    parts = []
    for setting in settings:
        rows, concepts = draw_inputs(run, setting, pool, test)
        for method, scores in _scores(
            space,
            f"{run.name}/baselines-n{setting.n}-q{setting.q}-causes{setting.with_causes:d}",
            {name: layers[name][rows] for name in setting.layers},
            {name: gradients[name][rows] for name in setting.layers},
            concepts,
        ):
            parts += [
                errors(scores[name], truth[name]).assign(
                    method=method, layer=name, **asdict(setting)
                )
                for name in setting.layers
            ]
    table = pd.concat(parts).join(pool[["role", "r"]]).fillna({"role": "signal"})
    return table.reset_index(names="concept").assign(
        network=run.name,
        scenario=run.scenario,
        width=run.width,
        accuracy=balanced_accuracy_score(test.table[OUTCOME], layers["logit"].ravel() > 0),
        best_accuracy=best_accuracy(run.scenario),
    )
