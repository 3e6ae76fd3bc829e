"""The released names remain, and what the releases saved opens whole."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats.cli import application
from icon_stats.results.storage import from_bytes
from tests.release import snapshot

FIRST, SECOND = (Path(__file__).parent / "fixtures" / commit for commit in ("cd0c251", "50aea5c"))
RELEASED = json.loads((SECOND / "surface.json").read_text())
SAVED = [FIRST / "fit.icon", *sorted(FIRST.glob("*.state")), *sorted(SECOND.glob("*.icon"))]
# The first is spelt --curved none. The others were always refused.
WITHDRAWN = {"validate": {"--no-curved"}, "audit": {"--formula"}, "erase": {"--outcome"}}


def test_every_released_name_and_option_remains():
    surface = snapshot.python_surface(map(icon_stats.load, SECOND.glob("*.icon")))
    assert not set(RELEASED["python"]) - set(surface)
    for name, released in RELEASED["python"].items():
        if released is None:
            continue
        kinds = {option: kind for option, kind, _ in surface[name]}
        named = [option for option, kind, _ in released if not kind.startswith("VAR_")]
        assert set(named) <= set(kinds) or "VAR_KEYWORD" in kinds.values(), name
        positional = [option for option, kind, _ in released if kind.startswith("POSITIONAL")]
        kept = [option for option, kind in kinds.items() if kind.startswith("POSITIONAL")]
        assert kept[: len(positional)] == positional or "VAR_POSITIONAL" in kinds.values(), name
        before, after = (
            {option for option, kind, required in options if required and "VAR_" not in kind}
            for options in (released, surface[name])
        )
        assert after <= before or released[-1][1] == "VAR_KEYWORD", name


def test_every_released_command_and_flag_remains():
    surface = snapshot.command_line_surface(application(RELEASED["command line"]))
    for name, released in RELEASED["command line"].items():
        assert surface[name]["arguments"] == released["arguments"], name
        lost = set(released["flags"]) - set(surface[name]["flags"])
        assert lost <= WITHDRAWN.get(name, set()), name


def test_every_released_r_export_remains():
    surface = snapshot.r_surface()
    # Every result inherits the methods of icon_result.
    lost = set(RELEASED["r"]).difference(surface)
    assert {re.sub(r",icon_\w+", ",icon_result", line) for line in lost} <= set(surface)


def assert_holds(result, table):
    """The saved numbers and words are all there. New columns may stand beside them."""
    released = pd.read_csv(table).dropna(axis=1, how="all")
    found = result.to_frame()[released.columns].astype(object).replace("", np.nan)
    for name, column in released.items():
        if column.dtype.kind in "fi":
            np.testing.assert_allclose(found[name].astype(float), column, atol=1e-10, err_msg=name)
        else:
            assert list(map(str, found[name])) == list(map(str, column)), name


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_result_opens_whole_and_saves_again(path, tmp_path):
    result = from_bytes(path.read_bytes())
    result.save(tmp_path / "again.icon")
    for opened in (result, icon_stats.load(tmp_path / "again.icon")):
        assert_holds(opened, path.with_suffix(".csv"))
        assert len(opened.summary().as_text().splitlines()) > 5
    assert any(ax.has_data() for ax in result.plot().axes)
    if hasattr(result, "report"):
        assert ">site<" in result.report(tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("path", sorted(SECOND.glob("*.icon")), ids=lambda path: path.stem)
def test_every_attribute_of_a_released_result_can_be_read(path):
    result = icon_stats.load(path)
    result = result.model("a") if path.stem == "combine" else result
    owned = [name.partition(".") for name in RELEASED["python"]]
    names = [name for owner, _, name in owned if name and owner == type(result).__name__]
    assert len(names) > 5
    assert [name for name in names if not hasattr(result, name)] == []


def test_the_rows_inside_released_results_remain():
    audit, found, test = (
        icon_stats.load(SECOND / f"{n}.icon") for n in ("audit", "explore", "ood_test")
    )
    ids = [f"scan-{row:03d}" for row in range(240)]
    assert list(audit.exploration.patterns.index) == list(found.concepts.index) == ids
    assert list(audit.validation.ood.weights("site").index) == ids
    assert len(test.rows("sex")) == 2 * test.sets["n"]["sex"] > 0


def test_a_released_eraser_erases():
    layers, data = snapshot.seeded_cohort(240)
    erased = icon_stats.load(SECOND / "erase.icon").transform(layers["hidden"], data)
    design = np.c_[np.ones(240), data["age"], data["site"] == "b", data["site"] == "c"]
    np.testing.assert_allclose(np.linalg.lstsq(design, erased)[0][2:], 0, atol=1e-8)


@pytest.mark.parametrize("table", [FIRST / "clustered.csv", SECOND / "fit.csv"])
def test_a_pickled_fit_opens(table):
    assert_holds(pickle.loads(table.with_name("fit.pickle").read_bytes()), table)


def test_a_verdict_of_the_first_release_gains_its_kind():
    table = from_bytes((FIRST / "validate.state").read_bytes()).to_frame()
    assert list(table["kind"]) == ["uninformative", "worse", "no_evidence"]
