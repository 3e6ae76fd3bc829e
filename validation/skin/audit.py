"""Score the planted artefacts in one network on one test set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
import torch
from sklearn.metrics import balanced_accuracy_score
from torch import nn

import icon_stats
from validation.methods import BASELINES, ICON, PLAIN, TRUTH
from validation.skin.data import DIAGNOSES, Split
from validation.skin.network import BLOCKS, HEAD, build, labels, train
from validation.skin.truth import true_share
from validation.training import predict
from validation.workspace import Workspace

METHODS = {name: BASELINES[name] for name in ("probe", "cav_classic", "cav_signal")}
_MELANOMA = DIAGNOSES.index("mel")


def _capture(model: nn.Module, split: Split, layers: Mapping[str, str], **options: Any) -> Any:
    pool = {name: "spatial" for name in layers if name in BLOCKS}
    images = torch.from_numpy(split.images)
    return icon_stats.capture(model, images, layers, pool=pool, batch_size=128, **options)


def _concepts(split: Split) -> pd.DataFrame:
    return split.table.filter(["lesion_id", "dx", "age", "sex", "vignette", "timestamp"])


def _baselines(model: nn.Module, split: Split, layers: Mapping[str, str]) -> pd.DataFrame:
    store = _capture(model, split, layers, gradients=_MELANOMA)
    # A CAV needs a binary concept: one for each diagnosis, as in the paper, and age in halves.
    concepts = pd.get_dummies(_concepts(split), columns=["dx"], dtype=int)
    comparison = icon_stats.compare(
        store,
        concepts,
        methods=list(METHODS),
        gradients=store.gradients[str(_MELANOMA)],
        binarize=True,
        cluster="lesion_id",
        seed=0,
    )
    return pd.concat({title: comparison.importance[name] for name, title in METHODS.items()})


@dataclass(frozen=True)
class Study:
    """The two splits, and the networks trained on them."""

    space: Workspace
    train: Split
    test: Split
    epochs: int
    _clean: dict[Any, Any] = field(default_factory=dict, repr=False)

    def _folder(self, k: int) -> str:
        return f"k{k}-epochs{self.epochs}"

    def network(self, k: int) -> nn.Module:
        """The network that saw the vignette on ``k`` percent of its melanomas."""
        return self.space.network(
            f"{self._folder(k)}/weights", build(), lambda: train(self.train.planted(k), self.epochs)
        )

    def accuracy(self, k: int, rate: int) -> float:
        """Balanced accuracy with the vignette on ``rate`` percent of the test melanomas."""
        logits = predict(self.network(k), torch.from_numpy(self.test.planted(rate).images))
        return float(balanced_accuracy_score(labels(self.test), logits.argmax(dim=1)))

    def audit(
        self,
        k: int,
        vignette: int,
        timestamp: int = 0,
        *,
        all_layers: bool = False,
        baselines: bool = True,
    ) -> tuple[pd.DataFrame, icon_stats.IconResults]:
        """Every method's scores, indexed by (method, concept), and ICON's own result.

        The true effect is that of the timestamp if there is one, else that of the vignette.
        """
        model, layers = self.network(k), BLOCKS | HEAD if all_layers else HEAD
        split = self.test.planted(vignette, timestamp)
        store = _capture(model, split, layers)
        result = icon_stats.fit(store, _concepts(split), "dx", cluster="lesion_id", **PLAIN)

        artefact = "timestamp" if timestamp else "vignette"
        key = k, vignette if timestamp else 0, all_layers
        if key not in self._clean:
            self._clean.clear()
            self._clean[key] = _capture(model, self.test.planted(key[1]), layers)
        clean = self._clean[key]
        carriers = split.table[artefact]
        truth = {name: true_share(store[name], clean[name], carriers) for name in layers}
        scores = pd.concat({TRUTH: pd.DataFrame(truth, [artefact]), ICON: result.importance})
        if baselines:
            name = f"{self._folder(k)}/baselines-v{vignette}-t{timestamp}-layers{len(layers)}"
            others = self.space.frame(name, partial(_baselines, model, split, layers))
            scores = pd.concat([scores, others])
        return scores.rename_axis(["method", "concept"]), result
