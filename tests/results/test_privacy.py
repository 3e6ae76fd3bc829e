"""What is made for others holds no id and no row's values, unless that is asked for."""

import copy
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import icon_stats
from icon_stats import IconError
from icon_stats.cli import main
from icon_stats.rbridge._objects import for_r

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

N = 400
RELEASED = Path(__file__).parents[1] / "release" / "fixtures" / "50aea5c"


@pytest.fixture(scope="module")
def rows():
    """A layer and a table, each with people whom the other lacks, so that notes name them."""
    rng = np.random.default_rng(0)
    ids = [f"MRN{number}" for number in range(N + 6)]
    ill, ward = rng.integers(2, size=(2, N + 6))
    risk = 1 / (1 + np.exp(1 - ill - ward + rng.normal(size=N + 6)))
    table = pd.DataFrame({"mrn": ids, "ill": ill, "ward": np.where(ward, "a", "b"), "risk": risk})
    table["age"] = rng.normal(60, 9, N + 6) + 4 * ill
    layer = pd.DataFrame(rng.normal(size=(N + 6, 6)) + risk[:, None]).assign(mrn=ids)
    return layer[3:], table[:-3]


@pytest.fixture(scope="module")
def audit(rows):
    options = {"id": "mrn", "join": "inner", "n_boot": 50, "n_perm": 0, "n_patterns": 2, "seed": 0}
    return icon_stats.audit(*rows, "ill", prediction="risk", **options)


