import copy
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats._util.files import atomic_path
from tests.cohorts import mixed_cohort
from tests.release.snapshot import seeded_cohort, seeded_results


@pytest.fixture(scope="module")
def result():
    layer, concepts = mixed_cohort(0)
    concepts = concepts.rename(columns={"a": "âge"}).assign(person=np.arange(120) // 2)
    layers = {"hidden": layer, "logit": layer[:, 0]}
    return icon_stats.fit(layers, concepts, "âge", cluster="person", n_boot=20, n_perm=19, seed=3)


@pytest.fixture
def saved(result, tmp_path):
    result.save(tmp_path / "audit.icon")
    return tmp_path / "audit.icon"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(one.conf_int(0.2), other.conf_int(0.2), check_exact=True)
    assert one.summary().as_text() == other.summary().as_text()
    assert one.settings == other.settings


def test_a_result_comes_back_whole(result, saved):
    assert_same(icon_stats.load(saved), result)
    assert_same(copy.deepcopy(result), result)


def test_a_version_1_file_still_opens():
    fixtures = Path(__file__).parent / "fixtures"
    result = icon_stats.load(fixtures / "version-1.icon")
    expected = pd.read_csv(fixtures / "version-1.csv")
    pd.testing.assert_frame_equal(result.to_frame()[expected.columns], expected)
    assert (result.nobs, result.outcome, result.settings["cluster"]) == (120, "âge", "person")


def test_a_newer_version_is_refused(saved):
    rewrite(saved, "manifest.json", lambda text: json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(icon_stats.IconError, match=r"audit\.icon has format version 99.*Upgrade"):
        icon_stats.load(saved)


def test_damage_is_refused_or_harmless(result, saved):
    whole = saved.read_bytes()
    refused = 0
    for at in range(0, len(whole), 41):
        flipped = whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        for content in (whole[:at], flipped):
            saved.write_bytes(content)
            try:
                loaded = icon_stats.load(saved)
            except icon_stats.IconError as error:
                assert "audit.icon is damaged" in str(error)
                refused += 1
            else:
                assert loaded.__reduce__() == result.__reduce__()
    assert refused > len(whole) // 41


def test_a_pickled_array_is_never_loaded(saved):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}]), allow_pickle=True)
    rewrite(saved, "unique.npy", lambda _: buffer.getvalue())
    with pytest.raises(icon_stats.IconError, match="damaged"):
        icon_stats.load(saved)


def test_missing_paths_are_named(result, tmp_path):
    with pytest.raises(icon_stats.IconError, match=r"Cannot read .*absent"):
        icon_stats.load(tmp_path / "absent")
    with pytest.raises(icon_stats.IconError, match=r"Cannot write .*absent"):
        result.save(tmp_path / "absent" / "audit.icon")


def test_a_failed_save_leaves_the_earlier_file(result, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "audit.icon"
    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(icon_stats.IconError, match="No space left"):
        result.save(path)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_every_kind_of_result_comes_back_whole(tmp_path):
    for name, result in seeded_results().items():
        result.save(tmp_path / name, rows=True)
        loaded = icon_stats.load(tmp_path / name)
        assert type(loaded) is type(result) is getattr(icon_stats, type(result).__name__)
        pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame(), check_exact=True)
        assert loaded.summary().as_text() == result.summary().as_text()


def test_rows_labelled_by_several_levels_are_saved_as_ids(tmp_path):
    data = seeded_cohort()[1].assign(visit=[1, 2] * 450).set_index(["person", "visit"])
    test = icon_stats.ood_test(data, outcome="age", prediction="predicted", concepts="site", seed=0)
    test.save(tmp_path / "test.icon", rows=True)
    labels = icon_stats.load(tmp_path / "test.icon").rows("site")["label"]
    assert list(labels) == [f"{person}/{visit}" for person, visit in test.rows("site")["label"]]


def test_a_false_shape_or_size_allocates_nothing(saved):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    rewrite(saved, "unique.npy", lambda _: header.getvalue() + bytes(64))
    with pytest.raises(icon_stats.IconError, match="damaged"):
        icon_stats.load(saved)

    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", "{}")
        archive.getinfo("manifest.json").file_size = 10**11
    with pytest.raises(icon_stats.IconError, match="claim to hold 100,000,000,000"):
        icon_stats.load(saved)


def test_a_file_names_its_format(saved):
    with zipfile.ZipFile(saved) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    assert (manifest["format"], manifest["version"]) == ("icon_stats.result", 3)


STALLED_WRITER = """
import sys
from icon_stats._util.files import atomic_path
with atomic_path(sys.argv[1]) as draft:
    draft.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


def test_the_next_save_clears_a_killed_writer_s_draft_and_no_other(result, tmp_path):
    command = [sys.executable, "-c", STALLED_WRITER, tmp_path / "killed.icon"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        hidden = set(tmp_path.iterdir())
        result.save(tmp_path / "a.icon")
        assert hidden and set(tmp_path.iterdir()) == {*hidden, tmp_path / "a.icon"}
        writer.kill()
    with atomic_path(tmp_path / "b.txt") as draft:
        draft.write_text("whole")
        result.save(tmp_path / "c.icon")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.icon", "b.txt", "c.icon"]
