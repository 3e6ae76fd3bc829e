"""How often the audit's verdicts are wrong, and how often its limits hold the truth.

    python -m validation.calibration.audits [--sets 300] [--cells NUMBER ...]

Every data set has a weak concept of twice the margin, a strong one of four times, and five harmless
ones: three idle, one that goes with the outcome, and a proxy of the strong one.
"""

import argparse
import warnings
import zlib
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

import icon_stats

MARGIN = 0.01
SIZES = {"weak": 2 * MARGIN, "strong": 4 * MARGIN}
HARMLESS = ["sex", "ward", "height", "tied", "proxy"]
POPULATION = 1_000_000
RESULTS = Path(__file__).with_suffix(".csv")


@dataclass(frozen=True)
class Cell:
    outcome: str = "30%"
    n: int = 1000
    effect: str = "shift"
    clusters: int = 0
    gaps: bool = False

    def __str__(self):
        return " ".join(map(str, asdict(self).values()))


CELLS = [
    Cell("5%", 150),
    Cell("number", 150),
    Cell("5%"),
    Cell("time"),
    Cell("30%", effect="slope"),
    Cell("number", effect="product"),
    Cell("30%", effect="spread"),
    Cell("30%", effect="rare"),
    Cell("30%", gaps=True),
    Cell("30%", 1500, clusters=30),
    Cell("number", 1500, clusters=500),
    Cell("5%", 3000),
    Cell("number", 30_000),
]


def cohort(cell, random):
    """The table without a prediction, the prediction's sound part, and its noise."""
    n = cell.n
    unit = np.arange(n)
    if cell.clusters:  # The largest is about ten times the smallest.
        sizes = np.exp(np.linspace(0, 2.3, cell.clusters))
        unit = random.choice(cell.clusters, n, p=sizes / sizes.sum())

    def shared():
        return random.normal(size=unit.max() + 1)[unit]

    def own():
        return random.normal(size=n)

    # Skewed, with heavier tails than a normal distribution.
    noise = (random.gamma(4, size=n) - 4) / 2
    noise = 0.3**0.5 * shared() + 0.7**0.5 * noise if cell.clusters else noise
    latent = own()
    if cell.outcome == "number":
        y, sound = 60 + 10 * latent, 2 * latent
    elif cell.outcome == "time":
        y, sound = None, np.zeros(n)
    else:
        y = rankdata(latent) > n * (1 - float(cell.outcome[:-1]) / 100)
        sound, noise = 1.5 * y - 2, noise * (1 + 0.3 * y)
    cut = 1.88 if cell.effect == "rare" else 0.3  # 3% or 38% of the rows
    table = pd.DataFrame(
        {
            "weak": own() > cut,
            "strong": 0.3 * latent + 0.954 * own() > cut,
            "sex": shared() > 0,
            "ward": np.array(list("abc"))[np.digitize(own(), [-0.5, 0.5])],
            "height": 170 + 10 * shared(),
            "tied": np.exp(0.5 * (0.5 * latent + 0.866 * own())),
            "partner": own() > 0,
        }
    )
    table["proxy"] = 2 * table["strong"] + 1.5 * own()
    if y is not None:
        table["y"] = y * 1
    if cell.clusters:
        table["unit"] = unit
    return table, sound, noise


def part(cell, table, values, noise):
    """An effect of unit strength, if the rows had these values of a concept."""
    centred = values - (0.03 if cell.effect == "rare" else 0.382)
    if cell.effect == "slope":
        middle, spread = (60, 10) if cell.outcome == "number" else (0.3, 0.458)
        return centred * (table["y"].to_numpy() - middle) / spread
    if cell.effect == "product":
        return centred * (2 * table["partner"].to_numpy() - 1)
    return centred * noise if cell.effect == "spread" else centred


def predicted(cell, table, sound, noise, strengths, **replaced):
    values = {name: replaced.get(name, table[name].to_numpy()) for name in SIZES}
    return sound + noise + sum(strengths[k] * part(cell, table, values[k], noise) for k in SIZES)


def with_prediction(cell, table, z, random):
    if cell.outcome == "time":
        times, ends = random.exponential(np.exp(-z)), random.uniform(0, 2, len(z))
        return table.assign(p=z, y=np.minimum(times, ends), died=(times < ends) * 1)
    return table.assign(p=60 + 4 * z if cell.outcome == "number" else expit(z))


