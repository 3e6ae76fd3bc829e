"""Putting a store's files in place, so that the folder holds the old store or the new one."""

import errno
import os
import shutil
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from icon_stats._util.errors import InputError
from icon_stats.io.store.manifest import DRAFT_PREFIX, MANIFEST, Manifest, read_manifest
from icon_stats.io.store.reader import as_folder

if sys.platform != "win32":
    import fcntl


class TemporaryFolder:
    """A folder that is deleted with the last reference to this object, or at exit."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="icon-store-")).resolve()
        self.delete = weakref.finalize(self, _delete_own, self.path, os.getpid())


def _delete_own(path: Path, pid: int) -> None:
    if os.getpid() == pid:  # A forked child, such as a data loader's worker, must leave it.
        shutil.rmtree(path, ignore_errors=True)


class Destination:
    """A store's folder while it is written.

    Files grow in a hidden draft folder. They then move in beside those of the old store, under
    other names, and the manifest is swapped in one rename: no crash can leave a mixture.
    """

    def __init__(self, out: str | os.PathLike[str] | None, token: str) -> None:
        self.temporary = TemporaryFolder() if out is None else None
        self.folder = self.temporary.path if self.temporary else as_folder(out, "out")
        self.draft = self.folder / f"{DRAFT_PREFIX}{token}"
        self._created = False
        self._lock: int | None = None
        self._old_files: list[str] = []
        self._moved: list[Path] = []

    def claim(self) -> None:
        """Refuse a folder that holds anything but a store, or that is being written to."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"Cannot write a store to {self.folder}: it is a file. Name a folder.")
        created = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = _lock(self.folder)
        self._created = created
        drafts = list(self.folder.glob(f"{DRAFT_PREFIX}*"))
        if (self.folder / MANIFEST).exists():
            try:
                self._old_files = read_manifest(self.folder).files()
            except InputError as error:
                raise InputError(
                    f"Will not replace {self.folder}, whose {MANIFEST} is damaged, from a newer "
                    "release or from another program. Delete the folder, or name another."
                ) from error
        elif not drafts and any(not item.name.startswith(".") for item in self.folder.iterdir()):
            raise InputError(
                f"Will not write a store into {self.folder}, which holds other files. Name a new "
                "or empty folder."
            )
        self.draft.mkdir()
        if self._lock is not None:  # With the lock held, any other draft is a killed writer's.
            for draft in drafts:
                shutil.rmtree(draft, ignore_errors=True)

    def free_name(self, stem: str) -> str:
        """A file name that the old store does not use."""
        name, number = f"{stem}.arrow", 1
        while (self.folder / name).exists():
            number += 1
            name = f"{stem}.{number}.arrow"
        return name

    def commit(self, manifest: Manifest) -> None:
        (self.draft / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
        if not self.temporary:
            for file in [*manifest.files(), MANIFEST]:
                with (self.draft / file).open("rb+") as handle:
                    os.fsync(handle.fileno())
        for file in manifest.files():
            if (self.folder / file).exists():  # Only where the file system has no locks.
                raise _busy(self.folder)
            self._moved.append((self.draft / file).rename(self.folder / file))
        self._sync_folder()
        # From here on the new files must stay, even if an interrupt follows the rename.
        self._moved, self._created = [], False
        (self.draft / MANIFEST).replace(self.folder / MANIFEST)
        self._sync_folder()
        for file in set(self._old_files) - set(manifest.files()):
            with suppress(OSError):
                (self.folder / file).unlink()

    def release(self) -> None:
        """Remove whatever was not committed, and let others write."""
        for path in self._moved:
            with suppress(OSError):
                path.unlink()
        shutil.rmtree(self.draft, ignore_errors=True)
        if self._created or self.temporary:
            with suppress(OSError):
                self.folder.rmdir()
        if self._lock is not None and sys.platform != "win32":
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # Closing would leave it held by forked workers.
            os.close(self._lock)
            self._lock = None

    def _sync_folder(self) -> None:
        if self._lock is not None and not self.temporary:
            with suppress(OSError):
                os.fsync(self._lock)


def _lock(folder: Path) -> int | None:
    """Hold the folder against other writers; None where the file system cannot."""
    if sys.platform == "win32":
        return None
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if error.errno == errno.EWOULDBLOCK:
            raise _busy(folder) from None
        return None
    return descriptor


def _busy(folder: Path) -> InputError:
    return InputError(f"Another store is being written to {folder}. Wait, or name another folder.")
