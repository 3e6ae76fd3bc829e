"""Replacing a store, and writers that collide, die or run out of room."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from icon_stats import IconError, open_store
from icon_stats.data.layers import manifest as store_format
from icon_stats.data.store import writer as store_folder
from icon_stats.data.store.writer import StoreWriter
from tests.data.store.stores import FLAT, VALUES, listing, posix, write


def test_replacing_keeps_other_files(tmp_path):
    old = write(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, -VALUES)
    with pytest.raises(IconError, match="replaced since it was opened"):
        np.asarray(old["z/wide"])
    np.testing.assert_array_equal(open_store(tmp_path)["z/wide"], -VALUES)
    assert len(listing(tmp_path)) == 5 and listing(tmp_path)["notes.txt"] == b"mine"


def test_out_must_not_hold_anything_else(tmp_path):
    (tmp_path / "store.json").write_text("{}")
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "a.nii").write_text("mine")
    for out, message in [
        ("", "Will not replace"),
        ("scans", "other files"),
        ("store.json", "file"),
    ]:
        with pytest.raises(IconError, match=message):
            write(tmp_path / out)
    assert listing(tmp_path) == {"store.json": b"{}", "scans": False}
    assert listing(tmp_path / "scans") == {"a.nii": b"mine"}


def test_one_writer_at_a_time(tmp_path):
    with StoreWriter(tmp_path / "s") as first:
        first.append({"a": FLAT})
        with pytest.raises(IconError, match="being written"):
            write(tmp_path / "s")
        np.testing.assert_array_equal(first.finish()["a"], FLAT)


def test_a_writer_on_another_node_keeps_its_draft(tmp_path, monkeypatch):
    """Its process id means nothing here, and the kernel's locks do not reach it."""
    with monkeypatch.context() as node:
        node.setattr("socket.gethostname", lambda: "another-node")
        node.setattr("os.getpid", lambda: 2**22 + 1)
        with StoreWriter(tmp_path / "there"):
            shutil.copytree(tmp_path / "there", tmp_path / "s")
    before = listing(tmp_path / "s")
    with pytest.raises(IconError, match=r"being written.*delete .*\.lock"):
        write(tmp_path / "s")
    assert listing(tmp_path / "s") == before and len(before) == 2
    (tmp_path / "s" / ".lock").unlink()
    write(tmp_path / "s")
    assert not list((tmp_path / "s").glob(".*"))


KILLED_WRITES = """
import os, pathlib, signal, sys
import numpy as np
from icon_stats.data.store.writer import StoreWriter

def die(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)

for out in sys.argv[1:]:
    if os.fork() == 0:
        if "rows" not in out:
            setattr(pathlib.Path, out.rpartition("-")[2], die)
        with StoreWriter(out) as writer:
            writer.append({"a": np.ones((70_000, 2))})
            die() if "rows" in out else writer.finish()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@posix
def test_a_killed_write_leaves_the_old_store_or_the_new_one(tmp_path):
    """Killed amid the rows, before the files move, before the manifest does, and just after."""
    old = [tmp_path / f"old-{step}" for step in ("rows", "rename", "replace", "unlink")]
    new = [tmp_path / f"new-{step}" for step in ("rows", "rename", "replace")]
    for folder in old:
        write(folder)
    command = [sys.executable, "-c", KILLED_WRITES, *(folder.name for folder in old + new)]
    codes = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert codes.stdout.split() == [str(-signal.SIGKILL)] * 7
    for folder in old[:3]:
        np.testing.assert_array_equal(open_store(folder)["z/wide"], VALUES)
    np.testing.assert_array_equal(open_store(old[3])["a"], np.ones((70_000, 2)))
    for folder in new:
        with pytest.raises(IconError, match="unfinished"):
            open_store(folder)
    for folder in old + new:
        np.testing.assert_array_equal(write(folder, -VALUES)["z/wide"], -VALUES)
        assert set(listing(folder)) == {"store.json", *store_format.read_manifest(folder).files()}


KILLED_OWNER = """
import os, signal
import numpy as np
from icon_stats.data.store.writer import StoreWriter

with StoreWriter(None) as writer:
    writer.append({"a": np.ones((3, 2))})
    store = writer.finish()
os.kill(os.getpid(), signal.SIGKILL)
"""


@posix
def test_only_a_killed_process_loses_its_temporary_store(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    live = write(None)
    (tmp_path / "icon-store-mine").mkdir()
    assert subprocess.run([sys.executable, "-c", KILLED_OWNER]).returncode == -signal.SIGKILL
    assert len(listing(tmp_path)) == 3
    store_folder._clear_abandoned.cache_clear()  # as in a new process
    new = write(None)
    assert set(listing(tmp_path)) == {"icon-store-mine", live.path.name, new.path.name}
    np.testing.assert_array_equal(live["z/wide"], VALUES)


@posix
def test_a_container_with_the_same_host_name_leaves_a_live_store(tmp_path, monkeypatch):
    """It has process ids of its own, so it cannot see whether the store's owner lives."""
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"]).returncode:
        pytest.skip("needs the right to make a PID namespace")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    live = write(None)
    code = "from icon_stats.data.store.writer import TemporaryFolder; TemporaryFolder()"
    subprocess.run([*container, sys.executable, "-c", code], check=True)
    np.testing.assert_array_equal(live["z/wide"], VALUES)


@posix
def test_300_layers_under_a_limit_of_256_open_files(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        with StoreWriter(None) as writer:
            writer.append({str(k): FLAT[:, k : k + 2] for k in range(300)})
            store = writer.finish()
        firsts = [np.asarray(layer)[:, 0] for layer in store.values()]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(np.transpose(firsts), FLAT[:, :300])


@posix
@pytest.mark.parametrize("limit", [10, 30_000, 96_900])
def test_a_full_disk_changes_nothing(limit, tmp_path):
    import resource

    write(tmp_path / "old")
    before = listing(tmp_path / "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    errors = []
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        for out in ("old", "new"):
            with pytest.raises(IconError) as caught:
                write(tmp_path / out, -VALUES)
            errors.append(str(caught.value))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert all("File too large. Whatever was there is unchanged" in error for error in errors)
    assert listing(tmp_path / "old") == before and not (tmp_path / "new").exists()


def test_a_newer_version_is_neither_read_nor_replaced(tmp_path):
    (tmp_path / "store.json").write_text('{"format": "icon_stats.store", "version": 3}')
    with pytest.raises(IconError, match=r"version 3.*Upgrade"):
        open_store(tmp_path)
    with pytest.raises(IconError, match="newer release"):
        write(tmp_path)
