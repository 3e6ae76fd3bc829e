"""Calibration of `ood_test` and `partial_r2_test`: false alarms, power and feasibility.

Run it as ``python -m validation.calibration.checks``. docs/calibration.md describes the data.
"""

import argparse
import itertools
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm

import icon_stats

ALPHA = 0.05
LIMIT = 0.07
NULLS = ("gaussian", "skewed", "heavy", "curved", "uneven")
SHORTCUTS = {"weak": 0.15, "strong": 0.4}
"""The planted effect of one standard deviation of the concept, in those of the noise."""
MODELS = (*NULLS, "compound", *SHORTCUTS)

_ROWS_PER_PERSON = 5
_NOISE = 0.45
_CUTS = {"binary": [0.84], "factor": [-0.52, 0.52, 1.28]}  # 80/20 and 30/40/20/10 per cent
_CUTS |= {f"{k} levels": norm.ppf(np.arange(1, k) / k).tolist() for k in (3, 30)}
CLASSES = {"class": 0.52, "rare": 1.645}  # prevalences of 30% and 5%

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Design:
    """One kind of data set. Each holds a prediction from every one of `MODELS`."""

    outcome: str  # numeric, skewed, class or rare
    concept: str  # numeric, binary, factor, 3 levels or 30 levels
    n: int
    clustered: bool = False
    correlation: float = 0.45


def simulate(design: Design, rng: np.random.Generator) -> pd.DataFrame:
    """Rows whose outcome and concept belong to the person, as does half of the noise."""
    person = np.arange(design.n) // (_ROWS_PER_PERSON if design.clustered else 1)

    def by_person() -> Floats:
        return np.take(rng.normal(size=int(person[-1]) + 1), person)

    def gaussian() -> Floats:
        return np.asarray((by_person() + rng.normal(size=design.n)) / np.sqrt(2))

    latent, r = by_person(), design.correlation
    concept: Any = r * latent + np.sqrt(1 - r**2) * by_person()
    if design.concept in _CUTS:
        concept = np.digitize(concept, _CUTS[design.concept])
    strength = (concept - concept.mean()) / concept.std()

    outcome = np.exp(0.6 * latent) if design.outcome == "skewed" else latent
    if design.outcome in CLASSES:
        outcome = 1.0 * (latent > CLASSES[design.outcome])
        signal = bent = 0.4 * (2 * outcome - 1)  # a logit
    else:
        signal, bent = 0.75 * outcome, np.tanh(outcome) + 0.15 * outcome**2
    harder = np.exp(0.3 * strength)
    skewed = (np.exp(0.7 * gaussian()) - np.exp(0.245)) / 1.016
    heavy = gaussian() / np.sqrt(rng.chisquare(3, design.n))
    predictions = {
        "gaussian": signal + _NOISE * gaussian(),
        "skewed": signal + _NOISE * skewed,
        "heavy": signal + _NOISE * heavy,
        "curved": bent + _NOISE * gaussian(),
        "uneven": signal + _NOISE * harder * gaussian(),
        "compound": signal + _NOISE * harder * np.exp(0.3 * outcome) * gaussian(),
    }
    if design.outcome in CLASSES:
        predictions["curved"] = np.tanh(3 * predictions["curved"])
    for name, size in SHORTCUTS.items():
        predictions[name] = signal + _NOISE * (size * strength + gaussian())
    if design.concept in _CUTS:
        concept = pd.Categorical(concept)
    return pd.DataFrame({"y": outcome, "c": concept, "person": person, **predictions})


def data_sets(design: Design, seed: int) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    rng = np.random.default_rng([seed, zlib.crc32(repr(design).encode())])
    # Heavy-tailed noise now and then gives a value that would be refused as a mistake.
    roles = {"outcome": "y", "prediction": MODELS, "concepts": "c", "as_is": True}
    while True:
        yield simulate(design, rng), {**roles, "cluster": "person" if design.clustered else None}


def ood_rates(design: Design, runs: int, seed: int = 0, **options: Any) -> dict[str, float]:
    """The share of `runs` feasible data sets on which each model is significant."""
    rejected, sizes, tried = [], [], 0
    for data, roles in itertools.islice(data_sets(design, seed), 4 * runs):
        cut = 0 if design.outcome == "class" else None
        test = icon_stats.ood_test(data, **(roles | options), threshold=cut, seed=tried)
        table, tried = test.to_frame(), tried + 1
        if table["feasible"].all():
            rejected.append(table["pvalue"].to_numpy() < ALPHA)
            sizes.append(table["n"].iloc[0])
        if len(rejected) == runs:
            break
    rates = dict(zip(MODELS, np.mean(rejected, axis=0), strict=True))
    return {
        "runs": len(rejected),
        "feasible": len(rejected) / tried,
        "size": np.mean(sizes),
        **rates,
    }


