"""Audit a model fold by fold, repair it, and judge the repairs on images that it never saw."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import icon_stats
from validation.skin.data import Split
from validation.sources.cohort import WITH_MELANOMAS

Trainer = Callable[[str, Split, pd.Series | None], Any]

UNTOUCHED = "untouched"
CONCEPTS = ["dx", "source", "age", "sex", "body_site", "lesion_id"]
_ROLES = {"prediction": "p", "positive": "mel", "cluster": "lesion_id", "seed": 0}


def predicted(table: pd.DataFrame, log_odds: Any) -> pd.DataFrame:
    """The table that is audited."""
    return table[CONCEPTS].assign(p=expit(log_odds))


def audit(layer: Any, table: pd.DataFrame, log_odds: Any, **options: Any) -> icon_stats.Audit:
    """The outcome is the diagnosis, so a collection gets no credit for its mix of diagnoses."""
    return icon_stats.audit(layer, predicted(table, log_odds), "dx", **_ROLES, **options)


def remedies(trainer: Trainer, name: str, train: Split, test: Split) -> pd.DataFrame:
    """The test images' table, with their log-odds of melanoma under each remedy."""
    model = trainer(name, train, None)
    layer, found = model.layer(train), {UNTOUCHED: model.log_odds(test)}
    for keep, words in (((), "nothing"), ("dx", "diagnosis")):
        eraser = icon_stats.erase(layer, train.table, "source", keep=keep)
        found[f"erased, {words} kept"] = model.log_odds(test, eraser)
    weights = icon_stats.balance_weights(train.table, outcome="melanoma", concepts="source")
    found["retrained with weights"] = trainer(name, train, weights).log_odds(test)
    return pd.concat({"table": test.table, "scores": pd.DataFrame(found)}, axis=1)


def shares(audits: list[icon_stats.Audit]) -> pd.DataFrame:
    """The folds' mean shares of the layer and of the log-odds."""
    parts = ([each.fit for each in audits], [each.prediction_fit for each in audits])
    table = pd.concat(icon_stats.combine(fits).to_frame() for fits in parts)
    return table.set_index(["layer", "concept"]).filter(regex="^(importance|direct|lower|upper)")


def judge(tested: pd.DataFrame, n_boot: int) -> pd.DataFrame:
    """For each remedy, over all folds: the AUC in three ways, and the source's verdict."""
    rows, table = {}, tested["table"]
    for remedy, scores in tested["scores"].items():
        found = audit(None, table, scores, n_boot=n_boot)
        source = found.evidence.loc["source"]
        rows[remedy] = {
            "auc": source["performance"],
            "reweighted": source["reweighted"],
            "within": found.subgroups.within.set_index("by")["within"]["source"],
            **source[["size", "harm", "harm_lower", "harm_upper", "status"]],
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def left_out(tested: dict[str, pd.DataFrame], n_boot: int) -> pd.DataFrame:
    """The AUC in each collection that training lacked, and each remedy's gain in their mean.

    The intervals resample lesions, and are for these trained models.
    """
    random = np.random.default_rng(0)
    aucs = np.array([_resampled_aucs(tested[name], n_boot, random) for name in WITH_MELANOMAS])
    remedies = tested[WITH_MELANOMAS[0]]["scores"].columns
    table = pd.DataFrame(aucs[:, 0].T, remedies, WITH_MELANOMAS)
    gains = (aucs - aucs[..., :1]).mean(axis=0)
    lower, upper = np.quantile(gains[1:], [0.025, 0.975], axis=0)
    return table.assign(gain=gains[0], lower=lower, upper=upper)


def _resampled_aucs(tested: pd.DataFrame, n_boot: int, random: np.random.Generator) -> np.ndarray:
    """Shape (1 + n_boot, remedies). The first row is that of the data."""
    lesions, names = pd.factorize(tested["table"]["lesion_id"])
    counts = random.multinomial(len(names), np.full(len(names), 1 / len(names)), n_boot)
    truth, scores = tested["table"]["melanoma"].to_numpy(), tested["scores"].to_numpy().T
    return np.array(
        [
            [roc_auc_score(truth, each, sample_weight=weights[lesions]) for each in scores]
            for weights in np.vstack([np.ones(len(names)), counts])
        ]
    )


def patients(table: pd.DataFrame) -> pd.DataFrame:
    """How the collections differ in who and what was photographed."""
    facts = table.assign(
        naevus=table["dx"] == "nv",
        biopsied=table["dx_type"] == "histo",
        male=table["sex"] == "male",
    ).groupby("source")
    means = facts[["age", "male", "naevus", "biopsied"]].mean()
    return means.assign(images=facts.size(), melanomas=facts["melanoma"].sum())
