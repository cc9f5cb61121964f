"""The loops of a kernel, in LLVM's assembly language.

In each round the first screen runs over all columns, and lists those that it does not clear. Each later
screen gathers the listed columns into vectors, and shortens the list. The full model takes the rest.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from rmsproof_spec.tracing.tracer import Term, Varies, needed

from ..codes import BINS
from ..program import Program
from ..screen import Screen
from .assembly import Block
from .instructions import REALS, Value, Writer

LANES = 8
BLOCK = 512  # columns

# For each mask of lanes: first, in order, the lanes that it leaves out.
_LEFT_OUT = np.argsort(np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1, kind="stable")
_STORED = {"float64": "double", "float32": "float", "bfloat16": "i16"}


class _Columns:
    """Those of one vector. Adjacent ones take a single instruction to load or store."""

    def __init__(self, b: Block, each: Sequence[str], adjacent: bool) -> None:
        self.b, self.each, self.adjacent = b, each, adjacent

    def load(self, element: str, row: str) -> Value:
        b, v = self.b, Value("undef", element, len(self.each))
        if self.adjacent:
            return v._replace(name=b.load(v.kind, b.at(element, row, self.each[0])))
        for k, column in enumerate(self.each):
            number = b.load(element, b.at(element, row, column))
            v = v._replace(name=b.let(f"insertelement {v}, {element} {number}, i32 {k}"))
        return v

    def store(self, v: Value, row: str) -> None:
        if self.adjacent:
            self.b.store(v.kind, v.name, self.b.at(v.element, row, self.each[0]))
        else:
            for k, column in enumerate(self.each):
                self.b.store(v.element, v.lane(self.b, k), self.b.at(v.element, row, column))


class Loops:
    """`str` of it is a module with one function, `run(notes, list, fixed, schedule, tile)`.

    That adds to `counts` and advances `state`. For each update that is amiss it writes a row of `notes`,
    with the round, the column and the details; it returns their number. `list` is its scratch. `tile`
    points to the arguments that seldom change, which ctypes would be slow to pass one by one.
    """

    def __init__(self, program: Program, stream: np.dtype[np.generic]) -> None:
        self.program, self.stored = program, _STORED[stream.name]
        self.real, self.declarations = REALS[np.finfo(program.plan.dtype).nmant], set[str]()
        self.narrow = "double" if self.stored == "double" else "float"
        self.body = Block()
        self.entry, self.b, self.exit = (self.body.block() for _ in range(3))
        tile = {"rounds": "i64", "columns": "i64", "state": "ptr", "counts": "ptr"}
        for k in range(len(program.streams)):
            tile |= {f"s{k}": "ptr", f"s{k}.stride": "i64"}
        for k, (name, kind) in enumerate(tile.items()):
            self.entry.do(f"%{name} = load {kind}, ptr {self.entry.at('i64', '%tile', k)}")
        self.listed, self.noted = self.entry.variable("i64"), self.entry.variable("i64")
        with self.b.loop(0, "%rounds") as self.t:
            self.rows, self.left, self.from_list = self._rows(), "%columns", False
            for screen in program.screens:
                self._screen(screen)
                self.left, self.from_list = self.b.load("i64", self.listed), True
            with self.b.when(self.b.let(f"icmp sgt i64 {self.left}, 0")):
                self._full()
        self.exit.do(f"ret i64 {self.exit.load('i64', self.noted)}")

    def __str__(self) -> str:
        lanes = "".join(f"\\{lane:02x}" for lane in _LEFT_OUT.flat)
        table = f'@left_out = private constant [{_LEFT_OUT.size} x i8] c"{lanes}"'
        function = "define i64 @run(ptr %notes, ptr %list, ptr %fixed, ptr %schedule, ptr %tile) {"
        return "\n".join([table, function, str(self.body), "}", *sorted(self.declarations)])

    def _rows(self) -> dict[int, tuple[str, str]]:
        """The type of each input, and where it is in this round."""
        p, b, real = self.program, self.b, self.real
        rows = {v.index: (real, self.entry.at(real, "%fixed", k)) for k, v in enumerate(p.fixed)}
        for k, term in enumerate(p.scheduled):
            rows[term.index] = real, b.at(real, "%schedule", (self.t, len(p.scheduled)), k)
        for k, term in enumerate(p.streams):
            rows[term.index] = self.stored, b.at("i8", f"%s{k}", (self.t, f"%s{k}.stride"))
        for k, carried in enumerate(p.carried):
            rows[carried.term.index] = real, b.at(real, "%state", (k, "%columns"))
        return rows

    def _column(self, place: str) -> str:
        """The one at this place among those that are left."""
        b = self.b
        if not self.from_list:
            return place
        return b.let(f"zext i32 {b.load('i32', b.at('i32', '%list', place))} to i64")

    def _writer(self, head: Block, columns: _Columns) -> Writer:
        def read(term: Term, b: Block) -> Value:
            element, row = self.rows[term.index]
            if term.varies == Varies.BY_COORDINATE:
                return columns.load(element, row)
            return Value(b.load(f"<1 x {element}>", row), element)

        blocks = dict(zip(Varies, (self.entry, self.entry, head, self.b), strict=True))
        return Writer(self.real, self.narrow, len(columns.each), blocks, read, self.declarations)

    def _carry(self, w: Writer, columns: _Columns, following: Sequence[Term]) -> None:
        values = [w.value(term, self.real) for term in following]  # before any is overwritten
        for carried, value in zip(self.program.carried, values, strict=True):
            columns.store(value, self.rows[carried.term.index][1])

    def _append(self, kind: str, columns: str, how_many: object) -> None:
        b = self.b
        b.store(kind, columns, b.at("i32", "%list", b.load("i64", self.listed)))
        b.update("i64", self.listed, "add", how_many)

    def _screen(self, screen: Screen) -> None:
        lanes = 1 if self.real == "x86_fp80" and self.program.carried else LANES
        b, ints = self.b, f"<{lanes} x i32>"
        totals = [self.entry.variable(ints) for _ in screen.counts]
        b.store("i64", 0, self.listed)
        whole = b.let(f"and i64 {self.left}, -{lanes}")
        with self._vectors(whole, lanes, self._slow(screen)) as (w, columns):
            for count, total in zip(screen.counts, totals, strict=True):
                b.update(ints, total, "sub", w.value(count.flag, "i32").name)
            if self.from_list or self.program.carried:
                self._leave_few(w, columns, screen)
            else:
                self._leave_many(columns, w.value(screen.cleared, "i1"))
        with b.loop(whole, self.left) as place:
            self._append("i32", b.let(f"trunc i64 {self._column(place)} to i32"), 1)

        for count, total in zip(screen.counts, totals, strict=True):
            b, sums = self.exit, Value(self.exit.load(ints, total), "i32", lanes)
            number = b.let(f"zext i32 {w.call(b, 'i32', 'vector.reduce.add', sums)} to i64")
            b.update("i64", b.at("i64", "%counts", int(count.bin)), "add", number)
            if count.instead_of is not None:
                b.update("i64", b.at("i64", "%counts", count.instead_of), "sub", number)

    def _slow(self, screen: Screen) -> list[Term]:
        """The ends of long chains in the working precision."""
        narrowed = (v for v in needed([screen.cleared]) if v.op == "narrow" and v.args[0].args)
        return [v for v in narrowed if v.varies == Varies.BY_COORDINATE and not self.from_list]

    @contextmanager
    def _vectors(
        self, stop: str, lanes: int, slow: list[Term]
    ) -> Iterator[tuple[Writer, _Columns]]:
        """A loop, block by block. The `slow` terms overlap far better in one of their own, first."""
        b, head = self.b, self.b.block()
        rows = [self.entry.let(f"alloca {self.narrow}, i32 {BLOCK}, align 64") for _ in slow]

        def vector(first: str) -> tuple[Writer, _Columns, _Columns]:
            each = [self._column(b.let(f"add i64 {first}, {k}")) for k in range(lanes)]
            columns = _Columns(b, each, not self.from_list)
            in_block = _Columns(b, [b.let(f"sub i64 {first}, {start}")] * lanes, True)
            return self._writer(head, columns), columns, in_block

        with b.loop(0, stop, BLOCK) as start:
            end = b.least(b.let(f"add i64 {start}, {BLOCK}"), stop)
            if slow:
                with b.loop(start, end, lanes) as first:
                    w, _, in_block = vector(first)
                    for term, row in zip(slow, rows, strict=True):
                        in_block.store(w.value(term, self.narrow), row)
            with b.loop(start, end, lanes) as first:
                w, columns, in_block = vector(first)
                for term, row in zip(slow, rows, strict=True):
                    w.values[term.index] = in_block.load(self.narrow, row)
                yield w, columns

    def _leave_few(self, w: Writer, columns: _Columns, screen: Screen) -> None:
        """Carry all on, and then take back and list any that are not cleared."""
        b, cleared = self.b, w.value(screen.cleared, "i1")
        for old in self.program.carried:
            w.value(old.term, self.real)  # loaded before it is overwritten
        self._carry(w, columns, screen.following)
        with b.when(b.let(f"xor i1 {w.call(b, 'i1', 'vector.reduce.and', cleared)}, 1")):
            pairs = zip(screen.following, self.program.carried, strict=True)
            kept = [
                self.program.graph.apply("where", screen.cleared, v, old.term) for v, old in pairs
            ]
            self._carry(w, columns, kept)
            for k, column in enumerate(columns.each):
                left = b.let(f"select i1 {cleared.lane(b, k)}, i64 0, i64 1")
                self._append("i32", b.let(f"trunc i64 {column} to i32"), left)

    def _leave_many(self, columns: _Columns, cleared: Value) -> None:
        """List adjacent columns without a branch, which would often be mispredicted."""
        b, ints = self.b, f"<{LANES} x i32>"
        mask = b.let(f"zext i{LANES} {b.let(f'bitcast {cleared} to i{LANES}')} to i64")
        lanes = b.load(f"<{LANES} x i8>", b.at("i8", "@left_out", (mask, LANES)))
        lanes = b.let(f"zext <{LANES} x i8> {lanes} to {ints}")
        first = b.let(f"trunc i64 {columns.each[0]} to i32")
        first = b.let(f"insertelement {ints} undef, i32 {first}, i32 0")
        first = b.let(f"shufflevector {ints} {first}, {ints} undef, {ints} zeroinitializer")
        self.declarations.add("declare i64 @llvm.ctpop.i64(i64)")
        left = b.let(f"sub i64 {LANES}, {b.let(f'call i64 @llvm.ctpop.i64(i64 {mask})')}")
        self._append(ints, b.let(f"add {ints} {lanes}, {first}"), left)

    def _full(self) -> None:
        p, b, head = self.program, self.b, self.b.block()
        lanes = 1 if self.real == "x86_fp80" else LANES  # it has no vectors
        with b.loop(0, self.left, lanes) as first:
            # A vector that is not filled repeats its last column, and counts it once.
            places = [b.let(f"add i64 {first}, {k}") for k in range(lanes)]
            last = b.let(f"sub i64 {self.left}, 1")
            each = [self._column(b.least(place, last)) for place in places]
            w = self._writer(head, columns := _Columns(b, each, False))
            details = [w.value(term, "double") for term in p.details]
            self._carry(w, columns, p.following)
            for k, column in enumerate(each):
                with b.when(b.let(f"icmp sle i64 {places[k]}, {last}")):
                    self._note(column, [v.lane(b, k) for v in details])

    def _note(self, column: str, details: list[str]) -> None:
        b = self.b
        code = b.let(f"fptosi double {details[0]} to i64")
        b.update("i64", b.at("i64", "%counts", code), "add", 1)
        with b.when(b.let(f"icmp sge i64 {code}, {int(BINS)}")):
            fields = [*(b.let(f"sitofp i64 {v} to double") for v in (self.t, column)), *details]
            row = b.at("double", "%notes", (b.load("i64", self.noted), len(fields)))
            for k, field in enumerate(fields):
                b.store("double", field, b.at("double", row, k))
            b.update("i64", self.noted, "add", 1)
