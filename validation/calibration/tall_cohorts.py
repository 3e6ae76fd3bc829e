"""Coverage and level in large cohorts, with rare concepts, a noisy level and unequal clusters.

Run ``python -m validation.calibration.tall_cohorts``. Finished cells are kept, so it resumes.
"""

import argparse
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats

UNITS = 10_500
MEASURES = ("importance", "direct", "unique", "marginal")
_SITE_RATES = [0.6, 0.3, 0.099, 0.001]  # the last level has about 10 units
_SIZES, _SIZE_RATES = [1, 2, 5, 40], [0.85, 0.1, 0.045, 0.005]
_FALSE = {"proxy": MEASURES[:3], "site": MEASURES, "rare_null": MEASURES}


@dataclass(frozen=True)
class TallCell:
    """A layer of `p` columns, caused by `large`, `small` and `rare`, which 0.3% of the units have.

    `proxy` correlates 0.8 with `large`. `site` and `rare_null` (0.3%) are unrelated. In a Gaussian
    layer the noise is twice as large at the rarest site. Clusters have 1 to 40 rows.
    """

    p: int
    activation: str
    design: str

    def draw(self, units: int, random: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
        unit = np.arange(units)
        if self.design == "clustered":
            unit = np.repeat(unit, random.choice(_SIZES, units, p=_SIZE_RATES))
        large, rest = random.standard_normal((2, units))[:, unit]
        rare, rare_null = (random.random((2, units)) < 0.003)[:, unit]
        site = random.choice(4, units, p=_SITE_RATES)[unit]
        concepts = {"large": large, "small": random.standard_normal(len(unit)), "rare": rare}
        concepts |= {"proxy": 0.8 * large + 0.6 * rest, "rare_null": rare_null}
        table = pd.DataFrame({**concepts, "site": pd.Categorical(site)})

        fixed = np.random.default_rng(self.p)  # the population's weights
        weights = fixed.standard_normal((6, self.p), dtype=np.float32)
        weights[:, 0] = 1.0
        noise = random.standard_normal((len(unit), 3 + self.p), dtype=np.float32)
        if self.design == "clustered":
            lasting = random.standard_normal((units, 3 + self.p), dtype=np.float32)
            noise = 0.6 * noise + 0.8 * lasting[unit]
        if self.activation == "gaussian":  # through any other, the site would shift the mean
            noise[site == 3] *= 2
        signal = np.column_stack([large, 0.1 * table["small"], 1.5 * rare, 0.3 * noise[:, :3]])
        layer = signal.astype(np.float32) @ weights + noise[:, 3:]
        layer /= np.sqrt(1.3 + weights[0] ** 2)  # about unit variance
        if self.activation == "skewed":
            layer = np.exp(0.6 * layer)
        if self.activation == "relu":  # each column is active in 5% to 30% of rows
            layer = np.maximum(layer - fixed.uniform(0.5, 1.6, self.p).astype(np.float32), 0)
        return layer, table.assign(unit=unit, weight=random.lognormal(0, 0.6, len(unit)))

    def truth(self) -> pd.DataFrame:
        """The population's shares, from a million independent rows."""
        layer, table = replace(self, design="rows").draw(10**6, np.random.default_rng(0))
        result = icon_stats.fit(layer, table.drop(columns=["unit", "weight"]), curved=False)
        truth = pd.DataFrame({name: getattr(result, name)["layer"] for name in MEASURES})
        for concept, measures in _FALSE.items():
            truth.loc[concept, list(measures)] = 0.0
        return truth

    def study(self, datasets: int) -> pd.DataFrame:
        """How often each 95% interval holds the truth, and each p-value is at most 0.05."""
        truth, found = self.truth(), []
        options = {"clustered": {"cluster": "unit"}, "weighted": {"weights": "weight"}}
        for seed in range(datasets):
            result = icon_stats.fit(
                *self.draw(UNITS, np.random.default_rng([self.p, seed])),
                formula=" + ".join(truth.index),
                n_boot=99,
                n_perm=39,
                curved=False,  # the true shares are those of the plain model
                seed=seed,
                **options.get(self.design, {}),
            )
            rates = {"rejected": result.pvalues["layer"] <= 0.05}
            for name in MEASURES:
                lower, upper = result.conf_int(of=name).to_numpy()[: len(truth)].T
                rates[name] = (lower <= truth[name]) & (truth[name] <= upper)
            found.append(pd.DataFrame(rates))
        rates = sum(each.astype(float) for each in found) / datasets
        table = rates.assign(truth=truth["importance"]).rename_axis("concept").reset_index()
        return pd.DataFrame({**asdict(self), "datasets": datasets, **table.to_dict("series")})


CELLS = [
    TallCell(1, "skewed", "rows"),
    TallCell(32, "relu", "clustered"),
    TallCell(128, "gaussian", "rows"),
    TallCell(1, "gaussian", "clustered"),
    TallCell(32, "relu", "weighted"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="data sets in each cell")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    done = [pd.read_csv(options.out)] if options.out.exists() else []
    for cell in CELLS[len(done[0].groupby(list(asdict(CELLS[0])))) if done else 0 :]:
        done.append(cell.study(options.datasets))
        print(done[-1].round(4).to_string(index=False), flush=True)
        pd.concat(done).to_csv(options.out, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
