"""Putting a store's files in place, so that the folder holds the old store or the new one."""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from filelock import SoftFileLock, Timeout

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import IconError, InputError
from icon_stats._util.spelling import arg
from icon_stats.data.layers.manifest import DRAFT_PREFIX, MANIFEST, Manifest, read_manifest

_TEMPORARY_PREFIX = "icon-store-"
_WRITER, _OWNER = ".lock", ".owner"
_FILES = "files"  # In a draft: the names of the new store's files and of the old one's.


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

    def __init__(self, out: str | os.PathLike[str] | None) -> None:
        self._out, self._token = out, uuid.uuid4().hex
        self._created = False
        self._lock: SoftFileLock | None = None

    def __enter__(self) -> Self:
        with self._writing(), ExitStack() as undo:
            self._temporary = TemporaryFolder() if self._out is None else None
            own = self._temporary and self._temporary.path
            self.folder = own or check_path("out", self._out).resolve()
            self._draft = self.folder / f"{DRAFT_PREFIX}{self._token}"
            undo.push(self)
            self._claim()
            undo.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        """Remove whatever was not committed, and let others write."""
        self._clear(self._draft)
        if self._lock is not None:
            self._lock.release()
        if self._created:
            with suppress(OSError):
                self.folder.rmdir()
        if self._temporary and not (self.folder / MANIFEST).exists():
            self._temporary.delete()

    def _claim(self) -> None:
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
        others = [item for item in self.folder.iterdir() if not item.name.startswith(".")]
        if not self._stored_files() and others and not drafts:
            raise InputError(
                f"Will not write a store into {self.folder}, which holds other files. Name a new "
                "or empty folder."
            )
        self._draft.mkdir()
        for draft in drafts:  # With the lock held, any other draft is a killed writer's.
            self._clear(draft)

    def _stored_files(self) -> list[str]:
        try:
            return read_manifest(self.folder).files() if (self.folder / MANIFEST).exists() else []
        except InputError as error:
            raise InputError(
                f"Will not replace {self.folder}, whose {MANIFEST} is damaged, from a newer "
                "release or from another program. Delete the folder, or name another."
            ) from error

    def _clear(self, draft: Path) -> None:
        """Remove a draft, and those of the files it lists that the store in place does not use."""
        with suppress(OSError, InputError):
            for file in set((draft / _FILES).read_text().split()) - set(self._stored_files()):
                (self.folder / Path(file).name).unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)

    def _free_path(self, stem: str) -> Path:
        """A file in the draft, under a name that the old store does not use."""
        name, number = f"{stem}.arrow", 1
        while (self.folder / name).exists():
            number += 1
            name = f"{stem}.{number}.arrow"
        return self._draft / name

    def _commit(self, manifest: Manifest) -> None:
        (self._draft / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
        (self._draft / _FILES).write_text(" ".join(manifest.files() + self._stored_files()))
        for file in () if self._temporary else [*manifest.files(), MANIFEST]:
            with (self._draft / file).open("rb+") as handle:
                os.fsync(handle.fileno())
        for file in manifest.files():
            (self._draft / file).rename(self.folder / file)
        self._sync_folder()
        (self._draft / MANIFEST).replace(self.folder / MANIFEST)
        self._sync_folder()

    def _sync_folder(self) -> None:
        if not self._temporary:
            with suppress(OSError), ExitStack() as stack:  # Windows cannot open a folder.
                stack.callback(os.close, descriptor := os.open(self.folder, os.O_RDONLY))
                os.fsync(descriptor)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else str(error)
            raise IconError(
                f"Cannot write a store to {self._out or 'a temporary folder'}: {cause}. Whatever "
                f"was there is unchanged. Make room, or name another folder as {arg('out')}."
            ) from error
