"""A Python target in a process of its own, where nothing that it does can spoil the verdict.

Requests are the harness's own objects, pickled. Replies come from a process that runs foreign code,
so they are plain typed data.
"""

import os
import pickle
import shlex
import signal
import sys
import traceback
from io import BufferedReader
from typing import BinaryIO, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from rmsproof_spec import DomainError
from rmsproof_spec.formats import FORMATS, Array, FormatName
from rmsproof_spec.rules import RULES

from ..errors import UsageError
from ..model.intent import Intent
from ..model.job import Description, Job, Target, TargetFailure, Trace, Unsupported
from ..model.options import Options
from . import open_target
from .calls import describe
from .child import Child
from .supervised import Reply, Supervised

T = TypeVar("T")

# The conversation moves to descriptors 3 and 4 before Python starts, so that no print can reach it.
WORKER = f"-P -u -c 'from {__name__} import serve; serve()' 3<&0 4>&1 </dev/null >&2"
MARK = b"rmsproof"  # opens each reply, and is followed by its length in 8 bytes


class Packed(Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, array: Array) -> "Packed":
        return cls(array.dtype.name, array.shape, array.tobytes())

    def array(self) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Returned(Struct, omit_defaults=True):
    traces: list[tuple[Packed, dict[str, Packed], bool, FormatName | None]] = []
    unsupported: str | None = None
    failure: tuple[str, str, Intent] | None = None
    fault: str = ""  # of ours, which says nothing about the target


class Isolated(Supervised):
    def __init__(self, target: str, options: Options) -> None:
        self._options = options
        self._opening = pickle.dumps((sys.path, target, options))
        super().__init__(target, f"exec {shlex.quote(sys.executable)} {WORKER}", options.timeout)

    def greet(self, child: Child, seconds: float) -> Description:
        child.send(self._opening, seconds)
        description, refusal = _receive(child, tuple[Description | None, str])
        if description is None:
            raise UsageError(refusal)
        _load_formats(description, self._options)
        return description

    def ask(self, child: Child, job: Job, seconds: float) -> Reply:
        child.send(pickle.dumps(job), seconds)
        outcome = _receive(child, Returned)
        if outcome.fault:
            raise UsageError(outcome.fault)
        if outcome.unsupported is not None:
            return Unsupported(outcome.unsupported)
        if outcome.failure:
            return TargetFailure(*outcome.failure)
        return [
            Trace(x.array(), {name: v.array() for name, v in state.items()}, overwritten, dtype)
            for x, state, overwritten, dtype in outcome.traces
        ]


def _load_formats(description: Description, options: Options) -> None:
    """bfloat16 is slow to import, so both processes do that at the same time, and not in turn."""
    for offer in description.offers.values():
        for name in options.dtypes or offer.dtypes:
            _ = FORMATS[name].dtype


def _receive(child: Child, schema: type[T]) -> T:
    try:
        if child.read(len(MARK)) == MARK:
            return msgspec.msgpack.decode(child.read(int.from_bytes(child.read(8))), type=schema)
    except msgspec.DecodeError:
        pass
    raise TargetFailure("bad-answer", "wrote to a file descriptor that is not its own")


# ---- The child's side


def serve() -> None:
    """Never returns: a thread or an exit handler of the target's must not keep the process alive."""
    for descriptor in (3, 4):
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may have turned it off
    status = 1
    try:
        _converse(os.fdopen(3, "rb"), os.fdopen(4, "wb"))
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _converse(requests: BufferedReader, replies: BinaryIO) -> None:
    def reply(message: object) -> None:
        body = msgspec.msgpack.encode(message)
        replies.writelines((MARK, len(body).to_bytes(8), body))
        replies.flush()

    sys.path[:], name, options = pickle.load(requests)
    if options.rule:
        RULES.declare(options.rule)
    try:
        target = open_target(name, options)
    except Exception as error:
        return reply((None, _fault(error)))
    with target:
        reply((target.description, ""))
        try:
            _load_formats(target.description, options)
            while requests.peek(1):
                reply(_outcome(target, pickle.load(requests)))
        except Exception as error:  # whatever the target raises has become a `TargetFailure`
            reply(Returned(fault=_fault(error)))
            requests.read()  # the harness may still be sending


def _fault(error: Exception) -> str:
    if isinstance(error, UsageError | DomainError):
        return str(error)
    return f"rmsproof itself failed in the target's process, so nothing is known: {describe(error)}"


def _outcome(target: Target, job: Job) -> Returned:
    try:
        traces = target.run(job)
    except Unsupported as reason:
        return Returned(unsupported=str(reason))
    except TargetFailure as failure:
        return Returned(failure=(failure.cause, failure.message, failure.intent))
    return Returned(
        [
            (
                Packed.of(t.x),
                {name: Packed.of(v) for name, v in t.state.items()},
                t.overwritten,
                t.state_dtype,
            )
            for t in traces
        ]
    )
