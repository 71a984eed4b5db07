"""Changing several files so that a failure or an interruption changes none."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


class Transaction:
    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo
        self._changes: dict[Path, Path | None] = {}

    def make_folder(self, folder: Path) -> None:
        for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            missing.mkdir()
            self._undo.callback(missing.rmdir)

    def create(self, path: Path) -> BinaryIO:
        """A stream for the new content of a file. The caller closes it."""
        draft = self._changes[path] = _beside(path)
        try:
            stream = self._undo.enter_context(draft.open("xb"))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        self._undo.callback(draft.unlink, missing_ok=True)
        if path.exists():
            shutil.copymode(path, draft)
        return stream

    def delete(self, path: Path) -> None:
        self._changes[path] = None

    def _commit(self) -> None:
        set_aside = []
        for path, draft in self._changes.items():
            if path.exists():
                set_aside.append(_beside(path))
                path.replace(set_aside[-1])
                self._undo.callback(set_aside[-1].replace, path)
            if draft:
                draft.replace(path)
                self._undo.callback(path.unlink)
        self._undo.pop_all()
        for old in set_aside:
            with suppress(OSError):
                old.unlink()


@contextmanager
def transaction() -> Iterator[Transaction]:
    with ExitStack() as undo:
        changes = Transaction(undo)
        yield changes
        changes._commit()


def _beside(path: Path) -> Path:
    return path.with_name(f".lanewise-{os.getpid()}-{secrets.token_hex(4)}")
