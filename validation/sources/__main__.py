"""Audit two melanoma models for the collection that an image came from, and try to repair them."""

from functools import partial

import numpy as np
import pandas as pd

from validation.skin.data import Split
from validation.sources import cohort, findings
from validation.sources.embeddings import embed
from validation.sources.findings import UNTOUCHED, Trainer
from validation.sources.models import Cnn, LinearHead
from validation.workspace import Workspace, find_data, make_parser


def study(
    space: Workspace, model: str, trainer: Trainer, images: Split, n_folds: int, n_boot: int
) -> dict[str, pd.DataFrame]:
    """One model's tables. Its held-out predictions and the first fold's report go to the cache."""
    audits, tested = [], []
    for name, train, test in cohort.by_lesion(images, n_folds):
        tested.append(findings.remedies(trainer, name, train, test))
        layer = {"layer": trainer(name, train, None).layer(test)}
        scores = tested[-1]["scores"][UNTOUCHED]
        audits.append(findings.audit(layer, test.table, scores, n_boot=n_boot, n_perm=199))
        if len(audits) == 1:
            audits[0].report(space.cache / f"{model}.html", title=model, images=test.images)
    every = pd.concat(tested, ignore_index=True)
    held_out = findings.predicted(every["table"], every["scores"][UNTOUCHED])
    held_out.to_csv(space.cache / f"{model}-heldout.csv", index=False)
    pooled = findings.audit(None, every["table"], every["scores"][UNTOUCHED], n_boot=n_boot)
    by_source = pooled.subgroups.to_frame().query("by == 'source' and metric == 'auc'")
    others = {
        name: findings.remedies(trainer, name, train, test)
        for name, train, test in cohort.by_collection(images)
    }
    by_fold = dict(enumerate(audits, 1))
    return {
        "shares": findings.shares(audits),
        "verdicts": pd.DataFrame({at: each.evidence["kind"] for at, each in by_fold.items()}),
        "evidence": pooled.evidence.drop(columns=["verdict", "other", "detail"]).dropna(axis=1),
        "subgroups": by_source.set_index("level")[["n", "events", "estimate", "lower", "upper"]],
        "patterns": pd.concat(
            {at: each.exploration.to_frame().set_index("pattern") for at, each in by_fold.items()}
        ).query("repeats"),
        "repairs": findings.judge(every, 0),
        "left-out": findings.left_out(others, n_boot),
    }


def main() -> None:
    options = make_parser("sources", __doc__).parse_args()
    space, quick = Workspace.open("sources", options), options.quick
    images = cohort.load(space, every=4 if quick else 1)
    trainers: dict[str, Trainer] = {"CNN": partial(Cnn, space, 1 if quick else 8)}
    if not quick:
        ids = cohort.published()["image_id"].tolist()
        archive = find_data("ham10000/images.zip", cohort.SOURCE)
        path = space.file(f"dinov2-{len(ids)}.npy", lambda to: np.save(to, embed(archive, ids)))
        trainers["DINOv2"] = partial(LinearHead, np.load(path))
    space.write_table("patients", "The collections", findings.patients(images.table))
    sizes = (2, 50) if quick else (5, 500)
    found = {
        name: study(space, name, trainer, images, *sizes) for name, trainer in trainers.items()
    }
    for name in found["CNN"]:
        table = pd.concat({model: tables[name] for model, tables in found.items()})
        space.write_table(name, name.capitalize(), table)


if __name__ == "__main__":
    main()
