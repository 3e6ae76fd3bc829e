"""Coverage of the intervals of every measure: plain, with weights, imputation or selection.

Run ``python -m validation.calibration.share_measures``. Finished cells are kept, so it resumes.
"""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats

MEASURES = ("importance", "direct", "unique", "marginal")
CONCEPTS = ["first", "second", "proxy", "site"]
N, N_BOOT, N_PERM = 300, 100, 39
# The option, the correlation of the two causes, and the layer's width.
CELLS = [
    *(("plain", r, p) for r in (0.7, 0.9) for p in (1, 32)),
    *((option, r, p) for option in ("weights", "select") for r, p in [(0.7, 32), (0.9, 1)]),
    ("cluster", 0.7, 32),
    ("unscaled", 0.7, 32),
    ("folds", 0.7, 32),
    ("multiple", 0.7, 1),
    ("multiple", 0.9, 32),
]


@dataclass(frozen=True)
class Causes:
    """Two causes that correlate `r`, a proxy of the first (r = 0.8), and an unrelated factor."""

    r: float
    p: int

    def draw(
        self, n: int, random: np.random.Generator, scans: int = 1, shift: float = 0.0
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """Each person has `scans` rows, and `shift` moves the first cause's mean."""
        person = np.arange(n) // scans
        first, own, rest = random.standard_normal((3, n))[:, person]
        first = first + shift
        second = self.r * first + np.sqrt(1 - self.r**2) * own
        site = pd.Categorical(random.choice([*"ABCD"], n, p=[0.4, 0.3, 0.2, 0.1])[person])
        columns = [first, second, 0.8 * first + 0.6 * rest, site]
        effects = np.random.default_rng(self.p).normal(0.5, 0.5, (2, self.p))
        effects[:, 0] = 0.8, 0.5
        lasting, passing = random.standard_normal((2, n, self.p), dtype=np.float32)
        layer = np.column_stack([first, second]) @ effects + (lasting[person] + passing) / 2**0.5
        return layer, pd.DataFrame(dict(zip(CONCEPTS, columns, strict=True)))

    def truth(self, scale: bool) -> pd.DataFrame:
        """The population's measures by concept, from a large sample. The true zeros are exact."""
        result = icon_stats.fit(*self.draw(500_000, np.random.default_rng(0)), scale=scale)
        truth = pd.DataFrame({of: getattr(result, of)["layer"] for of in MEASURES})
        truth.loc["proxy", :"unique"] = truth.loc["site"] = 0.0
        return truth


def fit_one(option: str, causes: Causes, seed: int):
    """One data set, fitted with the option."""
    random = np.random.default_rng([causes.p, seed])
    options = {"n_boot": N_BOOT, "seed": seed}
    if option == "folds":
        folds = [causes.draw(N // 3, random) for _ in range(3)]
        return icon_stats.combine([icon_stats.fit(*fold, **options) for fold in folds])
    shift = 0.6 * (option == "weights")
    layer, concepts = causes.draw(N, random, 3 if option == "cluster" else 1, shift)
    if option == "weights":  # They undo the shift, and leave 70% of the rows' worth.
        options |= {"weights": np.exp(-shift * concepts["first"].to_numpy()), "n_perm": N_PERM}
    if option == "multiple":  # A quarter is missing, more often where the proxy is high.
        lost = random.random(N) < 1 / (1 + np.exp(1.3 - concepts["proxy"]))
        concepts["first"] = concepts["first"].mask(lost)
        options |= {"missing": "multiple", "n_perm": N_PERM}
    if option == "cluster":
        concepts["person"], options["cluster"] = np.arange(N) // 3, "person"
    return icon_stats.fit(
        layer, concepts, select=option == "select", scale=option != "unscaled", **options
    )


def study_cell(option: str, causes: Causes, datasets: int) -> pd.DataFrame:
    """How often each 95% interval holds the truth, and each p-value is at most 0.05."""
    truth = causes.truth(scale=option != "unscaled")
    if option != "folds":
        truth.loc["first - second"] = truth.loc["first"] - truth.loc["second"]
    found, rejected = [], []
    for seed in range(datasets):
        result = fit_one(option, causes, seed)
        for of in MEASURES:
            rows = np.column_stack([getattr(result, of), result.conf_int(of=of)[:4]])
            if option != "folds":
                gap = result.difference(("layer", "first"), ("layer", "second"), of=of)
                rows = np.vstack([rows, gap])
            found.append(rows)
        if hasattr(result, "pvalues"):
            rejected.append(result.pvalues["layer"] <= 0.05)
    table = truth.T.stack().rename_axis(["measure", "concept"]).to_frame("truth")
    estimate, lower, upper = np.reshape(found, (datasets, len(table), 3)).transpose(2, 0, 1)
    true = table["truth"].to_numpy()
    table = table.reset_index().assign(
        estimate=estimate.mean(axis=0),
        coverage=np.mean((lower <= true) & (true <= upper), axis=0),
        width=np.mean(upper - lower, axis=0),
    )
    rates = table["concept"].map(pd.DataFrame(rejected).mean())
    return table.assign(rejected=rates.where(table["measure"] == "unique"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="data sets in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    parser.add_argument("--only", nargs="*", help="options to run, such as weights")
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)

    keys = ["option", "r", "p"]
    table = pd.read_csv(options.out) if options.out.exists() else pd.DataFrame(columns=keys)
    for cell in CELLS:
        if cell[0] in (options.only or cell) and list(cell) not in table[keys].to_numpy().tolist():
            done = study_cell(cell[0], Causes(*cell[1:]), options.datasets)
            done = done.assign(**dict(zip(keys, cell, strict=True)), datasets=options.datasets)
            table = pd.concat([table, done]) if len(table) else done
            table.to_csv(options.out, index=False, float_format="%.4g")
    print(table.pivot_table("coverage", keys, "measure", "min", sort=False).round(3))


if __name__ == "__main__":
    main()