def performance(cell, table, z, random):
    """Higher is better: the AUC, the concordance in random pairs, or minus the MAE."""
    y = table["y"].to_numpy()
    if cell.outcome == "number":
        return -np.abs(60 + 4 * z - y).mean()
    if cell.outcome == "time":
        other = np.roll(np.arange(len(y)), 1)
        first = (y < y[other]) & (table["died"].to_numpy() == 1)
        return np.mean(z[first] > z[other][first])
    return (rankdata(z)[y == 1].mean() - (y.sum() + 1) / 2) / (y == 0).sum()


@cache
def truth(cell):
    """The strengths that give the two sizes, and the strong concept's harm, in a million rows."""
    random = np.random.default_rng(0)
    table, sound, noise = cohort(replace(cell, n=POPULATION), random)
    others = {name: random.permutation(table[name].to_numpy()) for name in SIZES}
    variances = {name: part(cell, table, others[name], noise).var() for name in SIZES}
    strengths = dict.fromkeys(SIZES, 0.0)
    for _ in range(4):
        z = pd.Series(predicted(cell, table, sound, noise, strengths))
        if cell.outcome != "time":
            z -= z.groupby(table["y"].round(1)).transform("mean")
        strengths = {name: (SIZES[name] * z.var() / variances[name]) ** 0.5 for name in SIZES}
    z = predicted(cell, table, sound, noise, strengths)
    table = with_prediction(cell, table, z, random)
    moved = predicted(cell, table, sound, noise, strengths, strong=others["strong"])
    harm = performance(cell, table, z, random) - performance(cell, table, moved, random)
    return strengths, harm


def one_audit(cell, number):
    random = np.random.default_rng([zlib.crc32(str(cell).encode()), number])
    strengths, harm = truth(replace(cell, n=0, clusters=0, gaps=False))
    table, sound, noise = cohort(cell, random)
    table = with_prediction(cell, table, predicted(cell, table, sound, noise, strengths), random)
    table = table if cell.effect == "product" else table.drop(columns="partner")
    if cell.gaps:  # More often among those with a high proxy, or with the outcome.
        strong = table["strong"].astype(float)
        table["strong"] = strong.mask(random.random(cell.n) < expit(table["proxy"] / 3 - 2))
        table["height"] = table["height"].mask(random.random(cell.n) < 0.15 + 0.2 * table["y"])
        table["ward"] = table["ward"].mask(random.random(cell.n) < 0.1)
    options = {"event": "died"} if cell.outcome == "time" else {}
    options |= {"cluster": "unit"} if cell.clusters else {}
    audit = icon_stats.audit(None, table, "y", prediction="p", n_boot=0, **options)

    found, shifts = audit.evidence, cell.effect in ("shift", "rare")
    status, strong = found["status"], found.loc["strong"]
    sizes = SIZES | dict.fromkeys(HARMLESS, 0)
    if cell.effect == "spread":  # It moves no mean, so size and harm by replay do not count it.
        sizes, harm = dict.fromkeys(sizes, 0), 0
    effect = audit.effects.query("concept == 'strong'").iloc[0]
    sign = 1 if effect["level"] in ("True", "1") else -1
    true_effect = sign * strengths["strong"] * shifts * (4 if cell.outcome == "number" else 1)

    def holds(row, key, value):
        return row[f"{key}_lower"] <= value <= row[f"{key}_upper"]

    return {
        "harmless_concern": status[HARMLESS].eq("concern").any(),
        "weak_cleared": status["weak"] == "clear",
        "strong_cleared": status["strong"] == "clear",
        "strong_concern": status["strong"] == "concern",
        "idle_clear": status[["sex", "ward"]].eq("clear").mean(),
        "size_covers": np.mean([holds(found.loc[k], "size", sizes[k]) for k in SIZES]),
        "idle_size_covers": np.mean([holds(found.loc[k], "size", 0) for k in HARMLESS]),
        "effect_covers": effect["lower"] <= true_effect <= effect["upper"],
        "harm_covers": holds(strong, "harm", harm),
        "idle_harm_covers": np.mean([holds(found.loc[k], "harm", 0) for k in HARMLESS]),
        "harm": strong["harm"],
        "true_harm": harm,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=300)
    parser.add_argument("--cells", nargs="*", type=int, help="Run these only, and keep the rest.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    for at in arguments.cells or range(len(CELLS)):
        audits = pd.DataFrame([one_audit(CELLS[at], number) for number in range(arguments.sets)])
        row = {"cell": at, **asdict(CELLS[at]), "sets": len(audits), **audits.mean().round(4)}
        kept = pd.read_csv(RESULTS).query("cell != @at") if RESULTS.exists() else None
        pd.concat([kept, pd.DataFrame([row])]).sort_values("cell").to_csv(RESULTS, index=False)
        print(*row.values(), flush=True)


if __name__ == "__main__":
    main()
