"""Python alone, R through reticulate and R through rpy2 give the same numbers."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats import rbridge

ANALYSIS = Path(__file__).with_name("analysis.R")

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def every_type(folder, _):
    rng, n = np.random.default_rng(0), 900
    site = rng.integers(3, size=n)
    age = rng.normal(55 + 2 * site, 8)

    def times(unit, count):
        return pd.Timestamp("1965-01-01") + pd.to_timedelta(rng.integers(count, size=n), unit)

    concepts = pd.DataFrame(
        {
            "steps": pd.array(rng.poisson(5000, n), "Int64"),
            "smoker": pd.array(rng.random(n) < 0.3, "boolean"),
            "größe": rng.choice(["klein", "groß", "大"], n),
            "site": pd.Categorical.from_codes(site, ["Zürich", "Graz", "Oslo"]),
            "grade": pd.Categorical.from_codes(
                rng.integers(3, size=n), ["low", "mid", "high"], ordered=True
            ),
            "born": times("D", 4000),
            "scanned": times("s", 10**9),
            "wait": pd.to_timedelta(rng.integers(200, size=n), "h"),
            "reads": pd.array(2**40 + rng.integers(10**9, size=n), "Int64"),
        }
    ).mask(np.eye(n, 9, dtype=bool))
    units = {f"unit{j}": age * rng.normal() + 9 * site + rng.normal(0, 9, n) for j in range(5)}
    folds = {name: age + 3 * site + rng.normal(0, 3, n) for name in ("predicted", "other")}
    data = concepts.assign(age=age, **units, **folds)
    path = folder / "types.csv"
    data.assign(wait=data["wait"] / pd.Timedelta(hours=1)).to_csv(path, index=False)
    return data, f"every_type({str(path)!r})", list(units), list(concepts)


def fcon1000(_, request):
    (path,) = (request.getfixturevalue("data_dir") / "fcon1000").glob("*.csv")
    data = pd.read_csv(path).copy()
    # Two crude predictions of age, made alike in each language.
    mean = "lh_MeanThickness_thickness", "rh_MeanThickness_thickness"
    data = data.assign(predicted=180 - 60 * data[mean[0]], other=180 - 60 * data[mean[1]])
    code = (
        f"within(read.csv({str(path)!r}, check.names = FALSE), "
        f"{{predicted <- 180 - 60 * {mean[0]}; other <- 180 - 60 * {mean[1]}}})"
    )
    units = [name for name in data if name.endswith("_thickness")]
    return data, code, units, ["sex", "site", "SurfaceHoles", "EstimatedTotalIntraCranialVol"]


@pytest.fixture(scope="module", params=[every_type, fcon1000], ids=lambda make: make.__name__)
def case(request, tmp_path_factory):
    """What Python computes from its own table, and the R code that should compute the same."""
    data, reading, units, concepts = request.param(tmp_path_factory.mktemp("case"), request)
    layers = {"hidden": data[units].to_numpy(), "output": data["predicted"].to_numpy()}
    fit = icon_stats.fit(layers, data[["age", *concepts]], "age", n_boot=100, n_perm=19, seed=1)
    roles = {"outcome": "age", "prediction": ["predicted", "other"], "concepts": concepts}
    options = {"given": "site", "curved": "age", "select": True, "scale": False}
    options["weights"] = 1 + np.arange(1, len(data) + 1) % 3
    split = {"outcome": "age", "prediction": roles["prediction"], "by": "site"}
    hidden = layers["hidden"]
    table = data[["age", "predicted", *concepts]]
    audit = icon_stats.audit(None, table, "age", prediction="predicted", n_boot=50, seed=5)
    moved = icon_stats.transfer(table[::2], table[1::2], "age", prediction="predicted")
    leaks = icon_stats.find_leaks(hidden[::2], hidden[[0, *range(1, len(data), 2)]])
    expected = {
        "audit": audit.to_frame(),
        "effects": audit.effects[["estimate", "lower", "upper"]],
        "transfer": moved.to_frame(),
        "leaks": leaks.to_frame()[["ratio"]],
        "options": icon_stats.fit(layers, data[["age", *concepts]], "age", **options).to_frame(),
        "combined": icon_stats.combine([fit, fit]).to_frame(),
        "reweighted": icon_stats.ood_test(data, **roles, reweight=True).to_frame(),
        "subgroups": icon_stats.subgroups(data, **split, n_boot=50, seed=3).to_frame(),
        "weights": icon_stats.balance_weights(data, outcome="age", concepts="site"),
        "erased": icon_stats.erase(hidden, data, "site", keep="age").transform(hidden),
        "patterns": icon_stats.explore(
            hidden, data[["site"]], n_patterns=2, seed=4
        ).patterns.values,
        "fit": fit.to_frame(),
        "bounds": fit.conf_int(0.2).to_numpy(),
        "ood": icon_stats.ood_test(data, **roles, seed=2, min_size=100).to_frame(),
        "partial": icon_stats.partial_r2_test(data, **roles).to_frame(),
    }
    assert expected["ood"]["feasible"].any()
    call = f"analyse({reading}, c{tuple(units)}, c{tuple(concepts)})"
    return expected, f"source({str(ANALYSIS)!r}); numbers <- {call}"


def assert_same(found, expected):
    for name in expected:
        if not isinstance(expected[name], pd.DataFrame):
            np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=1e-10)
            continue
        assert list(found[name]) == list(expected[name])
        for label, column in expected[name].items():
            if column.dtype.kind in "biuf":
                pair = (x.to_numpy(float, na_value=np.nan) for x in (found[name][label], column))
                np.testing.assert_allclose(*pair, rtol=0, atol=1e-10, err_msg=f"{name} {label}")
            elif label not in ("detail", "finding", "reason"):  # R spells these in its own way.
                assert found[name][label].tolist() == column.tolist()


def test_through_rpy2(r, case):
    expected, code = case
    assert_same(rbridge.from_r(r(f"suppressWarnings({{{code}}}); numbers")), expected)


def test_through_reticulate(r, case, tmp_path):
    expected, code = case
    script, saved = tmp_path / "script.R", str(tmp_path / "numbers.rds")
    script.write_text(f"library(iconstats); {code}; saveRDS(numbers, {saved!r})", "utf-8")
    run = subprocess.run(["Rscript", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert_same(rbridge.from_r(r["readRDS"](saved)), expected)
