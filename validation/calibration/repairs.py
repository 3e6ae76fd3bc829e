"""How often `erasure_test` and `explore` raise a false alarm, and how often intervals cover.

python -m validation.calibration.repairs [DRAWS]
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import icon_stats

_COLUMNS, _FACTORS = 60, 4


def erasure(
    effect: float, used: bool, visits: int, levels: int, seed: int
) -> Iterator[tuple[str, bool]]:
    """A layer of a few strong factors, the first of which the model reads to predict disease.

    The first scanner shifts the layer by `effect` in a random direction. If `used`, each one
    does, in the model's direction.
    """
    random = np.random.default_rng(seed)
    loadings = random.normal(size=(_FACTORS, _COLUMNS))
    shifts = effect * random.normal(size=(levels, _COLUMNS)) * (np.arange(levels) < 1)[:, None]
    if used:
        shifts = effect * np.outer(range(levels), loadings[0])

    def draw(people: int, visits: int) -> tuple[np.ndarray, pd.DataFrame]:
        person = np.repeat(np.arange(people), visits)
        factors, scanner = (
            random.normal(size=(people, _FACTORS)),
            random.integers(levels, size=people),
        )
        ill = factors[:, 0] + random.normal(size=people) > 1
        layer = (factors @ loadings + shifts[scanner])[person]
        table = pd.DataFrame({"scanner": scanner, "ill": ill}).iloc[person].assign(person=person)
        return layer + random.normal(size=layer.shape), table.reset_index(drop=True)

    def model(values: np.ndarray) -> np.ndarray:
        return np.asarray(values @ loadings[0] / _COLUMNS)

    eraser = icon_stats.erase(
        *draw(600 // visits, visits), "scanner", categorical="scanner", cluster="person"
    )
    layer, table = draw(400 // visits, visits)
    found = icon_stats.erasure_test(
        eraser, model, layer, table["ill"], cluster=table["person"], seed=seed
    ).to_frame()
    layer, table = draw(20_000, 1)
    before, after = model(layer), model(eraser.transform(layer))
    aucs = [roc_auc_score(table["ill"], scores) for scores in (before, after)]
    for row, truth in zip(
        found.to_dict("records"), [np.abs(after - before).mean(), aucs[1] - aucs[0]], strict=True
    ):
        yield f"{row['measure']}: p < 0.05", row["pvalue"] < 0.05
        yield f"{row['measure']}: covered", row["lower"] <= truth <= row["upper"]


def noise(n: int, p: int, kind: str, seed: int) -> dict[str, bool]:
    """A layer of independent columns, and a prediction that has nothing to do with it."""
    random = np.random.default_rng(seed)
    layer = random.standard_t(3, (n, p)) if kind == "heavy-tailed" else random.normal(size=(n, p))
    layer = np.maximum(layer - 1, 0) if kind == "sparse" else layer
    table = pd.DataFrame(random.normal(size=(n, 2)), columns=["age", "guess"])
    table["guess"] = table["age"] + table["guess"] / 2
    found = icon_stats.explore(layer, table, "age", prediction="guess", seed=seed).to_frame()
    links = {
        f"{to}: any p < 0.05": found[f"{to}_pvalue"].min() < 0.05 for to in ("output", "error")
    }
    return {"a pattern repeats": found["repeats"].any()} | links


def main(draws: int) -> None:
    cases = {
        "no effect": (0.0, False, 1, 2),
        "no effect, 4 visits each": (0.0, False, 4, 2),
        "weak effect, unrelated to the model": (0.1, False, 1, 2),
        "10 scanners, no effect": (0.0, False, 1, 10),
        "10 scanners, one with a strong effect, unrelated": (2.0, False, 1, 10),
        "10 scanners, 0.15 SD apart on what the model reads": (0.15, True, 1, 10),
        "strong effect, unrelated to the model": (2.0, False, 1, 2),
        "effect of 0.5 SD on what the model reads": (0.5, True, 1, 2),
    }
    rates = {
        name: pd.DataFrame([dict(erasure(*case, seed)) for seed in range(draws)]).mean()
        for name, case in cases.items()
    }
    print(f"Percent of {draws} data sets\n{(100 * pd.DataFrame(rates).T).round(1).to_string()}")
    rates = {
        f"{n} x {p}, {kind}": pd.DataFrame(
            [noise(n, p, kind, seed) for seed in range(draws // 4)]
        ).mean()
        for n, p in [(40, 3), (300, 10), (100, 1000), (500, 100)]
        for kind in ("normal", "heavy-tailed", "sparse")
    }
    table = 100 * pd.DataFrame(rates).T
    table.loc["all"] = table.mean()
    print(f"Percent of {draws // 4} layers\n{table.round(1).to_string()}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
