"""A small CNN that tells the seven diagnoses apart."""

from collections import OrderedDict
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from validation.skin.data import DIAGNOSES, HEIGHT, WIDTH, Split
from validation.training import FromBytes, Loss, run_epochs

HEAD = {"L-2": "hidden1", "L-1": "hidden2", "logits": "logits"}
BLOCKS = {f"block {i}": f"block{i}" for i in (1, 2, 3)}
_BATCH = 64


class RandomFlip(nn.Module):
    """In training, mirror each batch along either axis or both."""

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return images
        return images.flip([axis for axis in (1, 2) if torch.rand(()) < 0.5])


def build() -> nn.Sequential:
    """Three convolutional blocks, then dense layers of 128, 64 and 7 units."""
    modules: OrderedDict[str, nn.Module] = OrderedDict(flip=RandomFlip(), pixels=FromBytes())
    for i, (inputs, outputs, stride) in enumerate([(3, 16, 2), (16, 32, 1), (32, 64, 1)], 1):
        modules[f"block{i}"] = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        )
    modules["flatten"] = nn.Flatten()
    features = 64 * (HEIGHT // 16) * (WIDTH // 16)
    modules["hidden1"] = nn.Sequential(nn.Linear(features, 128), nn.ReLU())
    modules["hidden2"] = nn.Sequential(nn.Linear(128, 64), nn.ReLU())
    modules["logits"] = nn.Linear(64, len(DIAGNOSES))
    model = nn.Sequential(modules)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def labels(split: Split) -> Tensor:
    return torch.tensor(pd.Categorical(split.table["dx"], DIAGNOSES).codes, dtype=torch.long)


def _weighted_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Each row of ``targets`` holds its weight in the column of its class."""
    return cross_entropy(logits, targets, reduction="sum") / targets.sum()


def train(split: Split, epochs: int, weights: ArrayLike | None = None) -> nn.Sequential:
    """Train with classes weighted equally. One seed for all: networks differ by their data.

    ``weights``, one for each row, share out each class's weight among its rows.
    """
    torch.manual_seed(0)
    model = build()
    targets = labels(split)
    loss: Loss = partial(cross_entropy, weight=1 / targets.bincount(minlength=len(DIAGNOSES)))
    if weights is not None:
        targets = (
            one_hot(targets, len(DIAGNOSES))
            * torch.tensor(np.asarray(weights, np.float32))[:, None]
        )
        targets, loss = targets / targets.sum(dim=0).clamp(min=1e-12), _weighted_loss
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 2e-3, total_steps=epochs * (len(targets) // _BATCH)
    )
    data = torch.from_numpy(split.images), targets
    for _ in run_epochs(
        model, data, loss, optimizer, epochs=epochs, batch_size=_BATCH, schedule=schedule
    ):
        pass
    return model
