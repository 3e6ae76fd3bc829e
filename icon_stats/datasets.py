"""Simulated data with a known truth, for examples and for learning to read the results."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_count, choose_seed
from icon_stats._util.errors import muted
from icon_stats._util.threads import serial_blas
from icon_stats.core.types import Floats

__all__ = ["BrainAge", "brain_age"]

_SITES = ("north", "east", "south", "west")
_N_REGIONS = 48
_N_TRAINING = 4000
_HIDDEN_UNITS = (32, 16)
_EPOCHS = 30
_FEWEST_PEOPLE = 20

_MEAN_AGE, _SD_AGE = 58.0, 11.0
# Shares of the variance of age. Ageing shows in the brain only roughly, so a network gains
# by also reading off the site, which tells it whom that site recruits.
_AGE_TOLD_BY_SITE = 0.28
_AGE_TOLD_BY_BRAIN = 0.55

_DESCRIPTION = (
    "These data are simulated: there are no real people or scans. A small network was trained to "
    f"predict age from {_N_REGIONS} regional brain measures of {_N_TRAINING:,} people, and is "
    "audited on others that it never saw. Planted shortcut: site. Each site recruits a different "
    "age group and its scanner marks the measures. Harmless correlate: grip_strength. It falls "
    "with age but leaves no trace in the measures. Sex changes the measures but says nothing "
    "about age, and education is unrelated to both."
)


@dataclass(frozen=True, eq=False)
class BrainAge:
    """A simulated cohort, and the layers of a network that predicts its members' age.

    Attributes
    ----------
    activations : dict of str to ndarray
        The layers ``input``, ``hidden 1``, ``hidden 2`` and ``output``, one row a person.
    concepts : DataFrame
        ``age`` (the outcome), ``site`` (the planted shortcut), ``grip_strength`` (the harmless
        correlate), ``sex`` and ``education``.
    data : DataFrame
        `concepts` and the network's ``predicted_age``, as the validation tests take them.
    description : str
        What was planted, in plain words.
    """

    activations: dict[str, Floats] = field(repr=False)
    concepts: pd.DataFrame = field(repr=False)
    data: pd.DataFrame = field(repr=False)
    description: str = _DESCRIPTION


def brain_age(*, n: int = 2000, seed: int | None = 0) -> BrainAge:
    """Simulate a four-site cohort, train a brain-age network, and record its layers.

    The network learns a shortcut: sites recruit different ages, and each site's scanner marks
    the measures. Grip strength follows age more closely than site does, but the network cannot
    use it, because it leaves no trace in the measures. Nothing is downloaded.

    Parameters
    ----------
    n : int
        The number of people to return. The network is trained on 4,000 others.
    seed : int or None
        Seeds the cohort and the training.

    Returns
    -------
    BrainAge

    Examples
    --------
    >>> from icon_stats import datasets
    >>> cohort = datasets.brain_age(n=500)
    >>> {name: layer.shape for name, layer in cohort.activations.items()}
    {'input': (500, 48), 'hidden 1': (500, 32), 'hidden 2': (500, 16), 'output': (500, 1)}
    >>> list(cohort.data)
    ['age', 'site', 'grip_strength', 'sex', 'education', 'predicted_age']
    """
    n, rng = check_count("n", n, _FEWEST_PEOPLE), np.random.default_rng(choose_seed(seed))
    people = _people(_N_TRAINING + n, rng)
    measures = _measures(people, rng)
    ages = people["age"].to_numpy()
    weights = _train(measures[:_N_TRAINING], ages[:_N_TRAINING], rng)
    activations = _forward(measures[_N_TRAINING:], weights)
    concepts = people.iloc[_N_TRAINING:].reset_index(drop=True)
    data = concepts.assign(predicted_age=activations["output"][:, 0].copy())
    return BrainAge(activations, concepts, data)


def _people(n: int, rng: np.random.Generator) -> pd.DataFrame:
    site = rng.integers(len(_SITES), size=n)
    recruits = np.arange(len(_SITES), dtype=np.float64)
    recruits = (recruits - recruits.mean()) / recruits.std()
    age = np.sqrt(_AGE_TOLD_BY_SITE) * recruits[site]
    age += np.sqrt(1 - _AGE_TOLD_BY_SITE) * rng.normal(size=n)
    return pd.DataFrame(
        {
            "age": (_MEAN_AGE + _SD_AGE * age).round(1),
            "site": np.array(_SITES)[site],
            "grip_strength": (34 - 4 * age + 4.5 * rng.normal(size=n)).round(1),
            "sex": rng.choice(["female", "male"], size=n),
            "education": rng.normal(14, 2.5, size=n).round(),
        }
    )


def _measures(people: pd.DataFrame, rng: np.random.Generator) -> Floats:
    """Regional measures: a pattern each for ageing, sex and every scanner, and noise."""
    n = len(people)
    # Orthogonal patterns keep the strength of each effect the same whatever the seed.
    patterns = np.linalg.qr(rng.normal(size=(_N_REGIONS, 2 + len(_SITES))))[0].T
    patterns *= np.sqrt(_N_REGIONS)
    ageing = (people["age"].to_numpy() - _MEAN_AGE) / _SD_AGE
    ageing += np.sqrt(1 / _AGE_TOLD_BY_BRAIN - 1) * rng.normal(size=n)
    sex = np.where(people["sex"] == "male", 1.0, -1.0)
    scanner = patterns[2:][pd.Index(_SITES).get_indexer(pd.Index(people["site"]))]
    signal = 0.35 * np.outer(ageing, patterns[0]) + 0.4 * np.outer(sex, patterns[1]) + 0.6 * scanner
    return np.asarray(signal + 0.6 * rng.normal(size=(n, _N_REGIONS)))


_Weights = list[tuple[Floats, Floats]]


def _train(measures: Floats, ages: Floats, rng: np.random.Generator) -> _Weights:
    from sklearn.neural_network import MLPRegressor

    network = MLPRegressor(
        hidden_layer_sizes=_HIDDEN_UNITS,
        alpha=1.0,
        learning_rate_init=0.004,
        max_iter=_EPOCHS,
        n_iter_no_change=_EPOCHS,
        random_state=int(rng.integers(2**31)),
    )
    # Matrices this small are slower on several threads. The epochs are fixed on purpose.
    with serial_blas(), muted("Stochastic Optimizer: Maximum iterations"):
        network.fit(measures, (ages - _MEAN_AGE) / _SD_AGE)
    return list(zip(network.coefs_, network.intercepts_, strict=True))


def _forward(measures: Floats, weights: _Weights) -> dict[str, Floats]:
    names = ["input", *(f"hidden {i + 1}" for i in range(len(_HIDDEN_UNITS))), "output"]
    layers = {"input": measures.copy()}
    for (below, name), (slope, offset) in zip(pairwise(names), weights, strict=True):
        drive = layers[below] @ slope + offset
        layers[name] = _MEAN_AGE + _SD_AGE * drive if name == "output" else np.maximum(drive, 0)
    return layers
