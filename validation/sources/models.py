"""The two audited models: the skin study's CNN, and a linear head on DINOv2's embedding."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import icon_stats
from validation.skin import network
from validation.skin.data import DIAGNOSES, Split
from validation.training import predict
from validation.workspace import Workspace


class Cnn:
    """Its layer is the one of 128 units, the first after the convolutions."""

    def __init__(
        self, space: Workspace, epochs: int, name: str, train: Split, weights: pd.Series | None
    ) -> None:
        name = f"{name}/epochs{epochs}-{'plain' if weights is None else 'weighted'}"
        work = partial(network.train, train, epochs, weights)
        self.model = space.network(name, network.build(), work)

    def layer(self, split: Split) -> np.ndarray:
        images = torch.from_numpy(split.images)
        return np.array(
            icon_stats.capture(self.model, images, "hidden1", batch_size=128)["hidden1"]
        )

    def log_odds(self, split: Split, eraser: icon_stats.Eraser | None = None) -> np.ndarray:
        with nullcontext() if eraser is None else eraser.attach(self.model, "hidden1"):
            scores = predict(self.model, torch.from_numpy(split.images)).double().softmax(dim=1)
        return logit(scores[:, DIAGNOSES.index("mel")].numpy().clip(1e-300))


class LinearHead:
    """Its layer is the embedding, which does not depend on the training."""

    def __init__(
        self, embeddings: np.ndarray, name: str, train: Split, weights: pd.Series | None
    ) -> None:
        self.embeddings = embeddings
        self.scaler = StandardScaler().fit(self.layer(train))
        self.head = LogisticRegression(max_iter=2000).fit(
            self.scaler.transform(self.layer(train)), train.table["melanoma"], weights
        )

    def layer(self, split: Split) -> np.ndarray:
        return self.embeddings[split.table["position"]]

    def log_odds(self, split: Split, eraser: icon_stats.Eraser | None = None) -> np.ndarray:
        values = self.layer(split) if eraser is None else eraser.transform(self.layer(split))
        return self.head.decision_function(self.scaler.transform(values))
