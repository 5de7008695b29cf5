"""A private temporary folder, laid out like the program's own, whose next run sweeps it up after a kill."""

import contextlib
import fcntl
import tempfile
from pathlib import Path


class TempFolder:
    def __init__(self) -> None:
        self._root = tempfile.TemporaryDirectory(prefix=".endolake-tmp-")
        unnamed = Path(self._root.name, "new-lock")
        self._lock = unnamed.open("wb")
        # The file gets its name once it is locked. Without locks it never does, and is never swept.
        with contextlib.suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            unnamed.rename(unnamed.with_name("lock"))
        self.path = Path(self._root.name, "files")
        self.path.mkdir()

    def remove(self) -> None:
        self._lock.close()
        self._root.cleanup()