def contents(path):
    """A saved file's bytes, and the greatest number of rows that one of its members has."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    lengths = [0]
    for name, content in members.items():
        if name.endswith(".npy"):
            lengths += np.load(io.BytesIO(content)).shape
        elif name.endswith(".arrow") and not name.startswith("curves"):  # Those are on a grid.
            lengths.append(pa.ipc.open_stream(content).read_all().num_rows)
    return b"".join(members.values()), max(lengths)


def test_a_saved_audit_holds_no_id_no_row_and_no_hash(audit, tmp_path):
    assert any("MRN" in note for note in audit.notes)
    audit.save(tmp_path / "shared.icon")
    content, longest = contents(tmp_path / "shared.icon")
    assert b"MRN" not in content and b"sketch" not in content
    assert longest < N / 2
    loaded = icon_stats.load(tmp_path / "shared.icon")
    pd.testing.assert_frame_equal(loaded.to_frame(), audit.to_frame())
    pd.testing.assert_frame_equal(loaded.exploration.units, audit.exploration.units)
    assert len(loaded.notes) == len(audit.notes)
    assert "are unmatched ([withheld])" in " ".join(loaded.notes)
    assert "ward" in loaded.exploration.summary().as_text()
    assert for_r(loaded) is not None


def test_a_result_without_rows_says_what_it_lacks(audit, tmp_path):
    audit.save(tmp_path / "shared.icon")
    loaded = icon_stats.load(tmp_path / "shared.icon")
    for ask in (
        lambda: loaded.exploration.patterns,
        lambda: loaded.exploration.top_rows("pattern_1"),
        lambda: loaded.exploration.plot_rows(),
        lambda: loaded.validation.ood.weights("ward"),
        lambda: icon_stats.combine([loaded.fit, loaded.fit]),
    ):
        with pytest.raises(IconError, match=r"saved without them.*rows=True"):
            ask()


def test_asking_for_rows_or_pickling_loses_nothing(audit, tmp_path):
    audit.save(tmp_path / "whole.icon", rows=True)
    whole = icon_stats.load(tmp_path / "whole.icon")
    for same in (whole, pickle.loads(pickle.dumps(audit)), copy.deepcopy(audit)):
        assert same.notes == audit.notes and same.fit.notes == audit.fit.notes
        pd.testing.assert_frame_equal(same.exploration.patterns, audit.exploration.patterns)
        assert same.validation.ood.weights("ward").equals(audit.validation.ood.weights("ward"))
        same.save(tmp_path / "shared.icon")
        assert b"MRN" not in contents(tmp_path / "shared.icon")[0]


def test_a_report_names_rows_only_when_asked(audit, tmp_path):
    def page(result, **options):
        return result.report(tmp_path / "page.html", **options).read_text("utf-8")

    assert "MRN" not in page(audit, repair=audit) + page(audit.fit)
    assert audit.exploration.top_rows("pattern_1")[0] in page(audit, rows=True)
    with pytest.raises(IconError, match="rows must be True or False"):
        page(audit, rows="False")


def test_a_saved_test_holds_no_row(rows, tmp_path):
    table, roles = rows[1], {"prediction": "risk", "id": "mrn", "seed": 0}
    fit = icon_stats.fit(table["risk"], table[["ill", "age"]], "ill")
    for test in (
        icon_stats.ood_test(table, outcome="ill", concepts="age", min_size=50, **roles),
        icon_stats.validate(fit, table, reweight=True, **roles),
    ):
        for asked in (True, False):
            test.save(tmp_path / "test.icon", rows=asked)
            content, longest = contents(tmp_path / "test.icon")
            assert (b"MRN" in content, longest > 50) == (asked, asked)
        loaded = icon_stats.load(tmp_path / "test.icon")
        assert loaded.summary().as_text() == test.summary().as_text()
        assert loaded.plot().axes


def test_a_fit_and_an_exploration_keep_what_they_are_for(audit, tmp_path):
    audit.fit.save(tmp_path / "fit.icon")
    assert b"MRN" not in contents(tmp_path / "fit.icon")[0]
    fit = icon_stats.load(tmp_path / "fit.icon")
    assert icon_stats.combine([fit, fit]).runs["rows"].nunique() == 1
    audit.exploration.save(tmp_path / "found.icon")
    assert len(icon_stats.load(tmp_path / "found.icon").patterns) == N
    audit.exploration.save(tmp_path / "found.icon", rows=False)
    assert b"MRN" not in contents(tmp_path / "found.icon")[0]


def test_an_audit_of_the_last_release_can_be_shared(tmp_path):
    audit = icon_stats.load(RELEASED / "audit.icon")
    audit.save(tmp_path / "shared.icon")
    assert b"scan-" in contents(RELEASED / "audit.icon")[0]
    assert b"scan-" not in contents(tmp_path / "shared.icon")[0]


def test_a_user_sees_no_mark_in_a_message(audit, rows):
    with pytest.raises(IconError, match=r"unmatched \('MRN403', ") as refusal:
        icon_stats.fit(rows[0], rows[1][["mrn", "age"]], id="mrn")
    assert all(text.isprintable() for text in (str(refusal.value), *audit.notes))


def test_gathered_notes_and_those_on_spellings_name_nobody(rows, tmp_path):
    people = [f"{'mrn' if row == 1 else 'MRN'}{row // 4}" for row in range(len(rows[1]))]
    table, roles = rows[1].assign(mrn=people), {"outcome": "ill", "prediction": "risk"}
    fit = icon_stats.fit(*rows, id="mrn", join="inner")
    for result in (icon_stats.combine([fit]), icon_stats.subgroups(table, **roles)):
        assert "MRN" in " ".join(result.notes)
        result.save(tmp_path / "shared.icon")
        assert b"MRN" not in contents(tmp_path / "shared.icon")[0]


def test_a_report_s_further_sections_name_nobody(audit, rows, tmp_path):
    table = rows[1].set_index("mrn")
    layer = pd.DataFrame(np.random.default_rng(0).normal(size=(len(table), 40)), table.index)
    sides = layer[:300], layer[290:]
    page = audit.report(
        tmp_path / "page.html",
        leaks=icon_stats.find_leaks(*sides, cluster=[side.index for side in sides]),
        intervention=icon_stats.intervene(np.sqrt, table["risk"], np.square, table["ill"]),
        transfer=icon_stats.transfer(table, table[::2], "ill", prediction="risk"),
    )
    assert "MRN" not in page.read_text("utf-8")


@pytest.mark.parametrize("id", [None, "mrn"])
def test_a_saved_inspection_names_nobody(rows, id, tmp_path):
    table = rows[1].assign(
        mother=[f"MRN{row // 4}" for row in range(len(rows[1]))],
        patient=[f"MRN{row % 20}" for row in range(len(rows[1]))],
        age=rows[1]["age"].mask(rows[1].index == 7, 41209.0),
    )
    found = icon_stats.inspect_table(table.set_axis(table["mrn"].to_list()), id=id)
    described = found.to_frame().set_index("column")
    assert "MRN7" in described.loc["age", "remark"] and "MRN0" in described.loc["mother", "values"]
    found.save(tmp_path / "whole.icon", rows=True)
    assert icon_stats.load(tmp_path / "whole.icon").to_frame().equals(found.to_frame())
    found.save(tmp_path / "shared.icon")
    assert b"MRN" not in contents(tmp_path / "shared.icon")[0]
    shared = icon_stats.load(tmp_path / "shared.icon").to_frame().set_index("column")
    assert shared.loc[["ward", "risk"]].equals(described.loc[["ward", "risk"]])


@pytest.mark.parametrize("ending", ["json", "txt"])
@pytest.mark.parametrize(
    "words",
    [
        "inspect table.csv",
        "fit -a layer.csv -c table.csv --id mrn --join inner",
        "audit -a layer.csv -c table.csv --id mrn --join inner --outcome ill --prediction risk "
        "--n-boot 0 --n-perm 0 --n-patterns 2",
    ],
)
def test_a_command_s_file_names_rows_only_when_asked(rows, words, ending, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows[0].to_csv("layer.csv", index=False)
    rows[1].to_csv("table.csv", index=False)
    for asked in (False, True):
        with pytest.raises(SystemExit, match="0"):
            main([*words.split(), "--out", f"found.{ending}", *["--rows"] * asked])
        assert ("MRN" in Path(f"found.{ending}").read_text("utf-8")) == asked
