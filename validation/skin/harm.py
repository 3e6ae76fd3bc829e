"""The audit's harm by replay, against the AUC that is lost when the vignette is really moved."""

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import icon_stats
from validation.skin import data
from validation.skin.audit import Study
from validation.training import predict

_MOVES = 20


def run(study: Study, *, quick: bool) -> None:
    """The test images have the vignette on 40% of the melanomas, and on none or 5% of the rest."""
    random, images, table = np.random.default_rng(0), study.test.images, study.test.table
    marked = np.stack([data.add_vignette(image, random) for image in images])
    is_mel, rows = (table["dx"] == "mel").to_numpy(), {}
    for k in [40] if quick else [0, 10, 40, 90]:
        plain, edited = (
            predict(study.network(k), torch.from_numpy(each)).double().softmax(dim=1).numpy()
            for each in (images, marked)
        )
        plain, edited = (each[:, data.DIAGNOSES.index("mel")] for each in (plain, edited))
        for others in (0, 0.05):
            has = random.random(len(table)) < np.where(is_mel, 0.4, others)
            seen = np.where(has, edited, plain)
            moved = [np.where(random.permutation(has), edited, plain) for _ in range(_MOVES)]
            lost = roc_auc_score(is_mel, seen) - np.mean([roc_auc_score(is_mel, p) for p in moved])
            audited = table[["lesion_id"]].assign(melanoma=is_mel, vignette=has, p=seen)
            audit = icon_stats.audit(
                None, audited, "melanoma", prediction="p", cluster="lesion_id", n_boot=0
            )
            found = audit.evidence.loc["vignette", ["harm", "harm_lower", "harm_upper"]]
            rows[k, others] = {"lost": lost, **found}
    frame = pd.DataFrame(rows).T.rename_axis(["k", "rate in the rest"]).astype(float)
    study.space.write_table("harm", "Harm by replay, and the AUC really lost", frame)
