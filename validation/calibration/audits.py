"""How often `audit` blames a harmless concept, and how often it finds a shortcut.

Run it as ``python -m validation.calibration.audits``. docs/calibration.md describes the data.
"""

import argparse
import gc
import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats
from validation.calibration.checks import NULLS, Design, simulate

SERIOUS = ["performance_depends", "reaches_prediction"]
CLEARED = ["follows", "no_sign"]
CELLS = {
    "number": ("numeric", 1000, False),
    "class": ("class", 1000, False),
    "number, 200 people": ("numeric", 1000, True),
    "class, 300 rows": ("class", 300, False),
}
_CONCEPTS = ("numeric", "binary", "factor")


def cohort(design: Design, model: str, rng: np.random.Generator) -> pd.DataFrame:
    """The calibration study's data, with four more concepts that the model never reads."""
    data = simulate(design, rng)
    people = data["person"].to_numpy()
    noise = rng.normal(size=(4, people.max() + 1))[:, people]
    concept, outcome = (
        (column - column.mean()) / column.std() for column in data[["c", "y"]].to_numpy(float).T
    )
    return data[["y", "c", *["person"] * design.clustered]].assign(
        prediction=data[model],
        proxy=concept + noise[0],
        tracker=concept**2 + noise[1],
        symptom=outcome + noise[2],
        site=pd.Categorical(np.digitize(noise[3] + 0.5 * outcome, [-1.5, -0.5, 0.3, 1])),
    )


def rates(cell: str, shortcut: bool, runs: int, seed: int) -> dict[str, float]:
    """The type of the concept ``c`` and the form of the noise go round from run to run."""
    outcome, n, clustered = CELLS[cell]
    rng = np.random.default_rng([seed, list(CELLS).index(cell), shortcut])
    cases = itertools.cycle(itertools.product(_CONCEPTS, ["strong"] if shortcut else NULLS))
    rows = []
    for concept, model in itertools.islice(cases, runs):
        data = cohort(Design(outcome, concept, n, clustered), model, rng)
        options = {"cluster": "person" if clustered else None, "n_boot": 0, "seed": 0}
        rows.append(
            icon_stats.audit(None, data, "y", prediction="prediction", **options).evidence["kind"]
        )
    kinds = pd.DataFrame(rows)
    harmless = kinds.drop(columns=["c"] * shortcut)
    found = {"runs": runs, "blames the harmless": harmless.isin(SERIOUS).any(axis=1).mean()}
    found["harmless left undecided"] = (~harmless.isin(SERIOUS + CLEARED)).to_numpy().mean()
    if shortcut:
        found["serious"] = kinds["c"].isin(SERIOUS).mean()
        found["performance depends"] = (kinds["c"] == SERIOUS[0]).mean()
        found["cleared"] = kinds["c"].isin(CLEARED).mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    gc.freeze()
    found = {}
    for case in itertools.product(CELLS, (False, True)):
        found[case] = rates(*case, options.runs, options.seed)
        print(case, found[case], flush=True)
    table = pd.DataFrame.from_dict(found, orient="index").rename_axis(["cohort", "shortcut"])
    table.to_csv(options.out, float_format="%.4g")


if __name__ == "__main__":
    main()
