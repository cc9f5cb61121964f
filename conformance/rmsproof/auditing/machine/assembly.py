"""One function in LLVM's assembly language: its names, loops, branches and memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any


class Block:
    """Lines of the function. One that was set aside with `block` can be added to later."""

    def __init__(self, names: Iterator[int] | None = None) -> None:
        self.parts: list[str | Block] = []
        self._names = names or count()

    def __str__(self) -> str:
        return "\n".join(map(str, self.parts))

    def block(self) -> "Block":
        self.parts.append(inner := Block(self._names))
        return inner

    def do(self, statement: str) -> None:
        self.parts.append(statement)

    def let(self, expression: str) -> str:
        self.do(f"{(name := f'%v{next(self._names)}')} = {expression}")
        return name

    def at(self, element: str, base: str, *offsets: Any) -> str:
        """A pointer; an offset that is a pair stands for its product."""
        for offset in offsets:
            if isinstance(offset, tuple):
                offset = self.let(f"mul i64 {offset[0]}, {offset[1]}")
            base = self.let(f"getelementptr {element}, ptr {base}, i64 {offset}")
        return base

    def least(self, p: str, q: str) -> str:
        return self.let(f"select i1 {self.let(f'icmp slt i64 {p}, {q}')}, i64 {p}, i64 {q}")

    def load(self, kind: str, pointer: str) -> str:
        return self.let(f"load {kind}, ptr {pointer}, align 1")

    def store(self, kind: str, value: Any, pointer: str) -> None:
        self.do(f"store {kind} {value}, ptr {pointer}, align 1")

    def variable(self, kind: str) -> str:
        """A pointer to a new one, at zero."""
        self.store(kind, "zeroinitializer", pointer := self.let(f"alloca {kind}"))
        return pointer

    def update(self, kind: str, pointer: str, operation: str, operand: Any) -> None:
        old = self.load(kind, pointer)
        self.store(kind, self.let(f"{operation} {kind} {old}, {operand}"), pointer)

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        label = f"b{next(self._names)}"
        self.do(f"br i1 {condition}, label %{label}, label %{label}.end\n{label}:")
        yield
        self.do(f"br label %{label}.end\n{label}.end:")

    @contextmanager
    def loop(self, start: Any, stop: str, step: int = 1) -> Iterator[str]:
        with self.when(self.let(f"icmp slt i64 {start}, {stop}")):
            b = f"b{next(self._names)}"
            self.do(f"br label %{b}.first\n{b}.first:\nbr label %{b}\n{b}:")
            yield (index := self.let(f"phi i64 [{start}, %{b}.first], [%{b}.next, %{b}.last]"))
            self.do(f"br label %{b}.last\n{b}.last:\n%{b}.next = add i64 {index}, {step}")
            again = self.let(f"icmp slt i64 %{b}.next, {stop}")
            self.do(f"br i1 {again}, label %{b}, label %{b}.end\n{b}.end:")
