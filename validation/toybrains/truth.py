"""The paper's ground truth, and a method's distance from it."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from validation.toybrains.graph import OUTCOME, SIGNAL, Sample


def true_importance(layer: ArrayLike, pool: pd.DataFrame, sample: Sample) -> "pd.Series[float]":
    """Var(E[H | do(z)]) / Var(H) of the standardised layer, for each concept and the outcome.

    The causes of the image have no parents, so conditioning on one is intervening on it. The
    outcome stands for the signal attribute. What has no path into the image gets exactly zero.
    """
    values = np.asarray(layer, np.float64).reshape(len(sample.table), -1)
    values = values[:, np.ptp(values, axis=0) > 0]
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    causes = {name: sample.table[name].to_numpy() for name in pool.index[pool["attribute"] >= 0]}
    causes[OUTCOME] = sample.attributes[:, SIGNAL]
    truth = pd.Series(0.0, index=sample.table.columns)
    for name, states in causes.items():
        members = np.unique(states)[:, None] == states
        weights = members.mean(axis=1)
        means = members @ values / members.sum(axis=1, keepdims=True)
        truth[name] = (weights @ means**2).mean()
    return truth


def errors(scores: "pd.Series[float]", truth: "pd.Series[float]") -> pd.DataFrame:
    """Each scored concept's normalised score, and its part of the total variation distance.

    A concept that the method could not score counts as zero. A method that scored nothing above
    zero is taken to spread its importance evenly.
    """
    scores = scores.fillna(0.0)
    share = scores / scores.sum() if scores.sum() > 0 else scores + 1 / len(scores)
    truth = truth[scores.index] / truth[scores.index].sum()
    return pd.DataFrame({"share": share, "truth": truth, "error": (share - truth).abs() / 2})
