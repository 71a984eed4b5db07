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
from queue import SimpleQueue
from typing import Any, BinaryIO

_START = f"import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; from {__name__} import serve; serve()"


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
            command, pipe = [sys.executable, "-P", "-c", _START, *map(str, sys.path)], subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._errors, env=self._environment, start_new_session=True
            )
            messages.insert(0, self._factory)
        process, is_late = self._process, threading.Event()
        assert process.stdin and process.stdout

        def give_up() -> None:
            is_late.set()
            _kill(process.pid)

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
            _kill(process.pid)

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            _kill(process.pid)
            with suppress(OSError), self._errors, process:  # closes the pipes, and waits
                pass

    def _ending(self, status: int) -> str:
        how = f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"the process {how}", *last_words])


def _kill(worker: int) -> None:
    """With all that it started, such as a compiler that hangs."""
    with suppress(ProcessLookupError, PermissionError):  # either means that it has ended
        if sys.platform == "win32":
            os.kill(worker, signal.SIGTERM)
        else:
            os.killpg(worker, signal.SIGKILL)


def serve() -> None:
    # Native code and child processes must neither take a request nor print what could pass for an answer.
    pipe, answers = os.fdopen(os.dup(sys.stdin.fileno()), "rb"), os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    target = pickle.load(pipe)()
    requests: SimpleQueue[tuple[str, tuple[object, ...]]] = SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, requests.put), daemon=True).start()
    while True:
        method, arguments = requests.get()
        pickle.dump(getattr(target, method)(*arguments), answers)
        answers.flush()


def _listen(pipe: BinaryIO, put: Callable[[Any], None]) -> None:
    """It goes on during a call, so that the process never outlives its caller."""
    try:
        while True:
            put(pickle.load(pipe))
    finally:
        _kill(os.getpid())
