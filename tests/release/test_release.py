"""A program written against cd0c251 keeps working. The fixtures are never regenerated."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats.results.storage import from_bytes
from tests.release import snapshot

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = json.loads((FIXTURES / "surface.json").read_text())


@pytest.fixture(scope="module")
def results():
    return snapshot.seeded_results()


@pytest.fixture(scope="module")
def tables(results):
    return snapshot.seeded_tables(results)


def test_every_released_name_and_argument_remains(results):
    surface = snapshot.python_surface(results)
    assert not set(RELEASED["python"]) - set(surface)
    for name, released in RELEASED["python"].items():
        if released is None:
            continue
        now = surface[name]
        assert not {item for item in released if " VAR_" not in item} - set(now), name
        positional = [item for item in released if " POSITIONAL" in item]
        assert now[: len(positional)] == positional, name
        added = set(now) - set(released)
        assert not [item for item in added if item.endswith("required") and " VAR_" not in item]


def test_every_released_command_and_flag_remains():
    surface = snapshot.command_line_surface()
    for name, released in RELEASED["command line"].items():
        assert surface[name]["arguments"] == released["arguments"]
        assert released["flags"].items() <= surface[name]["flags"].items(), name


def test_every_released_r_export_remains():
    namespace = (Path(__file__).parents[2] / "r-wrapper" / "NAMESPACE").read_text()
    assert set(RELEASED["r"]) <= set(re.findall(r"^(?:export|S3method)\(.*\)$", namespace, re.M))


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.csv")))
def test_a_seed_gives_the_released_numbers(tables, name):
    released = pd.read_csv(FIXTURES / f"{name}.csv")
    for column, values in released.items():
        now = tables[name][column]
        if values.dtype.kind == "f" and values.notna().any():
            # The probe's solver stops at a tolerance, and so follows the machine's rounding.
            is_probe = tables[name].get("method", "") == "probe"
            assert np.allclose(now, values, atol=np.where(is_probe, 1e-2, 1e-7), equal_nan=True)
        elif column not in ("verdict", "reason", "remark") and values.notna().any():
            assert list(now) == list(values), column


def assert_holds_released_table(result, name):
    released = pd.read_csv(FIXTURES / f"{name}.csv").dropna(axis=1, how="all")
    table = result.to_frame()[released.columns].replace("", np.nan)
    pd.testing.assert_frame_equal(table, released, check_dtype=False, atol=1e-10)
    assert "site" in result.summary().as_text()


def test_a_saved_or_pickled_fit_opens():
    assert_holds_released_table(icon_stats.load(FIXTURES / "fit.icon"), "fit")
    assert_holds_released_table(pickle.loads((FIXTURES / "fit.pickle").read_bytes()), "clustered")


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.state")))
def test_what_r_saved_opens_and_saves_again(name, tmp_path):
    result = from_bytes((FIXTURES / f"{name}.state").read_bytes())
    result.save(tmp_path / "again.icon")
    for opened in (result, icon_stats.load(tmp_path / "again.icon")):
        assert_holds_released_table(opened, name)


def test_a_released_verdict_gains_its_kind():
    table = from_bytes((FIXTURES / "validate.state").read_bytes()).to_frame()
    assert list(table["kind"]) == ["uninformative", "worse", "no_evidence"]
