import io
import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats.cli import main
from icon_stats.data.store.writer import StoreWriter

FEATURES = ["lh_a", "lh_b", "rh_a"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(3)
    table = pd.DataFrame(
        {
            "id": [f"{row:04d}" for row in range(40)],
            "age": rng.uniform(20, 80, 40),
            "site": np.arange(40) % 4 + 1,
            "=bmi": rng.normal(25, 3, 40),
        }
    )
    table[FEATURES] = rng.normal(size=(40, 3)) + table[["age"]].to_numpy() / 20
    table.to_csv("all.csv", index=False)
    table[["id", "age", "=bmi"]].to_csv("people.tsv", sep="\t", index=False)
    return table


@pytest.fixture
def run(capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        return stop.value.code, *capsys.readouterr()

    return run


def shares(run, line):
    code, out, err = run(f"fit {line} --format json")
    assert (code, err) == (0, "")
    rows = pd.DataFrame(json.loads(out)["rows"]).query("concept != '(unexplained)'")
    return {(row.layer, row.concept): row.importance for row in rows.itertuples()}


def same(found, result):
    expected = result.importance.T.stack().to_dict()
    return list(found) == list(expected) and found == pytest.approx(expected)


@pytest.mark.parametrize(
    "line",
    [
        "all.csv --activations '?h_*' --concepts age,=bmi",
        "all.csv --features lh_a,lh_b -a rh_a -c age -c '=*' --id id",
        "all.csv -a '*_*' -c people.tsv --id id",
        "all.csv -a '*_*' --formula 'age + `=bmi`'",
        "people.tsv -a x.npy --id id",
        "all.csv -a x.npy -c age,=bmi",
        *(f"-a x.{kind} -c people.tsv --id id" for kind in ("csv", "parquet", "arrow")),
    ],
)
def test_inputs(run, table, line):
    np.save("x.npy", table[FEATURES])
    features = table[["id", *FEATURES]][::-1].reset_index(drop=True)
    features.to_csv("x.csv"), features.to_parquet("x.parquet"), features.to_feather("x.arrow")
    assert same(shares(run, line), icon_stats.fit(table[FEATURES], table[["age", "=bmi"]]))


def test_layers_and_options(run, table):
    layers = {"left": table[FEATURES[:2]], "right": table[FEATURES[2:]]}
    options = {"categorical": "site", "groups": {"g": ["site", "=bmi"]}, "adjust": False}
    expected = icon_stats.fit(layers, table[["age", "site", "=bmi"]], "age", **options)
    common = "all.csv --id id --outcome age --categorical site --groups g=site,=bmi --no-adjust"
    assert same(shares(run, f"{common} -a 'left=lh_*' -a right=rh_a"), expected)

    common += " -c age"
    np.save("left.npy", layers["left"]), np.save("r.npy", layers["right"])
    assert same(shares(run, f"{common} -a left.npy -a right=r.npy"), expected)
    with StoreWriter("store") as writer:
        arrays = {name: layer.to_numpy()[::-1] for name, layer in layers.items()}
        writer.append({**arrays, "other": np.eye(40)}, ids=table["id"].tolist()[::-1])
        writer.finish()
    assert same(shares(run, f"{common} -a store --layers left,'r*'"), expected)


def test_inference_and_files(run, table, tmp_path):
    table.assign(person=np.arange(40) % 32).to_csv("all.csv")
    line = "fit all.csv -a '?h_*' -c age,=bmi --cluster person --n-boot 200 --n-perm 99 --seed 4"
    assert run(f"{line} --out shares.csv --save fit.icon")[:2] == (0, "")
    options = {"cluster": "person", "n_boot": 200, "n_perm": 99, "seed": 4}
    expected = icon_stats.fit(
        table[FEATURES], pd.read_csv("all.csv")[["age", "=bmi", "person"]], **options
    )
    pd.testing.assert_frame_equal(icon_stats.load("fit.icon").to_frame(), expected.to_frame())
    written = pd.read_csv("shares.csv")
    assert written["concept"].tolist() == ["age", "'=bmi", "(unexplained)"]
    np.testing.assert_allclose(
        written.select_dtypes(float), expected.to_frame().select_dtypes(float)
    )


def test_reading_options(run, table):
    table.loc[0, "age"], table.loc[1, "=bmi"] = -9999, 99
    table["scan"] = [f"0{row % 9 + 1}/02/2020" for row in range(40)]
    table.to_csv("all.csv", sep=";", decimal=",")
    line = "fit all.csv -a '?h_*' -c age,=bmi,scan --format json"
    line += " --na-values -9999 --na-values =bmi=99"
    assert "--date-format" in run(line)[2]
    code, out, err = run(f"{line} --date-format %d/%m/%Y")
    assert (code, err, json.loads(out)["nobs"]) == (0, "", 38)


def test_general_missing_codes_are_saved_and_reach_validate(run, table):
    table["guess"] = table["age"] + table["lh_a"]
    table.loc[:4, "=bmi"] = -9
    table.to_csv("all.csv", index=False)
    line = "fit all.csv -a '?h_*' -c age,=bmi --outcome age --na-values=-9 --na-values age=0"
    assert run(f"{line} --save fit.icon")[0] == 0
    result = icon_stats.load("fit.icon")
    assert result.settings["na_values"] == {"(every column)": ["-9"], "age": ["0"]}
    validation = icon_stats.validate(result, "all.csv", prediction="guess", seed=0)
    table.replace(-9, np.nan).to_csv("blank.csv", index=False)
    blank = icon_stats.validate(result, "blank.csv", prediction="guess", seed=0)
    pd.testing.assert_frame_equal(validation.to_frame(), blank.to_frame())


def test_warnings_are_plain_lines_and_notes_spell_flags(run, table):
    table.assign(age=table["age"].where(table.index >= 15)).to_csv("all.csv", index=False)
    code, out, err = run("fit all.csv -a '?h_*' -c age,site")
    assert code == 0 and "--as-is site" in " ".join(out.split())
    assert err and all(line.startswith("Warning: ") for line in err.splitlines())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("all.csv -c age", "--activations"),
        ("-a all.csv", "--concepts"),
        ("all.csv -a 'x*' -c age", "No column is left to match 'x*'"),
        ("all.csv -a lh_a -c agee", "Did you mean 'age'?"),
        ("all.csv -a lh_a -c people.tsv -c age", "one file"),
        ("all.csv -a lh_a", "'id' has 40 levels"),
        ("all.csv -a lh_a -c age --groups g", "NAME=COLUMNS"),
        ("all.csv -a lh_a -c age --layers fc", "no store"),
        ("all.csv -a lh_a -c age --n-boot -1", "--n-boot must be"),
        ("all.csv -a none.npy -c age", "no file"),
        ("none.csv -a lh_a", "no file"),
        ("all.csv -a lh_a -c age --save all.csv", "uses it too"),
        ("all.csv -a lh_a -c age --save old.csv", "uses it too"),
        ("all.csv -a lh_a -c age --save none/fit.icon", "no folder"),
        ("all.csv -a lh_a -c age --out new.xlsx", "--format"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(run, table, tmp_path, line, message):
    (tmp_path / "old.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, out, err = run(f"fit --out old.csv {line}")
    assert (code, out) == (1, "") and err.startswith("Error: ") and err.count("\n") == 1
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_usage(run):
    code, out, _ = run("--help")
    names = ("demo", "fit", "compare", "validate", "extract", "report", "inspect")
    assert code == 0 and all(f"\n  {name} " in out for name in names)
    assert run("fit --missing omit")[0] == 2
    assert run("--version")[1] == f"icon-stats {icon_stats.__version__}\n"


def test_help_waits_for_no_heavy_library():
    code = "import sys, icon_stats.cli; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    command = [sys.executable, "-m", "icon_stats", "--version"]
    assert subprocess.run(command, capture_output=True, check=True).stdout.startswith(b"icon-stats")


def test_inspect(run, table):
    code, out, err = run("inspect all.csv --id id")
    assert (
        (code, err) == (0, "")
        and "Strongly associated" in out
        and "look like codes" in " ".join(out.split())
    )
    out = run("inspect all.csv --columns site,=* --categorical site --format csv")[1]
    found = pd.read_csv(io.StringIO(out))[["column", "type", "df"]]
    assert found.to_numpy().tolist() == [["site", "factor", 3], ["'=bmi", "numeric", 1]]


def test_reference_values(run, data_dir):
    concepts = "age,sex,site,SurfaceHoles,EstimatedTotalIntraCranialVol"
    path = shlex.quote(str(data_dir / "fcon1000" / "fcon1000.csv"))
    found = shares(run, f"{path} --activations '*_thickness' --concepts {concepts}")
    expected = [0.04149, 0.00247, 0.27327, 0.00461, 0.00162]
    assert list(found.values()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("-a 'lh_*,rh_*' --formula '. - site - `=bmi`'", {}),
        ("-a '[alr]*' --formula age", {}),
        ("-a '[alr]*' --formula 'age' --groups g=age", {"groups": {"g": ["age"]}}),
        ("-a 'lh_*,rh_*' -c age --groups 'g=*a*'", {"groups": {"g": ["age"]}}),
    ],
)
def test_a_pattern_never_makes_a_column_both_feature_and_concept(run, table, line, options):
    expected = icon_stats.fit(table[FEATURES], table[["age"]], **options)
    assert same(shares(run, f"all.csv --id id {line}"), expected)


@pytest.mark.parametrize("start", ["-", "=", "+", "@"])
def test_an_erased_layer_joins_again_on_ids_that_look_like_formulas(run, table, start):
    table.assign(id=start + "x" + table["id"]).to_csv("all.csv", index=False)
    assert run("erase all.csv -a '?h_*' --id id --remove age --erased clean.csv")[0] == 0
    assert pd.read_csv("clean.csv")["id"][0] == f"'{start}x0000"
    code, out, _ = run("fit all.csv -a clean.csv -c age --id id --format json")
    assert (code, json.loads(out)["nobs"]) == (0, 40)


def test_leaks_names_the_copied_row_and_the_shared_person(run, table):
    train, test = np.random.default_rng(0).normal(size=(2, 300, 32))
    test[7] = train[42] + 0.05 * test[7]
    np.save("train.npy", train), np.save("test.npy", test)
    for name, first in (("train", 0), ("test", 149)):
        pd.DataFrame({"lesion": first + np.arange(300) // 2}).to_csv(f"{name}.csv", index=False)
    line = "leaks train.npy test.npy --cluster lesion --people train.csv"
    assert "two --people" in run(line)[2]
    code, out, _ = run(f"{line} --people test.csv --format json --save leaks.icon")
    assert (code, [(row["test"], row["train"]) for row in json.loads(out)["rows"]]) == (
        0,
        [(7, 42)],
    )
    assert list(map(int, icon_stats.load("leaks.icon").shared)) == [149]
