"""Whether `find_leaks` names the lesions that a random split puts on both sides."""

import numpy as np
import pandas as pd

import icon_stats
from validation.skin.audit import Study
from validation.sources.cohort import SOURCE
from validation.sources.embeddings import embed
from validation.workspace import Workspace, find_data

_LESIONS, _SPLITS = 1800, 20


def embedded(space: Workspace) -> tuple[pd.DataFrame, pd.Series]:
    """DINOv2's embedding of every image of some lesions, and each image's lesion."""
    table = pd.read_csv(find_data("ham10000/HAM10000_metadata.csv", SOURCE), index_col="image_id")
    chosen = table["lesion_id"].drop_duplicates().sample(_LESIONS, random_state=0)
    lesions = table["lesion_id"][table["lesion_id"].isin(chosen)]
    archive = find_data("ham10000/images.zip", SOURCE)
    path = space.file(
        f"dinov2-{len(lesions)}.npy", lambda to: np.save(to, embed(archive, list(lesions.index)))
    )
    return pd.DataFrame(np.load(path), lesions.index), lesions


def one_split(layer: pd.DataFrame, lesions: pd.Series, by_lesion: bool, seed: int) -> pd.Series:
    """A quarter of the images, or of the lesions, are for testing."""
    units = pd.factorize(lesions if by_lesion else lesions.index)[0]
    is_test = (np.random.default_rng(seed).permutation(units.max() + 1) % 4 == 0)[units]
    pairs = icon_stats.find_leaks(layer[~is_test], layer[is_test]).to_frame()
    same = lesions[pairs["test"]].to_numpy() == lesions[pairs["train"]].to_numpy()
    leaked = lesions[is_test].isin(lesions[~is_test]).sum()
    return pd.Series(
        {"test rows": is_test.sum(), "leaked": leaked, "named": len(same), "one lesion": same.sum()}
    )


def run(study: Study, *, quick: bool) -> None:
    if quick:  # It needs a download.
        return
    layer, lesions = embedded(study.space)
    found = {
        (name, seed): one_split(layer, lesions, name == "by lesion", seed)
        for name in ("at random", "by lesion")
        for seed in range(_SPLITS)
    }
    table = pd.DataFrame(found).T.rename_axis(["split", "seed"])
    study.space.write_table("leaks", f"Leaks among {len(layer):,} images", table)
    print(table.groupby("split").mean())
