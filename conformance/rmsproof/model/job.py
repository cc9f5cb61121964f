"""The one interface between the harness and any implementation. A job holds no expected value."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Self

from msgspec import Struct

from rmsproof_spec.formats import FORMATS, Array, FormatName
from rmsproof_spec.rules import Algorithm, Settings

from .intent import Intent

# What a job may need beyond the plain rule on one vector, besides the rule's extensions.
FEATURES = {
    "layout": "stored coordinates repeated to other lengths",
    "schedule": "a learning rate that changes",
    "accumulator": "starting from a given accumulator",
    "defaults": "being built with no arguments",
    "shapes": "2-D, transposed, scalar and empty tensors",
    "tensors": "several tensors",
    "groups": "tensors with different settings",
    "late": "a tensor added after the first round",
    "absent": "a tensor with no gradient in some rounds",
    "resume": "saving, and loading into a new optimizer",
    "instances": "two optimizers side by side",
    "sparse": "sparse gradients",
}
# And those that only an adapter can offer: the protocol of `--exec` has no words for them.
ADAPTER_FEATURES = {
    "strides": "a gradient whose strides differ from its parameter's",
    "formats": "a tensor beside one in another format",
    "tensor-lr": "a learning rate that is a tensor",
}


class Sparse(Struct, frozen=True):
    """A gradient as rows of a 2-D tensor. Rows may repeat, and then add up."""

    rows: Array  # (n,) int64
    values: Array  # (n, columns)


class Tensor(Struct, frozen=True, kw_only=True):
    """One parameter. Its arrays must not be changed: copy them."""

    # In the job's format, unless the target offers `formats`. It has any shape, and if it is not
    # C-contiguous, the implementation's copy should not be either.
    x: Array
    grads: Array  # (T, *x.shape)
    lr: tuple[float, ...]  # T of them, or one when T = 0
    settings: Settings  # Python floats. Tensors of one instance with equal settings form a group
    state: Mapping[str, Array] = {}  # the slots that do not begin at their start value
    state_dtype: FormatName | None = (
        None  # wider than x's: for those, and any that the harness owns
    )
    absent: frozenset[int] = frozenset()  # rounds, from 0, in which it has no gradient at all
    joins: int = 0  # the optimizer first hears of it before this round; earlier ones are absent
    instance: int = 0  # which optimizer it belongs to; in each round they step in turn
    sparse: tuple[Sparse, ...] | None = None  # if given, pass these T gradients in place of `grads`
    crosswise: bool = False  # store a gradient by rows if x is by columns, and the other way round


class Job(Struct, frozen=True, kw_only=True):
    id: str
    algorithm: Algorithm
    dtype: FormatName
    tensors: tuple[Tensor, ...]
    path: str = ""  # one of the offer's code paths
    resume_before: int | None = None  # before this round, move the saved state to a new optimizer
    defaulted: frozenset[str] = (
        frozenset()
    )  # of the rule's core settings, those that must not be passed
    tensor_lr: bool = False  # give η as a tensor, and change it in place
    closure: bool = False  # if a step takes a closure, give it one, which it is to call
    inspect: bool = False  # look for the format in which the optimizer keeps its state

    @property
    def widest(self) -> FormatName:
        """Of the formats of its tensors and their state."""
        names = {
            str(name) for v in self.tensors for name in (v.x.dtype, v.state_dtype or self.dtype)
        }
        return max((FORMATS[name] for name in names), key=lambda fmt: fmt.precision).name


class Trace(Struct, frozen=True):
    """What one tensor went through, in any floating-point type."""

    x: Array  # (T+1, *shape): row 0 is the start
    state: Mapping[str, Array] = {}  # (T, *shape), after each round, for each slot that is exposed
    overwritten: bool = False  # a gradient was changed by the call that it was given to
    state_dtype: FormatName | None = None  # the narrowest that was seen, if the job asked


class Offer(Struct, frozen=True, kw_only=True):
    """What a target can do for one algorithm."""

    dtypes: tuple[FormatName, ...]  # checked unless the user names others
    declined: tuple[FormatName, ...] = ()  # declared unsupported; any other is tried on request
    features: frozenset[str]  # of `FEATURES`, `ADAPTER_FEATURES` and the rule's extensions
    row_unit: int = 1  # the width of a row must be a multiple of this
    paths: tuple[str, ...] = ("",)  # every case runs on each: "for-loop", "foreach", "fused", …
    binding: str = ""  # how it is called, for the verdict to print
    declared: bool = False  # the target itself lists these formats and features; none is a guess
    guesses: tuple[str, ...] = ()  # what the binding took for granted, such as "alpha is rho"
    constants: frozenset[str] = frozenset()  # core settings for which it has no argument
    unasked: frozenset[str] = frozenset()  # ids of cases that are newer than its stored answers


class Description(Struct, frozen=True):
    name: str
    offers: dict[Algorithm, Offer]
    versions: dict[str, str] = {}  # of the libraries under test


class Unsupported(Exception):
    """The target declares that it cannot do this kind of job."""


class TargetFailure(Exception):
    """The target did not give a usable answer.

    `cause` is a stable finding id: exception, wrong-shape, buffer-overrun, bad-answer,
    missing-answer, crash or hang. Only an `exception` has an `intent`.
    """

    def __init__(self, cause: str, message: str, intent: Intent = "accident") -> None:
        super().__init__(cause, message, intent)
        self.cause, self.message, self.intent = cause, message, intent


class Target(ABC):
    description: Description

    @abstractmethod
    def run(self, job: Job) -> list[Trace]:
        """One trace for each tensor. Raises only `Unsupported` and `TargetFailure`."""

    def close(self) -> None:  # noqa: B027 (most targets hold nothing)
        """Release any process."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
