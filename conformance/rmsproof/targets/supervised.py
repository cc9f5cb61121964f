"""What every target in another process shares: deadlines, restarts, and when to give up."""

import time
from abc import abstractmethod
from functools import cached_property

from ..errors import UsageError
from ..model.job import Description, Job, Target, TargetFailure, Trace, Unsupported
from .child import GRACE, Child

STARTUP = 10  # times the deadline of one case, for the import and each first call: they may compile
# After this many deaths in a row, which took this many seconds, each death ends the cases of its
# algorithm, format and code path. A process that restarts quickly is thus given every case.
DEATHS, WASTE = 8, 5.0
# Once a target has hung, it gets this many times its slowest answer, but never fewer seconds than:
PATIENCE, LEAST_PATIENCE = 10, 2.0

Reply = list[Trace] | Unsupported | TargetFailure  # a failure that leaves the process usable


class Supervised(Target):
    """The process starts at once, and is awaited only when first needed."""

    def __init__(self, name: str, command: str, timeout: float) -> None:
        if not timeout > 0:
            raise UsageError(f"timeout: expected a positive number of seconds, got {timeout}")
        self._name, self._command, self._timeout = name, command, timeout
        self._slowest, self._has_hung, self._deaths = 0.0, False, 0
        self._last_answer = time.monotonic()
        self._abandoned: dict[tuple[str, ...], TargetFailure] = {}
        self._warm: set[tuple[str, ...]] = set()  # the kinds of job that this process has answered
        self._child: Child | None = Child(command)

    @abstractmethod
    def greet(self, child: Child, seconds: float) -> Description:
        """Open the conversation. Raises `UsageError` if the target refuses to."""

    @abstractmethod
    def ask(self, child: Child, job: Job, seconds: float) -> Reply:
        """Raises `TargetFailure` only if the conversation cannot go on."""

    @cached_property
    def description(self) -> Description:  # type: ignore[override]
        try:
            return self._start()
        except TargetFailure as failure:
            raise UsageError(f"{self._name} did not start: it {self._bury(failure)}") from None

    def run(self, job: Job) -> list[Trace]:
        _ = self.description
        kind = _kind(job)
        if lost := self._abandoned.get(kind):
            raise TargetFailure(lost.cause, lost.message)
        try:
            reply = self._attempt(job)
        except TargetFailure as failure:
            self._deaths += 1
            self._has_hung |= failure.cause == "hang"
            message = f"the target {self._bury(failure)}"
            if self._deaths >= DEATHS and time.monotonic() - self._last_answer >= WASTE:
                reason = f"not run after {self._deaths} restarts in a row; on {job.id}, {message}"
                self._abandoned[kind] = TargetFailure(failure.cause, reason)
            raise TargetFailure(failure.cause, message) from None
        self._deaths, self._last_answer = 0, time.monotonic()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        self._stop(GRACE)

    def __exit__(self, *exception: object) -> None:
        self._stop(0.0 if any(exception) else GRACE)

    def _start(self) -> Description:
        self._child = self._child or Child(self._command)
        try:
            return self.greet(self._child, STARTUP * self._timeout)
        except (UsageError, KeyboardInterrupt):
            self._stop()
            raise

    def _attempt(self, job: Job) -> Reply:
        if self._child is None:
            self._restart()
        assert self._child
        seconds = self._timeout if _kind(job) in self._warm else STARTUP * self._timeout
        if self._has_hung:
            seconds = min(seconds, max(LEAST_PATIENCE, PATIENCE * self._slowest))
        began = time.monotonic()
        reply = self.ask(self._child, job, seconds)
        if len(job.tensors[0].grads):
            self._warm.add(_kind(job))
        self._slowest = max(self._slowest, time.monotonic() - began)
        return reply

    def _restart(self) -> None:
        try:
            self._start()
        except (UsageError, TargetFailure) as error:
            reason = f"it {error.message}" if isinstance(error, TargetFailure) else error
            raise TargetFailure("crash", f"did not start again: {reason}") from None

    def _bury(self, failure: TargetFailure) -> str:
        """Stop the process, and say what became of it."""
        last_words = self._child.last_words() if self._child else ""
        self._stop()
        remedy = "; if it is only slow, raise --timeout" if failure.cause == "hang" else ""
        return failure.message + remedy + last_words

    def _stop(self, grace: float = 0.0) -> None:
        child, self._child, self._warm = self._child, None, set()
        if child:
            child.close(grace)


def _kind(job: Job) -> tuple[str, ...]:
    return job.algorithm, job.dtype, job.path