def partial_r2_rates(design: Design, runs: int, seed: int = 0, **options: Any) -> pd.DataFrame:
    """The same for the default decision, and for the paper's straight F-test alone."""
    rejected = []
    for data, roles in itertools.islice(data_sets(design, seed), runs):
        usual, paper = (
            icon_stats.partial_r2_test(data, **(roles | options), curved=curved).to_frame()
            for curved in (None, False)
        )
        both = (usual[["pvalue_adj", "pvalue_robust_adj"]] < ALPHA).all(axis=1)
        rejected.append([both, paper["pvalue_adj"] < ALPHA])
    return pd.DataFrame(np.mean(rejected, axis=0), ["default", "F-test"], list(MODELS))


def feasibility(design: Design, runs: int, seed: int = 0) -> float:
    """How often an OOD set exists."""
    feasible = []
    for at, (data, roles) in enumerate(itertools.islice(data_sets(design, seed), runs)):
        roles["prediction"] = "gaussian"
        feasible.append(icon_stats.ood_test(data, **roles, seed=at).sets["feasible"].item())
    return float(np.mean(feasible))


def cells() -> list[tuple[str, Design, dict[str, Any]]]:
    """The study: each test with its defaults, then without one safeguard, then feasibility."""
    unequal = Design("numeric", "binary", 1000)
    people = Design("class", "numeric", 1000, clustered=True)
    ood = [
        Design("numeric", "numeric", 1000),
        Design("numeric", "factor", 2000, clustered=True),
        Design("class", "factor", 1000),
        people,
        unequal,
        Design("class", "binary", 400),
        Design("skewed", "numeric", 1000),
    ]
    large = [Design("numeric", "numeric", 5000), Design("skewed", "numeric", 5000)]
    # The first eight are half of all combinations, in which any two features meet in every way.
    partial = [
        Design("numeric", "numeric", 200),
        Design("class", "factor", 200),
        Design("numeric", "factor", 200, clustered=True),
        Design("class", "numeric", 200, clustered=True),
        Design("numeric", "factor", 1000),
        Design("class", "numeric", 1000),
        Design("numeric", "numeric", 1000, clustered=True),
        Design("class", "factor", 1000, clustered=True),
        Design("skewed", "binary", 1000),
    ]
    pools = itertools.product(["numeric", "factor"], [500, 1000, 5000], [0.2, 0.45, 0.7])
    return [
        *(("ood", design, {}) for design in ood),
        *(("partial_r2", design, {}) for design in partial),
        ("ood", unequal, {"keep_distribution": False}),
        *(("ood", design, {}) for design in large),
        ("ood", people, {"cluster": None}),
        ("partial_r2", partial[2], {"cluster": None}),
        *(("feasibility", Design("numeric", c, n, correlation=r), {}) for c, n, r in pools),
    ]


def measure(test: str, design: Design, options: dict[str, Any], runs: int) -> list[dict[str, Any]]:
    """One cell's rows of the table. `changed` names the option that is not at its default."""
    head = {"test": test, **vars(design), "changed": " ".join(options), "runs": runs}
    if test == "ood":
        return [head | ood_rates(design, runs, **options)]
    if test == "feasibility":
        return [head | {"runs": runs // 10, "feasible": feasibility(design, runs // 10)}]
    rates = partial_r2_rates(design, runs, **options)
    plain = {"changed": " ".join([*options, "robust", "curved"])}
    return [head | dict(rates.T["default"]), head | plain | dict(rates.T["F-test"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="data sets in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("checks.csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)

    rows = []
    for cell in cells():
        rows += measure(*cell, options.datasets)
        pd.DataFrame(rows).to_csv(options.out, index=False, float_format="%.4g")
        print("measured", *cell, flush=True)
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    nulls = table.loc[table["changed"] == "", list(NULLS)].dropna().to_numpy()
    print(
        f"True nulls, with the defaults: {nulls.size} rates, mean {nulls.mean():.3f}, largest "
        f"{nulls.max():.3f}, {(nulls > LIMIT).sum()} above {LIMIT}"
    )


if __name__ == "__main__":
    main()
