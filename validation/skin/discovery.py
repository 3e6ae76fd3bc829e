"""Leave the vignette out of the concepts, and see whether `explore` finds it."""

import numpy as np
import pandas as pd
import torch

import icon_stats
from validation.skin import data
from validation.skin.audit import Study
from validation.skin.network import HEAD
from validation.workspace import Workspace, make_parser

LAYERS = {"block 2": "block2", "block 3": "block3", "L-2": HEAD["L-2"], "L-1": HEAD["L-1"]}
_POOL = {"block 2": "spatial", "block 3": "spatial"}
_SHOWN = (40, 10, "L-2")


def search(study: Study, k: int, rate: int) -> pd.DataFrame:
    """For each layer, the pattern with the most vignettes among its 20 highest images."""
    split = study.test.planted(rate)
    images, table = torch.from_numpy(split.images), split.table.set_index("image_id")
    store = icon_stats.capture(
        study.network(k), images, LAYERS, ids=table.index, pool=_POOL, batch_size=128
    )
    concepts, rows = table[["lesion_id", "dx", "age", "sex"]], {}
    for name, layer in store.items():
        result = icon_stats.explore(layer, concepts, "dx", cluster="lesion_id", seed=0)
        found = result.to_frame().set_index("pattern")
        found.insert(0, "of 20", [table["vignette"][result.top_rows(p)].sum() for p in found.index])
        best = found["of 20"].idxmax()
        rows[name] = {
            "images with it, %": 100 * table["vignette"].mean(),
            "pattern": best,
            **found.loc[best],
            "patterns that repeat": len(result.repeating),
        }
        if (k, rate, name) == _SHOWN:
            # The images' licence keeps this sheet out of the repository.
            result.plot_images(best, split.images).savefig(study.space.cache / "pattern.png")
    return pd.DataFrame.from_dict(rows, orient="index")


def noise(draws: int) -> pd.DataFrame:
    """How often any pattern repeats in a layer of independent columns."""
    rows = {}
    for n, p in [(40, 3), (300, 10), (100, 1000), (500, 100)]:
        for kind in ("normal", "heavy-tailed", "sparse"):
            hits = 0
            for seed in range(draws):
                random = np.random.default_rng(seed)
                heavy = kind == "heavy-tailed"
                layer = random.standard_t(3, (n, p)) if heavy else random.normal(size=(n, p))
                layer = np.maximum(layer - 1, 0) if kind == "sparse" else layer
                result = icon_stats.explore(layer, {"x": random.normal(size=n)}, seed=seed)
                hits += bool(result.repeating)
            rows[n, p, kind] = {"layers": draws, "with a pattern that repeats": hits}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["rows", "columns", "noise"])


def main() -> None:
    options = make_parser("skin.discovery", __doc__).parse_args()
    space = Workspace.open("skin", options)
    train, test = data.load(space, every=4 if options.quick else 1)
    study = Study(space, train, test, epochs=3 if options.quick else 8)
    cases = [(40, 40)] if options.quick else [(k, r) for k in (40, 90, 0) for r in (10, 40)]
    found = {case: search(study, *case) for case in cases}
    names = ["k", "melanomas with it, %", "layer"]
    space.write_table("patterns", "The unlabelled vignette", pd.concat(found, names=names))
    space.write_table("patterns-noise", "Pure noise", noise(1 if options.quick else 25))


if __name__ == "__main__":
    main()
