"""Putting a store's files in place, so that the folder holds the old store or the new one."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from filelock import SoftFileLock, Timeout

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError
from icon_stats.data.store.manifest import DRAFT_PREFIX, MANIFEST, Manifest, read_manifest

_TEMPORARY_PREFIX = "icon-store-"
_WRITER, _OWNER = ".lock", ".owner"
_REPLACED = "replaced"


def _locked(file: Path) -> SoftFileLock | None:
    """A held lock, or None where another has it.

    The kernel's locks may be local to one node on NFS and Lustre. This one is a file that names
    its holder, and is taken over only where that process is provably dead.
    """
    lock = SoftFileLock(file, blocking=False, thread_local=False)
    for _ in range(2):  # The first attempt may only remove a dead holder's file.
        with suppress(Timeout):
            lock.acquire()
            return lock
    return None


class TemporaryFolder:
    """A folder that is deleted with the last reference to this object, or at exit."""

    def __init__(self) -> None:
        _clear_abandoned(tempfile.gettempdir())
        self.path = Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX)).resolve()
        lock = _locked(self.path / _OWNER)
        self.delete = weakref.finalize(self, _delete_own, self.path, lock, os.getpid())


def _delete_own(path: Path, lock: SoftFileLock | None, pid: int) -> None:
    if os.getpid() == pid:  # A forked child, such as a data loader's worker, must leave it.
        if lock is not None:
            lock.release()
        shutil.rmtree(path, ignore_errors=True)


@cache
def _clear_abandoned(parent: str) -> None:
    """Delete the temporary stores of killed processes, once in the life of this one."""
    for folder in Path(parent).glob(f"{_TEMPORARY_PREFIX}*"):
        with suppress(OSError):  # It is another user's.
            if (folder / _OWNER).exists() and (lock := _locked(folder / _OWNER)):
                _delete_own(folder, lock, os.getpid())


class Destination:
    """A store's folder while it is written.

    Files grow in a hidden draft folder. They then move in beside those of the old store, under
    other names, and the manifest is swapped in one rename: no crash can leave a mixture.
    """

    def __init__(self, out: str | os.PathLike[str] | None, token: str) -> None:
        self.temporary = TemporaryFolder() if out is None else None
        self.folder = self.temporary.path if self.temporary else check_path("out", out).resolve()
        self.draft = self.folder / f"{DRAFT_PREFIX}{token}"
        self._created = False
        self._lock: SoftFileLock | None = None
        self._old_files: list[str] = []
        self._moved: list[str] = []

    def claim(self) -> None:
        """Refuse a folder that holds anything but a store, or that is being written to."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"Cannot write a store to {self.folder}: it is a file. Name a folder.")
        self._created = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = _locked(self.folder / _WRITER)
        if self._lock is None:
            raise InputError(
                f"Another store is being written to {self.folder}. Wait, or name another folder. "
                f"If that job was killed on another machine, delete {self.folder / _WRITER}."
            )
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
        for draft in drafts:  # With the lock held, any other draft is a killed writer's.
            self._clear(draft)

    def _clear(self, draft: Path) -> None:
        """Remove a draft, and the files of its store or of the one before that it left behind."""
        for place in (draft, draft / _REPLACED):
            with suppress(InputError):
                self._delete(set(read_manifest(place).files()) - set(self._old_files))
        shutil.rmtree(draft, ignore_errors=True)

    def _delete(self, files: Iterable[str]) -> None:
        for file in files:
            with suppress(OSError):
                (self.folder / file).unlink()

    def free_name(self, stem: str) -> str:
        """A file name that the old store does not use."""
        name, number = f"{stem}.arrow", 1
        while (self.folder / name).exists():
            number += 1
            name = f"{stem}.{number}.arrow"
        return name

    def commit(self, manifest: Manifest) -> None:
        (self.draft / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
        if self._old_files:
            (self.draft / _REPLACED).mkdir()
            shutil.copyfile(self.folder / MANIFEST, self.draft / _REPLACED / MANIFEST)
        if not self.temporary:
            for file in [*manifest.files(), MANIFEST]:
                with (self.draft / file).open("rb+") as handle:
                    os.fsync(handle.fileno())
        for file in manifest.files():
            self._moved.append((self.draft / file).rename(self.folder / file).name)
        self._sync_folder()
        # From here on the new files must stay, even if an interrupt follows the rename.
        self._moved, self._created = [], False
        (self.draft / MANIFEST).replace(self.folder / MANIFEST)
        self._sync_folder()
        self._delete(set(self._old_files) - set(manifest.files()))

    def release(self) -> None:
        """Remove whatever was not committed, and let others write."""
        self._delete(self._moved)
        shutil.rmtree(self.draft, ignore_errors=True)
        if self._lock is not None:
            self._lock.release()
        if self._created:
            with suppress(OSError):
                self.folder.rmdir()

    def _sync_folder(self) -> None:
        if not self.temporary:
            with suppress(OSError), ExitStack() as stack:  # Windows cannot open a folder.
                stack.callback(os.close, descriptor := os.open(self.folder, os.O_RDONLY))
                os.fsync(descriptor)
