"""A child process that can be talked to under a deadline, and that leaves nothing behind."""

import os
import selectors
import signal
import subprocess
import time
from contextlib import suppress

import psutil

from ..io.terminal import printable
from ..model.job import TargetFailure

CHUNK = 1 << 16  # what a pipe holds
TAIL_BYTES, TAIL_LINES = 800, 8  # of its stderr, in a message
POLL = 0.05  # seconds between looks at a child whose pipes its own children may be holding open
GRACE = 1.0  # seconds to exit by itself, and again after an interrupt


class Child:
    """A shell command, with requests on its stdin and replies on its stdout.

    Reading raises `TargetFailure` if it dies, floods or misses the deadline.
    """

    def __init__(self, command: str) -> None:
        pipe = subprocess.PIPE
        # The keeper leads the process group, and ends it once its own input closes: so even a
        # SIGKILL to the harness leaves nothing running.
        self._keeper = subprocess.Popen(
            "read _; kill -s KILL 0", shell=True, stdin=pipe, process_group=0
        )
        self._process = process = subprocess.Popen(
            command,
            shell=True,
            bufsize=0,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            process_group=self._keeper.pid,
        )
        assert process.stdin and process.stdout and process.stderr
        self._stdin = process.stdin
        self._unsent, self._unread, self._stderr = memoryview(b""), bytearray(), bytearray()
        self._selector = selectors.DefaultSelector()
        self._selector.register(process.stdout, selectors.EVENT_READ, self._unread)
        self._selector.register(process.stderr, selectors.EVENT_READ, self._stderr)
        os.set_blocking(self._stdin.fileno(), False)
        self._seconds = self._waited = 0.0

    def send(self, request: bytes, seconds: float) -> None:
        """Start the clock. What the pipe cannot take now is written while the reply is awaited."""
        if self._unsent:
            raise TargetFailure("bad-answer", "answered before it had read the whole request")
        self._seconds, self._waited = seconds, 0.0
        self._unsent = memoryview(request)
        self._selector.register(self._stdin, selectors.EVENT_WRITE)
        self._write()

    def read(self, size: int) -> bytearray:
        while len(self._unread) < size:
            self._wait()
        reply = self._unread[:size]
        del self._unread[:size]
        return reply

    def read_line(self, limit: int) -> bytearray:
        searched = 0
        while (end := self._unread.find(b"\n", searched, limit)) < 0:
            searched = len(self._unread)
            if searched >= limit:
                message = f"flooded its output: {limit:,} bytes with no end of line"
                raise TargetFailure("bad-answer", message)
            self._wait()
        return self.read(end + 1)

    def last_words(self) -> str:
        """The end of its stderr, to append to a message."""
        self._transfer(0)
        lines = self._stderr.decode(errors="replace").strip().splitlines()[-TAIL_LINES:]
        quoted = "".join(f"\n  | {printable(line)}" for line in lines)
        return quoted and f"\nits last output:{quoted}"

    def close(self, grace: float = 0.0) -> None:
        """End it and all that it started, after `grace` seconds in which to exit by itself."""
        family = []
        try:
            if self._process.poll() is None:  # a descendant may have left the process group
                family = psutil.Process(self._process.pid).children(recursive=True)
            self._stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
            if self._process.poll() is None:
                self._interrupt(family)
        finally:
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
            self._process.kill()
            with suppress(OSError):  # the group is empty
                os.killpg(self._keeper.pid, signal.SIGKILL)
            self._selector.close()
            with self._keeper, self._process:  # closes their pipes, and reaps them
                pass

    def _interrupt(self, family: list[psutil.Process]) -> None:
        """As with Ctrl-C, so that a compiler can remove its lock file and its half-written output."""
        everyone = [psutil.Process(self._process.pid), *family]
        for member in everyone:
            with suppress(psutil.Error):
                member.send_signal(signal.SIGINT)
        deadline = time.monotonic() + GRACE
        while any(map(_is_alive, everyone)) and time.monotonic() < deadline:
            self._transfer(POLL / 5)  # what it says as it ends must not block it
            self._unread.clear()

    def _wait(self) -> None:
        """Until there is more of the reply."""
        known = len(self._unread)
        while True:
            status = self._process.poll()  # before the read, which then sees all that it wrote
            began = time.monotonic()
            self._transfer(POLL if status is None else 0)
            # A much longer gap means that the harness was suspended, which is not the child's fault.
            self._waited += min(time.monotonic() - began, 4 * POLL)
            if self._waited > self._seconds and status is None:
                unfinished = f", after writing {excerpt(self._unread)}" if self._unread else ""
                raise TargetFailure("hang", f"gave no answer in {self._seconds:.3g} s{unfinished}")
            if len(self._unread) > known:
                return
            if status is not None:
                raise TargetFailure("crash", f"{_ending(status)} before it answered")

    def _transfer(self, patience: float) -> None:
        for key, _ in self._selector.select(patience):
            if key.fileobj is self._stdin:
                self._write()
            elif chunk := os.read(key.fd, CHUNK):
                key.data.extend(chunk)
            else:
                self._selector.unregister(key.fileobj)
        del self._stderr[:-TAIL_BYTES]

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:  # how it ended says more than this does
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._selector.unregister(self._stdin)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def excerpt(output: bytes | bytearray, size: int = 80) -> str:
    return repr(output[:size].decode(errors="replace").strip()) + "…" * (len(output) > size)
