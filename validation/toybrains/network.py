"""The paper's CNN, trained on one scenario."""

from collections import OrderedDict
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from validation.toybrains.graph import OUTCOME, Sample, make_pool, simulate
from validation.toybrains.images import SIZE, render
from validation.training import FromBytes, keep_best, run_epochs

# The paper's name for each audited layer, and the module that puts it out.
LAYERS = {"L-2": "hidden1", "L-1": "hidden2", "logit": "logit"}


@dataclass(frozen=True)
class Run:
    """Everything that determines one trained network."""

    scenario: int
    width: int
    seed: int
    epochs: int
    n_train: int = 5000
    n_test: int = 5000
    channels: int = 32

    @property
    def name(self) -> str:
        return "-".join(f"{field}{value}" for field, value in asdict(self).items())

    def rng(self, *purpose: int) -> np.random.Generator:
        """A stream of its own for each network and purpose."""
        return np.random.default_rng([self.scenario, self.width, self.seed, *purpose])

    def data(self) -> tuple[pd.DataFrame, Sample, Sample]:
        """The concept pool, the training split and the test split."""
        rng = self.rng(0)
        pool = make_pool(rng)
        train, test = (simulate(pool, self.scenario, n, rng) for n in (self.n_train, self.n_test))
        return pool, train, test


def build(run: Run) -> nn.Sequential:
    """Three convolutional blocks, then dense layers of ``width``, ``width / 4`` and one unit."""
    channels = [3, run.channels, 2 * run.channels, 4 * run.channels]
    modules: OrderedDict[str, nn.Module] = OrderedDict(pixels=FromBytes())
    for i in range(3):
        modules[f"block{i + 1}"] = nn.Sequential(
            nn.Conv2d(channels[i], channels[i + 1], 3, padding=1),
            nn.ReLU(inplace=True),
            nn.BatchNorm2d(channels[i + 1]),
            nn.MaxPool2d(2),
        )
    modules["flatten"] = nn.Flatten()
    modules["hidden1"] = nn.Sequential(
        nn.Linear(channels[3] * (SIZE // 8) ** 2, run.width), nn.ReLU()
    )
    modules["hidden2"] = nn.Sequential(nn.Linear(run.width, run.width // 4), nn.ReLU())
    modules["logit"] = nn.Linear(run.width // 4, 1)
    model = nn.Sequential(modules)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def train(run: Run) -> nn.Sequential:
    """Train on nine tenths of the training split and pick the epoch on the rest."""
    _, sample, _ = run.data()
    images = torch.from_numpy(render(sample.attributes))
    labels = torch.tensor(sample.table[[OUTCOME]].to_numpy(), dtype=torch.float32)
    torch.manual_seed(int(run.rng(1).integers(2**31)))
    model = build(run)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    cut = run.n_train * 9 // 10
    loss = binary_cross_entropy_with_logits
    epochs = run_epochs(
        model, (images[:cut], labels[:cut]), loss, optimizer, epochs=run.epochs, batch_size=128
    )
    losses = keep_best(model, epochs, (images[cut:], labels[cut:]), loss)
    print("  validation loss by epoch:", *(f"{value:.3f}" for value in losses), flush=True)
    return model
