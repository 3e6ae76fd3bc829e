"""Train without one site, and set the performance expected there beside that observed."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import icon_stats
from validation.brain import cohort as brains
from validation.skin.leaks import embedded
from validation.sources.cohort import WITH_MELANOMAS, published
from validation.workspace import Workspace

_LARGER_SITE = 40


def followed(model, features, table, outcome, is_new, **options) -> dict[str, float]:
    """The development predictions are cross-validated, and the external ones from all its rows."""
    is_class = isinstance(model[-1], LogisticRegression)
    method, old, new = "predict_proba" if is_class else "predict", table[~is_new], table[is_new]
    units = old[options["cluster"]] if "cluster" in options else np.arange(len(old))
    inside = cross_val_predict(
        model, features[~is_new], old[outcome], groups=units, cv=GroupKFold(5), method=method
    )
    outside = getattr(model.fit(features[~is_new], old[outcome]), method)(features[is_new])
    tables = (t.assign(p=p[:, 1] if is_class else p) for t, p in ((old, inside), (new, outside)))
    result = icon_stats.transfer(*tables, outcome, prediction="p", **options)
    rest = result.to_frame().set_index("part").loc["rest"]
    return {"rows": len(new), **result.performance["estimate"], **rest.add_prefix("rest_")}


def brain_sites(quick: bool) -> pd.DataFrame:
    """The MAE of a ridge regression of age on FreeSurfer's measures."""
    cohort = brains.load()
    table = pd.concat([cohort.development, cohort.held_out]).sort_index()
    model, sizes = make_pipeline(RidgeCV(np.logspace(0, 4, 9))), table["site"].value_counts()
    rows = {
        site: followed(
            model,
            cohort.measures.numpy(),
            table,
            "age",
            (table["site"] == site).to_numpy(),
            as_is=True,
        )
        for site in sizes.index[sizes >= _LARGER_SITE][: 1 if quick else None]
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def skin_collections(space: Workspace) -> pd.DataFrame:
    """The AUC for melanoma of a logistic regression on DINOv2's embedding."""
    layer, lesions = embedded(space)
    known = published().set_index("image_id").loc[lesions.index].reset_index()
    table = known[["lesion_id", "dataset", "age", "sex", "localization"]].replace("unknown", None)
    table = table.assign(melanoma=(known["dx"] == "mel") * 1)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=2000))
    rows = {
        name: followed(
            model,
            layer.to_numpy(),
            table,
            "melanoma",
            (table["dataset"] == name).to_numpy(),
            cluster="lesion_id",
        )
        for name in (*WITH_MELANOMAS, "vidir_molemax")
    }
    return pd.DataFrame.from_dict(rows, orient="index")
