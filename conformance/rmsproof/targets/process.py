"""A target in any language: a command that speaks the protocol of `protocol.py`."""

from typing import TypeVar

import msgspec

from rmsproof_spec.domain import DomainError, rule_named
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import RULES, Algorithm

from ..errors import UsageError
from ..io.typed import named
from ..model import protocol
from ..model.job import FEATURES, Description, Job, Offer, TargetFailure
from ..model.options import Options
from .child import Child, excerpt
from .supervised import Reply, Supervised

T = TypeVar("T")

# A longer line is a flood. This leaves room for three arrays with 40 characters a number.
LINE_BYTES, BYTES_PER_UPDATE = 1 << 20, 128


class Executable(Supervised):
    def __init__(self, command: str, options: Options) -> None:
        if not command.strip():
            raise UsageError("--exec needs a command")
        if options.names or options.arrays:
            raise UsageError("--map and --arrays are for Python targets, not for --exec")
        try:
            self._hello = _line(protocol.Hello(protocol.VERSION, options.arguments, options.device))
        except TypeError as error:
            raise UsageError(f"--set: --exec takes only what JSON can hold. {error}") from None
        super().__init__(command, command, options.timeout)

    def greet(self, child: Child, seconds: float) -> Description:
        child.send(self._hello, seconds)
        greeting = _receive(child, protocol.Greeting, LINE_BYTES)
        if greeting.error is not None:
            raise UsageError(f"{self._name} refused to start: {greeting.error:.500}")
        if not greeting.algorithms:
            raise UsageError(f"{self._name} declares no algorithms")
        try:
            declared = {rule_named(name).name: can for name, can in greeting.algorithms.items()}
        except DomainError as error:
            raise UsageError(f"{self._name} declares an unknown {error}") from None
        offers = {name: self._offer(name, can) for name, can in declared.items()}
        return Description(greeting.name or self._name, offers, greeting.versions)

    def ask(self, child: Child, job: Job, seconds: float) -> Reply:
        child.send(_line(protocol.request(job)), seconds)
        updates = sum(tensor.x.size + tensor.grads.size for tensor in job.tensors)
        answer = _receive(child, protocol.Answer, LINE_BYTES + BYTES_PER_UPDATE * updates)
        if answer.id != job.id:
            raise TargetFailure("bad-answer", f"answered with the id {answer.id!r:.200}")
        try:
            return protocol.traces(job, answer)
        except TargetFailure as failure:
            return failure

    def _offer(self, algorithm: Algorithm, can: protocol.Capabilities) -> Offer:
        known = (*FEATURES, *RULES[algorithm].options)
        try:
            features = {named(name, known, f"{algorithm} feature") for name in can.features}
        except ValueError as error:
            raise UsageError(f"{self._name} declares an {error}") from None
        return Offer(
            dtypes=tuple(dict.fromkeys(can.dtypes)),
            declined=tuple(f.name for f in FORMATS.values() if f.name not in can.dtypes),
            features=frozenset({"layout", *features}),  # every process takes any length
            paths=tuple(dict.fromkeys(can.paths)),
            binding=f"JSON lines, protocol {protocol.VERSION}",
            declared=True,
        )


def _line(message: protocol.Message) -> bytes:
    return msgspec.json.encode(message) + b"\n"


def _receive(child: Child, schema: type[T], limit: int) -> T:
    line = child.read_line(limit)
    try:
        return msgspec.json.decode(line, type=schema, strict=False)  # reads "NaN" as a number
    except msgspec.ValidationError as error:
        hint = '; write NaN and infinities as "NaN" and "Infinity"' * ("got `null`" in str(error))
        problem = f"which is not a valid {schema.__name__.lower()} ({error!s:.200}){hint}"
    except (ValueError, RecursionError) as error:
        hint = '; logs go to stderr, and "NaN" and "Infinity" in quotes'
        problem = f"which is not JSON ({error}){hint}"
    raise TargetFailure("bad-answer", f"wrote {excerpt(line)}, {problem}")
