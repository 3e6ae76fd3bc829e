"""How often `erasure_test` and `explore` raise a false alarm, and how often intervals cover.

python -m validation.calibration.repairs {erasure,intervene,explore} [DRAWS]
"""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import icon_stats

_FACTORS = 4


@dataclass(frozen=True)
class Scanners:
    """A layer of a few strong factors, the first of which the model reads to predict disease.

    The first scanner shifts the layer by `effect` in a random direction. If `used`, each one does,
    in the model's direction. The ill are sent to the first with the further chance `link`.
    """

    levels: int = 2
    effect: float = 0.0
    used: bool = False
    visits: int = 1
    link: float = 0.0
    keep: tuple[str, ...] = ("ill",)
    columns: int = 60


ERASURES = {
    "no effect, 4 visits each": Scanners(visits=4),
    "10 scanners, no effect": Scanners(10),
    "10 scanners, no effect, 4 visits each": Scanners(10, visits=4),
    "10 scanners, one with a strong effect, unrelated": Scanners(10, 2.0),
    "no effect, goes with the outcome, nothing kept": Scanners(link=0.5, keep=()),
    "the same, weakly, in 500 columns": Scanners(link=0.15, keep=(), columns=500),
    "0.5 SD on what the model reads": Scanners(2, 0.5, used=True),
    "10 scanners, 0.15 SD apart on what the model reads": Scanners(10, 0.15, used=True),
}


def erasure(case: Scanners, seed: int) -> Iterator[tuple[str, bool]]:
    random = np.random.default_rng(seed)
    loadings = random.normal(size=(_FACTORS, case.columns))
    shifts = np.zeros((case.levels, case.columns))
    shifts[0] = case.effect * random.normal(size=case.columns)
    if case.used:
        shifts = case.effect * np.outer(range(case.levels), loadings[0])

    def draw(people: int, visits: int) -> tuple[np.ndarray, pd.DataFrame]:
        person, factors = np.arange(people).repeat(visits), random.normal(size=(people, _FACTORS))
        ill = factors[:, 0] + random.normal(size=people) > 1
        is_sent = ill & (random.random(people) < case.link)
        scanner = np.where(is_sent, 0, random.integers(case.levels, size=people))
        layer = (factors @ loadings + shifts[scanner])[person]
        table = pd.DataFrame({"scanner": scanner, "ill": ill}).iloc[person].assign(person=person)
        return layer + random.normal(size=layer.shape), table.reset_index(drop=True)

    def model(values: np.ndarray) -> np.ndarray:
        return np.asarray(values @ loadings[0] / case.columns)

    options = {"keep": case.keep, "categorical": "scanner", "cluster": "person"}
    eraser = icon_stats.erase(*draw(600 // case.visits, case.visits), "scanner", **options)
    layer, table = draw(400 // case.visits, case.visits)
    found = icon_stats.erasure_test(
        eraser, model, layer, table["ill"], cluster=table["person"], seed=seed
    ).to_frame()
    for row in found.itertuples():
        yield f"{row.measure}: p < 0.05", row.pvalue < 0.05
    yield "no p-value", found["pvalue"].isna().all()


# The people, each one's rows (0 for 1 to 8), the logit of being ill, and the weight of the mark.
INTERVENTIONS = {
    "100 rows": (100, 1, -1.0, 1.5),
    "500 rows, few flips": (500, 1, -1.0, 0.15),
    "500 rows, 5% ill": (500, 1, -3.0, 1.5),
    "30 people of 8 rows": (30, 8, -1.0, 1.5),
    "100 people of 1 to 8 rows": (100, 0, -1.0, 1.5),
    "100 people of 1 to 8 rows, few flips": (100, 0, -1.0, 0.15),
}


def marked(people: int, visits: int, odds: float, seed: int) -> tuple[np.ndarray, ...]:
    """A sign of disease and a mark that goes with it, both mostly a person's own."""
    random = np.random.default_rng(seed)
    person = np.arange(people).repeat(visits or random.integers(1, 9, people))
    ill = random.random(people) < expit(odds)
    sign = 1.5 * ill + 0.8 * random.normal(size=people)
    mark = random.random(people) < 0.2 + 0.5 * ill
    inputs = np.c_[sign[person] + 0.6 * random.normal(size=len(person)), mark[person]]
    return inputs, ill[person], person


@cache
def true_changes(odds: float, weight: float) -> dict[str, float]:
    inputs, ill, _ = marked(1_000_000, 1, odds, 10**6)
    before, after = (expit(inputs @ [1.5, w] - 1.5) for w in (weight, 0))
    more = (after > 0.5) * 1.0 - (before > 0.5)
    return {
        "output": np.abs(after - before).mean(),
        "mean_output": np.mean(after - before),
        "flips": np.abs(more).mean(),
        "auc": roc_auc_score(ill, after) - roc_auc_score(ill, before),
        "error": np.where(ill, -more, more).mean(),
        "sensitivity": more[ill].mean(),
        "specificity": -more[~ill].mean(),
    }


def intervention(case: tuple[int, int, float, float], seed: int) -> Iterator[tuple[str, bool]]:
    """Whether each interval covers the true effect of taking the mark away."""
    people, visits, odds, weight = case
    inputs, ill, person = marked(people, visits, odds, seed)
    found = icon_stats.intervene(
        lambda x: expit(x @ [1.5, weight] - 1.5), inputs, inputs * [1, 0], ill, cluster=person
    )
    for row in found.to_frame().itertuples():
        yield row.measure, row.lower <= true_changes(odds, weight)[row.measure] <= row.upper


def noise(case: tuple[int, int, str], seed: int) -> dict[str, bool]:
    """A layer of independent columns, and a prediction that has nothing to do with it."""
    (n, p, kind), random = case, np.random.default_rng(seed)
    layer = random.standard_t(3, (n, p)) if kind == "heavy-tailed" else random.normal(size=(n, p))
    layer = np.maximum(layer - 1, 0) if kind == "sparse" else layer
    table = pd.DataFrame(random.normal(size=(n, 2)), columns=["age", "guess"])
    table["guess"] = table["age"] + table["guess"] / 2
    found = icon_stats.explore(layer, table, "age", prediction="guess", seed=seed).to_frame()
    links = {
        f"{to}: any p < 0.05": found[f"{to}_pvalue"].min() < 0.05 for to in ("output", "error")
    }
    return {"a pattern repeats": found["repeats"].any()} | links


NOISES = {
    f"{n} x {p}, {kind}": (n, p, kind)
    for n, p in [(40, 3), (300, 10), (100, 1000), (500, 100)]
    for kind in ("normal", "heavy-tailed", "sparse")
}
PARTS = {
    "erasure": (erasure, ERASURES, 150),
    "intervene": (intervention, INTERVENTIONS, 300),
    "explore": (noise, NOISES, 50),
}


def main(part: str, draws: str = "") -> None:
    simulate, cases, usual = PARTS[part]
    count = int(draws or usual)
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    rates = {}
    for name, case in cases.items():
        rates[name] = pd.DataFrame([dict(simulate(case, seed)) for seed in range(count)]).mean()
        table = (100 * pd.DataFrame(rates).T).round(1).assign(draws=count).rename_axis("percent")
        table.to_csv(Path(__file__).with_name(f"repairs_{part}.csv"))
    print(table.to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
