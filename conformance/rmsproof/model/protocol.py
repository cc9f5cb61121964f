"""The messages of `--exec`, one JSON object a line, and their translation to and from jobs.

The docstrings here are published, as the descriptions in the protocol's schema.
"""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct

from rmsproof_spec.formats import FORMATS, Array, FormatName
from rmsproof_spec.rules import SETTINGS, Algorithm

from ..io.files import SCHEMA_DRAFT
from .intent import intent_of_message
from .job import Job, TargetFailure, Tensor, Trace

VERSION: Literal[1] = 1

Table = list[list[float]]


class Message(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Hello(Message):
    """The harness's first line. `arguments` holds each --set NAME=VALUE."""

    protocol: Literal[1]
    arguments: dict[str, Any]
    device: str | None = None


class Capabilities(Message):
    """What the process can do for one algorithm. It is sent nothing else."""

    dtypes: Annotated[tuple[FormatName, ...], Meta(min_length=1)]
    features: tuple[str, ...] = ()
    paths: Annotated[tuple[str, ...], Meta(min_length=1)] = ("",)


class Greeting(Message):
    """The answer to `Hello`: what the process can do, or an `error` such as an unknown argument."""

    protocol: Literal[1]
    name: str = ""
    algorithms: dict[Algorithm, Capabilities] = {}
    versions: dict[str, str] = {}
    error: str | None = None


class SparseGradient(Message):
    """Rows of a 2-D tensor, from 0. They may repeat, and then add up."""

    rows: list[int]
    values: Table


if TYPE_CHECKING:
    Inputs = dict[str, object]
else:
    Inputs = msgspec.defstruct(
        "Inputs",
        [
            ("x", list[float]),
            ("grads", list[list[float] | None]),
            ("lr", list[float] | None, None),
            *(
                (name, bool, False) if setting.is_switch else (name, float | None, None)
                for name, setting in SETTINGS.items()
                if name != "lr"
            ),
            ("settings", dict[str, float], {}),  # those of a user's own rule that are not above
            ("accumulator", list[float] | None, None),
            ("shape", list[int] | None, None),
            ("transposed", bool, False),
            ("joins", int, 0),
            ("instance", int, 0),
            ("sparse", list[SparseGradient] | None, None),
        ],
        bases=(Message,),
        namespace={
            "__doc__": "One tensor, flat in row-major order, with a row of `grads` and an `lr` for"
            " each round."
        },
    )


class Request(Message):
    """One run, from a new optimizer."""

    id: str
    algorithm: Algorithm
    dtype: FormatName
    tensors: list[Inputs]
    path: str = ""
    resume_before: int | None = None


class Outputs(Message):
    """One tensor: `x` at the start and after each round; the others, if given, after each round."""

    x: Table
    accumulator: Table | None = None
    grads: list[list[float] | None] | None = None


class Answer(Message):
    """The answer to a `Request`: its tensors in order, an `error`, or why it is `unsupported`."""

    id: str
    tensors: list[Outputs] = []
    error: str | None = None
    unsupported: str | None = None


def schema(of: object = Hello | Greeting | Request | Answer) -> dict[str, Any]:
    """The JSON Schema of a line of the protocol, or of a file that is made of its messages."""
    choices, definitions = msgspec.json.schema_components(get_args(of) or [of])
    text = msgspec.json.encode({"$schema": SCHEMA_DRAFT, "anyOf": choices, "$defs": definitions})
    as_text = b'"type":["number","string"],"pattern":"^-?([nN]a[nN]|[iI]nf(inity)?|[0-9].*)$"'
    return msgspec.json.decode(text.replace(b'"type":"number"', as_text), type=dict)


def request(job: Job) -> Request:
    tensors = [_inputs(tensor, job.defaulted) for tensor in job.tensors]
    return Request(job.id, job.algorithm, job.dtype, tensors, job.path, job.resume_before)


def _inputs(tensor: Tensor, defaulted: frozenset[str]) -> Inputs:
    x = tensor.x
    given = {"lr": tensor.lr, **tensor.settings}
    settings: dict[str, Any] = {
        k: v if v is True else _numbers(v) for k, v in given.items() if k not in defaulted
    }
    return Inputs(
        x=_numbers(x.ravel()),
        grads=[
            None if t in tensor.absent or t < tensor.joins else _numbers(g.ravel())
            for t, g in enumerate(tensor.grads)
        ],
        **{name: v for name, v in settings.items() if name in SETTINGS},
        settings={name: v for name, v in settings.items() if name not in SETTINGS},
        **{name: _numbers(values.ravel()) for name, values in tensor.state.items()},
        shape=None if x.ndim == 1 else list(x.shape),
        transposed=not x.flags.c_contiguous,
        joins=tensor.joins,
        instance=tensor.instance,
        sparse=None
        if tensor.sparse is None
        else [SparseGradient(g.rows.tolist(), _numbers(g.values)) for g in tensor.sparse],
    )


def _numbers(values: object) -> Any:
    """Floats, nested as `values` is, with a string for each that JSON cannot spell."""
    array = np.asarray(values, np.float64)
    finite = np.isfinite(array)
    if finite.all():
        return array.tolist()
    words = np.select([array > 0, array < 0], ["Infinity", "-Infinity"], "NaN")
    return np.where(finite, array.astype(object), words.astype(object)).tolist()


def traces(job: Job, answer: Answer) -> list[Trace]:
    """Raises `TargetFailure` if the answer is an error, or does not fit the job."""
    if answer.error is not None:
        raise TargetFailure("exception", f"{answer.error:.500}", intent_of_message(answer.error))
    if answer.unsupported is not None:
        raise TargetFailure("exception", f"{answer.unsupported:.500}", "deliberate")
    outputs = answer.tensors
    if len(outputs) != len(job.tensors):
        counts = f"{len(outputs)} tensors, not {len(job.tensors)}"
        raise TargetFailure("wrong-shape", f"the answer has {counts}")
    return [_trace(*pair, job.dtype) for pair in zip(job.tensors, outputs, strict=True)]


def _trace(tensor: Tensor, outputs: Outputs, dtype: FormatName) -> Trace:
    rounds, shape = len(tensor.grads), tensor.x.shape
    x = _rounded(_array("x", outputs.x, rounds + 1, shape), dtype)
    overwritten = False
    if outputs.grads is not None:
        kept = [t for t, g in enumerate(outputs.grads[:rounds]) if g is not None]
        after = _array("grads", [g for g in outputs.grads if g is not None], len(kept), shape)
        before = tensor.grads[kept].astype(np.float64)
        overwritten = not np.array_equal(_rounded(after, dtype), before, equal_nan=True)
    if outputs.accumulator is None:
        return Trace(x, {}, overwritten)
    accumulator = _array("accumulator", outputs.accumulator, rounds, shape)
    return Trace(
        x, {"accumulator": _rounded(accumulator, tensor.state_dtype or dtype)}, overwritten
    )


def _array(name: str, rows: Table, count: int, shape: tuple[int, ...]) -> Array:
    if len(rows) != count:
        which = "the start, and one after each round" if name == "x" else "one after each round"
        raise TargetFailure("wrong-shape", f"{name} has {len(rows)} rows, not {count}: {which}")
    size = math.prod(shape)
    for position, row in enumerate(rows, 1):
        if len(row) != size:
            message = f"row {position} of {name} has {len(row)} numbers, not {size}"
            raise TargetFailure("wrong-shape", message)
    return np.array(rows, np.float64).reshape(count, *shape)


def _rounded(values: Array, dtype: FormatName) -> Array:
    """Most languages print a narrow float with just enough digits to read it back in its format."""
    with np.errstate(all="ignore"):
        return FORMATS[dtype].nearest(values)
