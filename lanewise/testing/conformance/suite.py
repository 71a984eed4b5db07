"""Runs the checks, in this process or in several, and finds the culprit in a batch that fails as a whole."""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import partial
from queue import LifoQueue
from typing import Any

from lanewise.core.errors import Error, PluginError
from lanewise.core.plugins import registry
from lanewise.testing.conformance.examiner import Batch, Candidate, Examiner, Trouble
from lanewise.testing.conformance.report import Report, Result
from lanewise.testing.conformance.workers import Lost, Worker

TIMEOUT = 120

_MOST_CRASHES = 60
"""Each costs a new process, so a backend that always crashes would otherwise take an hour to say so."""


def conform(
    backend: str,
    *,
    only: str | Sequence[str] = (),
    options: Mapping[str, object] | None = None,
    seed: int = 0,
    run: bool = True,
    jobs: int = 0,
    timeout: float = TIMEOUT,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Checks a backend against the reference engine.

    `only` keeps the checks whose names hold any of these patterns, in which `*` stands for any text. With `run=False`,
    kernels are only lowered. `jobs` processes share the work, and survive a crash or a kernel that takes more than
    `timeout` seconds; with none, the backend runs in this process, where a debugger can reach it. `progress` is told
    how many checks are done, and how many there are.

    Raises a `lanewise.Error` if the backend, its toolchain, its device, an option or a pattern is not to be found.
    """
    if seed < 0 or jobs < 0 or not timeout > 0:
        raise ValueError("seed and jobs cannot be negative, and timeout must be positive")
    candidate = Candidate(backend, dict(options or {}), seed, run, timeout, _pickled(backend))
    with closing(_Pool(candidate, jobs) if jobs else _Here(candidate)) as examiners:
        planned = examiners.plan([only] if isinstance(only, str) else list(only))
        if isinstance(planned, Error):
            raise planned
        results: list[Result] = []
        for found in examiners.examine(planned):
            results += found
            if progress:
                progress(len(results), sum(map(len, planned)))
    return Report(backend, seed, tuple(sorted(results, key=lambda result: result.name)))


def assert_conforms(backend: str, **settings: Any) -> Report:
    """For a test: like `conform`, but a failure is an `AssertionError` that holds the report."""
    __tracebackhide__ = True
    report = conform(backend, **settings)
    if not report.passed:
        raise AssertionError(f"the backend `{backend}` does not conform\n{report}")
    return report


def _pickled(backend: str) -> bytes | None:
    try:
        return next((pickle.dumps(plugin) for plugin in registry.plugins("backend") if plugin.id == backend), None)
    except (pickle.PicklingError, AttributeError, TypeError):  # its factory is a lambda, or is local to a function
        return None


def _settle(examine: Callable[[Batch], list[Result] | Trouble], batch: Batch) -> list[Result]:
    found = examine(batch)
    if not isinstance(found, Trouble):
        return found
    if len(batch) == 1:
        return [Result(batch[0], "failed", found.detail)]
    middle = len(batch) // 2
    results = _settle(examine, batch[:middle]) + _settle(examine, batch[middle:])
    if all(result.status != "failed" for result in results):
        results[0] = Result(batch[0], "failed", f"{found.detail}\nin one kernel with {', '.join(batch[1:])}")
    return results


class _Here:
    def __init__(self, candidate: Candidate) -> None:
        self._examiner = Examiner(candidate)
        self.plan = self._examiner.plan

    def examine(self, planned: Sequence[Batch]) -> Iterator[list[Result]]:
        return map(partial(_settle, self._examiner.examine), planned)

    def close(self) -> None:
        pass


class _Pool:
    def __init__(self, candidate: Candidate, jobs: int) -> None:
        self._backend = candidate.backend
        self._workers = [Worker(partial(Examiner, candidate), candidate.timeout) for _ in range(jobs)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(jobs)
        self._crashes = 0
        self._is_closed = False

    def plan(self, patterns: Sequence[str]) -> list[Batch] | Error:
        try:
            planned: list[Batch] | Error = self._workers[-1].call("plan", patterns)
        except Lost as lost:
            return PluginError(f"the backend `{self._backend}` failed to start: {lost}")
        return planned

    def examine(self, planned: Sequence[Batch]) -> Iterator[list[Result]]:
        futures = [self._threads.submit(_settle, self._examine, batch) for batch in planned]
        return (future.result() for future in as_completed(futures))

    def close(self) -> None:
        self._is_closed = True
        for worker in self._workers:
            worker.interrupt()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def _examine(self, batch: Batch) -> list[Result] | Trouble:
        if self._is_closed or self._crashes >= _MOST_CRASHES:
            return [Result(name, "not-run", f"the backend had crashed {_MOST_CRASHES} times") for name in batch]
        worker = self._idle.get()
        try:
            found: list[Result] | Trouble = worker.call("examine", batch)
        except Lost as lost:
            found = Trouble(str(lost), crash=True)
        if isinstance(found, Trouble) and found.crash:
            self._crashes += 1
            worker.stop()
        self._idle.put(worker)
        return found
