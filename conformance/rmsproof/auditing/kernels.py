"""Running a traced loop: on NumPy, or printed as Python for Numba. Both give the same bits."""

import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import chain
from types import ModuleType

import numpy as np
from numpy.lib.stride_tricks import as_strided

from rmsproof_spec.formats import Array
from rmsproof_spec.tracing.loop import Loop
from rmsproof_spec.tracing.tracer import TracedTerm

from .tally import EDGES

OLDEST_NUMBA = (0, 61)
MOST_WRITTEN = 5  # rows: for two halves of more, LLVM no longer vectorises, lest they overlap
_EDGE_COUNT = len(EDGES)

_PYTHON = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "invert": "not {}",
    "absolute": "abs({})",
    "sqrt": "np.sqrt({})",
    "minimum": "minimum({}, {})",
    "maximum": "maximum({}, {})",
    "where": "where({}, {}, {})",
    "binade": "binade({})",
    "edges_exceeded": "edges_exceeded({})",
}
_compiling = threading.Lock()


@cache
def compiler() -> ModuleType | None:
    """Numba, if one that is recent enough can be imported."""
    try:
        import numba
    except ImportError:
        return None
    module: ModuleType = numba
    return module if tuple(map(int, module.__version__.split(".")[:2])) >= OLDEST_NUMBA else None


def run(
    loop: Loop, table: Array, streams: Mapping[str, Array], state: Array, compiled: bool
) -> Array:
    """As `loop.run`. Numba has no `long double`, so a loop in that stays on NumPy."""
    if not (compiled and compiler() and _printable(loop)):
        return loop.run(table, streams, state)
    with _compiling:
        kernel = _kernel(loop, tuple(streams[name].dtype for name in loop.streams))
    results = np.empty((len(loop.outputs), len(table), state.shape[1]), loop.dtype)
    kernel(table, state, results, *(v for name in loop.streams for v in _flat(streams[name])))
    return results


@cache
def _printable(loop: Loop) -> bool:
    known = all(v.op in _PYTHON for v in loop.round.terms if v.args)
    return known and loop.graph.dtype is np.float64


def _flat(rows: Array) -> tuple[Array, int]:
    """The memory that the rows span, and the distance between them: Numba vectorises only that."""
    size = rows.itemsize
    if rows.strides[1] != size or rows.strides[0] < 0 or rows.strides[0] % size:
        rows = rows.copy()
    if size == 2:  # Numba has no floats of 16 bits
        rows = rows.view(np.uint16)
    pitch = rows.strides[0] // size
    length = (len(rows) - 1) * pitch + rows.shape[1]
    flat = rows[0] if len(rows) == 1 else as_strided(rows, (length,), (size,))
    flat.flags.writeable = False  # or each mixture of writable streams would be compiled anew
    return flat, pitch


@cache
def _kernel(loop: Loop, dtypes: tuple[np.dtype[np.floating], ...]) -> Callable[..., None]:
    numba = compiler()
    assert numba
    names = {"np": np, "inf": np.inf, "nan": np.nan, "float64": np.float64, "float32": np.float64}
    helpers = (where, minimum, maximum, binade, edges_exceeded, float16, bfloat16)
    names |= {helper.__name__: _inlined(helper) for helper in helpers}
    exec(_source(loop, [dtype.name for dtype in dtypes]), names)
    kernel: Callable[..., None] = numba.njit(names["kernel"], nogil=True, error_model="numpy")
    return kernel


@cache
def _inlined(function: Callable[..., object]) -> object:
    numba = compiler()
    assert numba
    return numba.njit(function, forceinline=True)


def _source(loop: Loop, dtypes: list[str]) -> str:
    """It holds nothing but the operations above, and numbers.

    Each operation waits for the one before it, so two halves of a row go side by side where they can.
    An odd column at the end is both halves at once.
    """
    lanes = (0, 1) if len(loop.carried) + len(loop.outputs) <= MOST_WRITTEN else (0,)
    streams = "".join(f", stream{k}, pitch{k}" for k in range(len(dtypes)))
    shared = (
        f"v{v.index} = table[t, {k}]{' > 0' if v.is_flag else ''}"
        for k, v in enumerate(loop.shared)
    )
    updates = zip(*(_update(loop, dtypes, lane) for lane in lanes), strict=True)
    lines = [
        f"def kernel(table, state, results{streams}):",
        f"  half, odd = divmod(results.shape[2], {len(lanes)})",
        "  for t in range(results.shape[1]):",
        *(f"    {line}" for line in shared),
        "    for first, count, apart in ((0, half, half), (2 * half, odd, 0)):",
        "      for i in range(count):",
        *(f"        {line}" for line in chain(*updates)),
    ]
    return "\n".join(lines)


def _update(loop: Loop, dtypes: list[str], lane: int) -> Iterator[str]:
    """The lines for one round of one column."""

    def name(v: TracedTerm) -> str:
        if v.by_coordinate:
            return f"v{v.index}_{lane}"
        return f"v{v.index}" if v.varies else f"({v.low.item()!r})"

    j = f"j{lane}"  # unsigned, which spares the test for an index that counts from the end
    yield f"{j} = np.uint64(first + {lane} * apart + i)"
    for k, (v, read) in enumerate(zip(loop.streams.values(), dtypes, strict=True)):
        yield f"{name(v)} = {read}(stream{k}[np.uint64(t * pitch{k}) + {j}])"
    for k, carried in enumerate(loop.carried):
        yield f"{name(carried.term)} = state[{k}, {j}]"
    for v in loop.round.terms:
        if v.args:
            yield f"{name(v)} = {_PYTHON[v.op].format(*map(name, v.args))}"
    for k, carried in enumerate(loop.carried):
        yield f"state[{k}, {j}] = {name(carried.following)}"
    for k, v in enumerate(loop.outputs):
        yield f"results[{k}, t, {j}] = {name(v)}"


# ---- What a kernel calls, on single numbers


def where(condition: bool, then: float, otherwise: float) -> float:
    return then if condition else otherwise


def minimum(p: float, q: float) -> np.float64:
    """Of the two orders one gives NaN if either number is, and the union of their bits keeps it."""
    one, other = np.float64(p if p < q else q), np.float64(q if q < p else p)
    return np.uint64(one.view(np.uint64) | other.view(np.uint64)).view(np.float64)


def maximum(p: float, q: float) -> np.float64:
    one, other = np.float64(p if p > q else q), np.float64(q if q > p else p)
    return np.uint64(one.view(np.uint64) | other.view(np.uint64)).view(np.float64)


def edges_exceeded(error: float) -> np.float64:
    """The edges are 0, 1, 2, 4 and so on, so this is the exponent of the float just below."""
    exponent = int((np.float64(error).view(np.int64) - 1) >> 52) - 1023
    return np.float64(min(max(exponent + 2, 1), _EDGE_COUNT) if error > 0 else 0)


def binade(v: float) -> np.float64:
    """Of a normal number."""
    return np.uint64(np.float64(v).view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)


def bfloat16(bits: np.uint16) -> np.float64:
    return np.float64(np.uint32(bits << 16).view(np.float32))


def float16(bits: np.uint16) -> np.float32 | np.float64:
    exponent, fraction = np.uint32(bits & 0x7C00), np.uint32(bits & 0x3FF)
    rebiased = np.uint32(0xFF << 23 if exponent == 0x7C00 else (exponent << 13) + (112 << 23))
    normal = np.uint32(rebiased | (fraction << 13)).view(np.float32)
    size = np.float32(fraction) * np.float32(2.0**-24) if exponent == 0 else normal
    return np.float64(-size if bits & 0x8000 else size)
