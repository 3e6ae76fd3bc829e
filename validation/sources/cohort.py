"""The skin study's images with their collections, split by lesion or by collection."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from validation.skin import data
from validation.skin.data import Split
from validation.workspace import Workspace, find_data

SOURCE = "the Harvard Dataverse (doi:10.7910/DVN/DBW86T)"
WITH_MELANOMAS = ("rosendahl", "vidir_modern", "vienna_dias")

Splits = Iterator[tuple[str, Split, Split]]


def published() -> pd.DataFrame:
    return pd.read_csv(find_data("ham10000/HAM10000_sources.csv", SOURCE))


def load(space: Workspace, every: int) -> Split:
    """All usable images. ``position`` is each one's row in the published table."""
    parts = data.load(space, every=every)
    sources = published()[["image_id", "dataset"]].reset_index(names="position")
    table = pd.concat([part.table for part in parts]).merge(sources, on="image_id", how="left")
    table = table.rename(columns={"dataset": "source", "localization": "body_site"})
    table = table.fillna({"body_site": "site not given"}).assign(melanoma=table["dx"] == "mel")
    return Split(np.concatenate([part.images for part in parts]), table)


def by_lesion(cohort: Split, n_folds: int) -> Splits:
    """Each fold's name, training images and test images."""
    table, folds = cohort.table, StratifiedGroupKFold(n_folds, shuffle=True, random_state=0)
    for number, rows in enumerate(folds.split(table, table["dx"], table["lesion_id"]), 1):
        yield f"fold {number}", *(_take(cohort, part) for part in rows)


def by_collection(cohort: Split) -> Splits:
    """The same, testing on one collection that the training images lack."""
    for name in WITH_MELANOMAS:
        left_out = (cohort.table["source"] == name).to_numpy()
        yield name, _take(cohort, ~left_out), _take(cohort, left_out)


def _take(cohort: Split, rows: np.ndarray) -> Split:
    return Split(cohort.images[rows], cohort.table.iloc[rows].reset_index(drop=True))
