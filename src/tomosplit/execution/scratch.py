"""Folders for passing files, which not even a killed process leaves behind for good."""

import glob
import secrets
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

LOCK, FILES = "in-use.lock", "files"


class Scratch:
    """A folder, `path`, that goes when this object does. Without a `parent` it lies in the system's temporary folder.

    Its process holds a lock on it, which the system frees however the process ends. So the next scratch folder of the
    same `prefix` can tell the abandoned ones from those in use, and removes them.
    """

    def __init__(self, parent: Path | None = None, prefix: str = "tomosplit-"):
        # On Windows a file keeps the rights of the folder that it was made in, even when it is moved. So only what lies
        # in the shared temporary folder is made private.
        rights = 0o777 if parent else 0o700
        parent = parent or Path(tempfile.gettempdir())
        for other in parent.glob(f"{glob.escape(prefix)}*.partial"):
            _remove_if_abandoned(other)
        root = parent / f"{prefix}{secrets.token_hex(4)}.partial"
        root.mkdir(rights)
        lock = FileLock(root / LOCK, thread_local=False)
        self.remove = weakref.finalize(self, _remove, root, lock)
        lock.acquire()
        self.path = root / FILES
        self.path.mkdir()


def _remove_if_abandoned(root: Path) -> None:
    # A folder without FILES is not ours, or is not locked yet. A lock that is held times out, which is an OSError.
    with suppress(OSError):
        if (root / FILES).is_dir():
            lock = FileLock(root / LOCK)
            lock.acquire(timeout=0)
            _remove(root, lock)


def _remove(root: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(root / FILES, ignore_errors=True)
    lock.release()
    shutil.rmtree(root, ignore_errors=True)
