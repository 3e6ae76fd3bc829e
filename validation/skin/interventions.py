"""`intervene` beside the study's own paired figures, and the vignette's map."""

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import icon_stats
from validation.skin.audit import Study
from validation.skin.data import DIAGNOSES, HEIGHT, WIDTH
from validation.training import predict


def paired(study: Study, k: int) -> pd.DataFrame:
    """The gain in balanced accuracy with the vignette, and the AUC with it on the wrong class."""
    model, test = study.network(k), study.test
    options = {"classes": DIAGNOSES, "cluster": test.table["lesion_id"], "batch_size": 128}
    planted, wrong = test.planted(k or 40).images, test.on_others(100).images
    found = [
        icon_stats.intervene(model, test.images, edit, test.table["dx"], **options, **asked)
        .to_frame()
        .set_index("measure")
        .loc[asked["metrics"], "before":]
        for edit, asked in [
            (planted, {"metrics": "sensitivity"}),
            (wrong, {"metrics": "auc", "positive": "mel"}),
        ]
    ]
    aucs = [
        roc_auc_score(test.table["dx"] == "mel", scores.softmax(1)[:, DIAGNOSES.index("mel")])
        for scores in (predict(model, torch.from_numpy(x)).double() for x in (test.images, wrong))
    ]
    own = study.accuracy(k, k or 40) - study.accuracy(k, 0), aucs[1] - aucs[0]
    table = pd.DataFrame(found, ["balanced accuracy", "melanoma AUC"]).astype(float)
    return table.assign(own=own, gap=np.abs(table["change"] - own))


def located(study: Study, k: int) -> dict[str, float]:
    """The part of the vignette's map that lies where it darkened the images by 1% or more."""
    clean, split = study.test, study.test.planted(40)
    layer = icon_stats.capture(study.network(k), split.images, "block1.0", batch_size=128)
    concepts = split.table[["lesion_id", "dx", "age", "sex", "vignette"]]
    result = icon_stats.explore(layer, concepts, "dx", cluster="lesion_id", n_patterns=1, seed=0)
    shares, carriers = result.map("vignette"), split.table["vignette"] == 1
    light = split.images[carriers].sum(axis=(0, 3)) / clean.images[carriers].sum(axis=(0, 3))
    drawn = light.reshape(HEIGHT // 2, 2, WIDTH // 2, 2).mean(axis=(1, 3)) < 0.99
    # The images' licence keeps this figure out of the repository.
    result.plot_map("vignette", split.images).savefig(study.space.cache / f"map-{k}.png")
    return {"of the map": shares[drawn].sum() / shares.sum(), "of the image": drawn.mean()}


def run(study: Study, *, quick: bool) -> None:
    ks = [40] if quick else [0, 40, 90]
    changes = pd.concat({k: paired(study, k) for k in ks}, names=["k", "measure"])
    study.space.write_table("interventions", "intervene, and the study's own change", changes)
    maps = pd.DataFrame([located(study, k) for k in ks], pd.Index(ks, name="k"))
    study.space.write_table("map", "Where the vignette was drawn", maps)
