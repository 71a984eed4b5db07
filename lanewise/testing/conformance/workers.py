"""An object in a process of its own, so that a crash or a hang there is only an exception here."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_START = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); from {__name__} import serve; serve()"


class Lost(Exception):
    """The process ended, or was ended for taking too long."""


class Worker:
    """The process starts at the first call, and again at the first after it was stopped.

    Arguments and results are pickled. The object's methods must return their errors, not raise them.
    """

    def __init__(self, factory: Callable[[], object], timeout: float, hash_seed: int | None = None) -> None:
        self._factory = factory
        self._timeout = timeout
        self._environment = os.environ | ({} if hash_seed is None else {"PYTHONHASHSEED": str(hash_seed)})
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, method: str, *arguments: object) -> Any:
        messages: list[object] = [(method, arguments)]
        if self._process is None:
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the process.
            command, pipe = [sys.executable, "-P", "-c", _START], subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._errors, env=self._environment
            )
            messages[:0] = [sys.path, self._factory]
        process, is_late = self._process, threading.Event()
        assert process.stdin and process.stdout

        def give_up() -> None:
            is_late.set()
            process.kill()

        timer = threading.Timer(self._timeout, give_up)
        timer.start()
        try:
            process.stdin.writelines(map(pickle.dumps, messages))
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = process.wait()
            reason = f"it did not end within {self._timeout:g} s" if is_late.is_set() else self._ending(status)
            self.stop()
            raise Lost(reason) from None
        finally:
            timer.cancel()

    def interrupt(self) -> None:
        """Makes a call in another thread end."""
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError), self._errors, process:  # closes the pipes, and waits
                pass

    def _ending(self, status: int) -> str:
        how = f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"the process {how}", *last_words])


def serve() -> None:
    # Whatever native code prints must not be mistaken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    target = pickle.load(sys.stdin.buffer)()
    while True:  # until it is killed, or its caller is
        method, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(target, method)(*arguments), answers)
        answers.flush()
