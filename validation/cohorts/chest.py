"""CheXNet's predictions for the test films of ChestX-ray14."""

import numpy as np
import pandas as pd

import icon_stats
from validation.workspace import find_data

SOURCE = "Zech's reproduce-chexnet (preds.csv), joined to NIH's Data_Entry_2017_v2020.csv"
CONCEPTS = ["patient", "age", "sex", "view", "followup"]
CHANGES = ("reversed", "strengthened", "reversed to 1/5", "strengthened fivefold", "unchanged")


def load(quick: bool) -> tuple[pd.DataFrame, list[str]]:
    films = pd.read_csv(find_data("chexnet/predictions.csv.gz", SOURCE))
    findings = [name.removeprefix("prob_") for name in films if name.startswith("prob_")]
    return (films[films["patient"] % 5 == 0], findings[2:4]) if quick else (films, findings)


def audit(films: pd.DataFrame, findings: list[str], n_boot: int) -> icon_stats.Audit:
    prediction = {name: f"prob_{name}" for name in findings}
    table = films[[*CONCEPTS, *findings, *prediction.values()]]
    return icon_stats.audit(
        None, table, findings, prediction=prediction, cluster="patient", n_boot=n_boot, seed=0
    )


def tilted(films: pd.DataFrame, finding: str, change: str, random: np.random.Generator):
    """As many films, resampled so that the view has another odds ratio with the finding."""
    is_case, is_ap = films[finding] == 1, films["view"] == "AP"
    counts = pd.crosstab(is_case, is_ap).to_numpy() + 0.5
    link = np.log(counts[0, 0] * counts[1, 1] / (counts[0, 1] * counts[1, 0]))
    step = {
        "reversed": -2 * link,
        "strengthened": np.sign(link) * max(abs(link), np.log(2)),
        "reversed to 1/5": -link - np.sign(link) * np.log(5),
        "strengthened fivefold": np.sign(link) * np.log(5),
        "unchanged": 0,
    }[change]
    chances = np.exp(step / 2 * (is_case == is_ap))
    # Systematic resampling, within cases and within controls, adds the least noise of its own.
    copies = chances / chances.groupby(is_case).transform("mean")
    films, copies = (each.loc[is_case.sort_values(kind="stable").index] for each in (films, copies))
    copies = np.diff(np.floor(np.r_[0, copies.cumsum()] + random.random())).astype(int)
    return films.loc[films.index.repeat(copies)].reset_index(drop=True)


def forecasts(films: pd.DataFrame, findings: list[str], split: int) -> pd.DataFrame:
    """Half of the patients develop, and the AUC is forecast for the other half."""
    random, rows = np.random.default_rng(split), {}
    patients = films["patient"].unique()
    is_first = films["patient"].isin(random.choice(patients, len(patients) // 2, replace=False))
    for finding in findings:
        roles = {"prediction": f"prob_{finding}", "cluster": "patient"}
        table = films[[*CONCEPTS, finding, roles["prediction"]]]
        for change in CHANGES:
            external = tilted(table[~is_first], finding, change, random)
            result = icon_stats.transfer(table[is_first], external, finding, **roles)
            parts = result.to_frame().set_index("part")["estimate"]
            rows[split, finding, change] = {
                "cases": external[finding].sum(),
                **result.performance["estimate"],
                **parts[["view", "rest"]],
            }
    return pd.DataFrame.from_dict(rows, orient="index")
