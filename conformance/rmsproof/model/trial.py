"""A trial: one or more cases, and the way in which a target is asked to run them together."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.band.bounds import Band
from rmsproof_spec.formats import FORMATS, Array, FormatName

from .case import Case
from .job import Job, Sparse, Tensor
from .report import Section

LONGEST_ROW = 1000


@lru_cache(maxsize=256)
def pattern(coordinates: int, length: int) -> Array:
    """Which stored coordinate goes in each position: each in turn, and then with no period at all."""
    position = np.arange(length, dtype=np.uint64)
    scrambled = (position * position * position + position) * np.uint64(0x9E3779B97F4A7C15)
    index = np.where(position < coordinates, position, (scrambled >> np.uint64(33)) % coordinates)
    index = index.astype(np.intp)
    index.flags.writeable = False  # it is shared
    return index


class Part(Struct, frozen=True):
    """One case, as one tensor."""

    case: Case
    band: Band | None = None  # the reference rule's, if it is stored
    shape: tuple[int, ...] | None = None  # None: a vector of the case's own coordinates
    transposed: bool = False
    absent: frozenset[int] = frozenset()  # rounds of the job that the case's own rounds skip
    joins: int = 0
    instance: int = 0
    sparse: tuple[Sparse, ...] | None = None
    crosswise: bool = False  # the gradient is transposed if and only if x is not

    @property
    def index(self) -> Array:
        """The case's coordinate at each position of the tensor, in C order."""
        d = len(self.case.x)
        if (self.sparse or self.case.width) and self.shape:  # whole rows repeat
            height, width = self.shape
            return np.ravel(width * pattern(d // width, height)[:, None] + np.arange(width))
        return pattern(d, d if self.shape is None else math.prod(self.shape))

    @property
    def present(self) -> Array:
        """For each round of the job, whether this tensor has a gradient."""
        present = np.ones(len(self.case.grads) + len(self.absent), bool)
        present[list(self.absent)] = False
        return present

    def in_rows(self) -> "Part":
        """As a 2-D tensor, made of a few rows of the case's coordinates that repeat."""
        case, d = self.case, len(self.case.x)
        size = d if self.shape is None else math.prod(self.shape)
        if self.shape and len(self.shape) == 2:
            height, width = self.shape
        else:
            width = case.width or min(size, LONGEST_ROW if size < 2 * LONGEST_ROW else 128)
            height = max(size // width, 2)
        if width == case.width:
            return replace(self, shape=(height, width))
        case = replace(case.columns(pattern(d, min(height, 4) * width)), width=width)
        return replace(self, case=case, band=None, shape=(height, width))

    def with_row_unit(self, unit: int) -> "Part":
        """With each row repeated along itself until its width is a multiple of `unit`."""
        case, copies = self.case, unit // math.gcd(self.case.width, unit)
        if copies == 1 or not self.shape:
            return self
        index = np.tile(np.arange(len(case.x)).reshape(-1, case.width), copies)
        case = replace(case.columns(index.ravel()), width=copies * case.width)
        sparse = self.sparse and tuple(
            Sparse(g.rows, np.tile(g.values, copies)) for g in self.sparse
        )
        return replace(self, case=case, band=None, shape=(self.shape[0], case.width), sparse=sparse)

    def tensor(self) -> Tensor:
        case, index, present = self.case, self.index, self.present
        shape = index.shape if self.shape is None else self.shape

        def laid_out(values: Array, dtype: FormatName | None = None) -> Array:
            held = values.astype(FORMATS[dtype or case.dtype].dtype)
            return held.take(index, axis=-1).reshape(values.shape[:-1] + shape)

        grads = np.zeros((len(present), len(case.x)))
        grads[present] = case.grads
        rates = case.lr[np.maximum(np.cumsum(present) - 1, 0)].tolist() if len(case.lr) else [1.0]
        x = laid_out(case.x)
        return Tensor(
            x=np.asfortranarray(x) if self.transposed else x,
            grads=laid_out(grads),
            lr=tuple(rates),
            settings=case.settings,
            state={name: laid_out(v, case.state_dtype) for name, v in case.state.items()},
            state_dtype=case.state_dtype,
            absent=self.absent,
            joins=self.joins,
            instance=self.instance,
            sparse=self.sparse,
            crosswise=self.crosswise,
        )


class Trial(Struct, frozen=True):
    parts: tuple[Part, ...]
    section: Section = "core"
    features: frozenset[str] = frozenset()  # those that the cases' own inputs do not imply
    resume_before: int | None = None
    defaulted: frozenset[str] = frozenset()

    @property
    def case(self) -> Case:
        """The case that names the trial."""
        return self.parts[0].case

    @property
    def needs(self) -> frozenset[str]:
        return self.features.union(*(_needs(part.case) for part in self.parts))

    def with_state(self, dtype: FormatName | None) -> "Trial":
        """Under mixed precision, for which no band is stored."""
        if dtype is None:
            return self
        parts = (replace(p, case=p.case.with_state(dtype), band=None) for p in self.parts)
        return replace(self, parts=tuple(parts))

    def in_rows(self, unit: int = 1) -> "Trial":
        """As it is put to a target, which for a rule that goes by rows takes only 2-D tensors."""
        if not self.case.rule.by_rows:
            return self
        return replace(self, parts=tuple(part.in_rows().with_row_unit(unit) for part in self.parts))

    def job(self, path: str = "") -> Job:
        return Job(
            id=self.case.id,
            algorithm=self.case.algorithm,
            dtype=self.case.dtype,
            tensors=tuple(part.tensor() for part in self.in_rows().parts),
            path=path,
            resume_before=self.resume_before,
            defaulted=self.defaulted,
            tensor_lr="tensor-lr" in self.features,
        )


def _needs(case: Case) -> Iterator[str]:
    yield from case.extensions
    yield from case.state
    if (case.lr != case.lr[:1]).any():
        yield "schedule"
