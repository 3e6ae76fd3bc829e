"""Repair the networks that learnt the vignette: by erasing it, and by retraining."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

import icon_stats
from validation.skin.audit import Study
from validation.skin.data import DIAGNOSES, Split
from validation.skin.network import build, train
from validation.training import predict

LAYERS = {"block 3": "flatten", "L-2": "hidden1", "block 3, pooled": "block3"}
CASES = [(40, 0), (90, 0), (40, 1), (90, 1)]
"""The percentages of the melanomas, and of the other images, that have the vignette in training."""


def _aucs(model: nn.Module, tests: dict[str, Split]) -> dict[str, float]:
    found = {}
    for name, split in tests.items():
        scores = predict(model, torch.from_numpy(split.images)).double().softmax(dim=1)
        found[name] = roc_auc_score(split.table["dx"] == "mel", scores[:, DIAGNOSES.index("mel")])
    return found


def _erased(model: nn.Module, split: Split, tests: dict[str, Split]) -> Iterator[tuple[str, Any]]:
    """Each eraser is fitted on the training images."""
    images, pool = torch.from_numpy(split.images), {"block 3, pooled": "spatial"}
    store = icon_stats.capture(model, images, LAYERS, pool=pool, batch_size=128)
    for name, site in LAYERS.items():
        for keep in ((), "dx"):
            eraser = icon_stats.erase(store[name], split.table, "vignette", keep=keep)
            with eraser.attach(model, site):
                yield f"erased at {name}, {keep or 'nothing'} kept", _aucs(model, tests)


def _on_sample(split: Split, epochs: int) -> nn.Module:
    table = split.table.assign(mel=split.table["dx"] == "mel")
    rows = icon_stats.balance(table, outcome="mel", concept="vignette").index
    print(f"balance keeps {len(rows)} images")
    # As many steps as the whole set gets.
    return train(Split(split.images[rows], table.loc[rows]), round(epochs * len(table) / len(rows)))


def _with_weights(split: Split, epochs: int) -> nn.Module:
    table = split.table.assign(mel=split.table["dx"] == "mel")
    return train(
        split, epochs, icon_stats.balance_weights(table, outcome="mel", concepts="vignette")
    )


def remedies(study: Study, k: int, others: int) -> pd.DataFrame:
    """Melanoma AUC on the test images: with the vignette on all but the melanomas, and on none."""
    tests = {"wrong class": study.test.on_others(100), "clean": study.test}
    split, folder = study.train.planted(k).on_others(others), f"k{k}-epochs{study.epochs}"

    def cached(name: str, work: Any) -> nn.Module:
        name = f"{folder}/others{others}-{name}"
        return study.space.network(name, build(), partial(work, split, study.epochs))

    model = cached("plain", train) if others else study.network(k)
    rows = {"untouched": _aucs(model, tests), **dict(_erased(model, split, tests))}
    for name, work in {"balance": _on_sample, "balance_weights": _with_weights}.items():
        try:
            rows[f"retrained with {name}"] = _aucs(cached(name, work), tests)
        except icon_stats.IconError as refusal:
            print(f"{name} refuses: {refusal}")
            rows[f"retrained with {name}"] = dict.fromkeys(tests, np.nan)
    return pd.DataFrame.from_dict(rows, orient="index")


def uses(study: Study, k: int) -> pd.DataFrame:
    """`erasure_test` on test images like those of training, for the vignette and for a coin."""
    model, old, new = study.network(k), study.train.planted(k or 40), study.test.planted(k or 40)
    coin = np.random.default_rng(0).integers(2, size=len(old.table))
    layer = icon_stats.capture(model, torch.from_numpy(old.images), "flatten", batch_size=128)
    # The layers before this one need not run again for every random direction.
    inputs, head, found = predict(model[:6], torch.from_numpy(new.images)), model[6:], {}
    for name in ("vignette", "coin"):
        eraser = icon_stats.erase(layer, old.table.assign(coin=coin), name, keep="dx")
        result = icon_stats.erasure_test(
            eraser,
            head,
            inputs,
            new.table["dx"],
            layer="input",
            classes=DIAGNOSES,
            positive="mel",
            cluster=new.table["lesion_id"],
            batch_size=1024,
            seed=0,
        )
        found[name] = result.to_frame().set_index("measure")
    return pd.concat(found, names=["erased"])


def run(study: Study, *, quick: bool) -> None:
    cases = {case: remedies(study, *case) for case in (CASES[2:3] if quick else CASES)}
    table = pd.concat(cases, names=["k", "others with it, %", "remedy"])
    study.space.write_table("repair", "Melanoma AUC", table)
    tests = pd.concat({k: uses(study, k) for k in ([40] if quick else [0, 40, 90])}, names=["k"])
    study.space.write_table("repair-uses", "Erasing from block 3, with the diagnosis kept", tests)
