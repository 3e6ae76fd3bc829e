"""The FCON 1000 cohort, and a dense network on its FreeSurfer measures."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import icon_stats
from validation.training import Loss, keep_best, run_epochs
from validation.workspace import find_data

LAYERS = {"input": "input", "L-2": "hidden1", "L-1": "hidden2", "output": "output"}
_CONCEPTS = {
    "age": "age",
    "sex": "sex",
    "site": "site",
    "SurfaceHoles": "surface_holes",
    "EstimatedTotalIntraCranialVol": "head_size",
}
# What restates a concept must not be an input: the audit would be circular.
_RESTATED = "SurfaceHoles|eTIV|avg_en"


@dataclass(frozen=True)
class Cohort:
    """Standardised measures (n, p) and the concepts, whose index is the row of the measures."""

    measures: Tensor
    development: pd.DataFrame
    held_out: pd.DataFrame

    def inputs(self, people: pd.DataFrame) -> Tensor:
        return self.measures[people.index.tolist()]


def load() -> Cohort:
    """Split the cohort at random into halves, and scale the measures by the first."""
    source = "data/fcon1000.csv in GitHub's predictive-clinical-neuroscience/PCNtoolkit-demo"
    table = icon_stats.read_table(find_data("fcon1000/fcon1000.csv", source))
    concepts = table[list(_CONCEPTS)].rename(columns=_CONCEPTS)
    development = concepts.sample(frac=0.5, random_state=0).sort_index()
    measures = table.drop(columns=["sub_id", *_CONCEPTS])
    measures = measures.loc[:, ~measures.columns.str.contains(_RESTATED)].astype(float)
    seen = measures.loc[development.index]
    measures = ((measures - seen.mean()) / seen.std()).loc[:, seen.std() > 0]
    print(f"{len(table)} people, {len(development)} for training; {measures.shape[1]} measures")
    inputs = torch.tensor(measures.to_numpy(np.float32))
    return Cohort(inputs, development, concepts.drop(index=development.index))


def build(cohort: Cohort) -> nn.Sequential:
    """Dense layers of 64, 32 and one unit."""
    return nn.Sequential(
        OrderedDict(
            dropout=nn.Dropout(0.2),
            hidden1=nn.Sequential(nn.Linear(cohort.measures.shape[1], 64), nn.ReLU()),
            hidden2=nn.Sequential(nn.Linear(64, 32), nn.ReLU()),
            head=nn.Linear(32, 1),
        )
    )


def train(
    cohort: Cohort,
    target: "pd.Series[float]",
    loss: Loss,
    *,
    fold: int,
    epochs: int,
    watch: Callable[[int, nn.Module], None] = lambda epoch, model: None,
) -> nn.Sequential:
    """Train on four fifths of the people in ``target``, and stop early on the fifth ``fold``.

    ``watch`` sees the network before training and after each epoch.
    """
    torch.manual_seed(fold)
    model = build(cohort)
    inputs = cohort.inputs(target.to_frame())
    targets = torch.tensor(target.to_numpy(np.float32))[:, None]
    stopping = torch.from_numpy(np.random.default_rng(0).permutation(len(target)) % 5 == fold % 5)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0.1, fused=True)

    def watched() -> Iterator[int]:
        watch(0, model)
        data = inputs[~stopping], targets[~stopping]
        for epoch in run_epochs(model, data, loss, optimizer, epochs=epochs, batch_size=32):
            watch(epoch, model)
            yield epoch

    keep_best(model, watched(), (inputs[stopping], targets[stopping]), loss)
    return model
