"""Leave the vignette out of the concepts, and see whether `explore` finds it."""

import pandas as pd
import torch

import icon_stats
from validation.skin.audit import Study
from validation.skin.network import HEAD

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


def run(study: Study, *, quick: bool) -> None:
    cases = [(40, 40)] if quick else [(k, rate) for k in (40, 90, 0) for rate in (10, 40)]
    found = pd.concat({case: search(study, *case) for case in cases})
    found.index.names = ["k", "melanomas with it, %", "layer"]
    study.space.write_table("patterns", "The unlabelled vignette", found)
