"""Putting a store's files in place, so that the folder holds the old store or the new one."""

import os
import shutil
import tempfile
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import SoftFileLock, Timeout

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError
from icon_stats.io.store.manifest import DRAFT_PREFIX, MANIFEST, Manifest, read_manifest


def _lock_for(folder: Path) -> SoftFileLock:
    """A lock that every node sees, which the kernel's own are not on NFS and Lustre.

    It is a file that names its holder, and is taken over only where that process is provably dead.
    """
    # Taking over from a dead holder may need a second attempt.
    return SoftFileLock(folder / ".lock", timeout=0.2, thread_local=False)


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
        self.folder = self.temporary.path if self.temporary else check_path("out", out).resolve()
        self.draft = self.folder / f"{DRAFT_PREFIX}{token}"
        self._created = False
        self._lock = _lock_for(self.folder)
        self._old_files: list[str] = []
        self._moved: list[Path] = []

    def claim(self) -> None:
        """Refuse a folder that holds anything but a store, or that is being written to."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"Cannot write a store to {self.folder}: it is a file. Name a folder.")
        self._created = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"Another store is being written to {self.folder}. Wait, or name another folder. "
                f"If that job ran on another machine and was killed, delete {self._lock.lock_file}."
            ) from None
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
        self._lock.release()
        if self._created or self.temporary:
            with suppress(OSError):
                self.folder.rmdir()

    def _sync_folder(self) -> None:
        if not self.temporary:
            with suppress(OSError), ExitStack() as stack:  # Windows cannot open a folder.
                stack.callback(os.close, descriptor := os.open(self.folder, os.O_RDONLY))
                os.fsync(descriptor)
