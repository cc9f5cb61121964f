"""Terms and claims as one line of ordinary mathematical text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from .kernel import Line
from .optimizer import Quantity
from .terms import (
    All,
    Claim,
    Conditional,
    Equal,
    Every,
    If,
    Limit,
    Sequence,
    Some,
    Term,
    Where,
    free,
)

LONG = 24  # characters

_LETTERS = {"x": "x", "step": "step", "denominator": "D", "mean": "m", "buffer": "b"}
_RELATIONS = {">=": "≥", "<=": "≤", "!=": "≠", "==": "="}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def _inputs(quantity: Quantity) -> Term:
    return sympy.Tuple(*map(Equal, quantity.optimizer.inputs, quantity.args[1:]))


class _Printer(StrPrinter):  # type: ignore[misc]
    names: Mapping[Term, str]

    def _print(self, node: Term, **keywords: Any) -> Any:
        return self.names.get(node) or super()._print(node, **keywords)

    def _index(self, index: Term) -> str:
        text: str = self._print(index).replace(" ", "")
        return text if len(text) == 1 else f"{{{text}}}"

    def _member(self, claim: Claim) -> str:
        text: str = self._print(claim)
        return text if claim.is_Relational or isinstance(claim, Equal | Limit) else f"({text})"

    def _print_Node(self, node: Term) -> Any:
        if not isinstance(node, Quantity):
            return f"{type(node).__name__.lower()}({self.stringify(node.args, ', ')})"
        optimizer, t = node.optimizer, node.args[0]
        letter = _LETTERS.get(node.name, optimizer.rule.state["accumulator"].symbol)
        notes = ", ".join(filter(None, (optimizer.label, self._print(_inputs(node)))))
        return f"{letter}_{self._index(t)}" + (f"[{notes}]" if notes else "")

    def _print_Tuple(self, inputs: Term) -> str:
        """The inputs of a run, where they are not the general ones."""
        notes = []
        for name, value in (pair.args for pair in inputs):
            if isinstance(value, Sequence):
                variable, body = value.args
                index = f"_{variable}" if variable in free(body) else ""
                notes.append(f"{name}{index}={self._print(body)}")
            elif value != name:
                notes.append(f"{name}={self._print(value)}")
        return ", ".join(notes)

    def _print_Add(self, node: Term, order: None = None) -> Any:
        """Added terms before subtracted ones, and numbers last among either."""
        terms = sorted(node.args, key=lambda v: (v.could_extract_minus_sign(), v.is_Rational))
        return super()._print_Add(sympy.Add(*terms, evaluate=False))

    def _print_Sequence(self, node: Term) -> str:
        return " ↦ ".join(map(self._print, node.args))

    def _print_At(self, node: Term) -> str:
        return f"{self._print(node.args[0])}_{self._index(node.args[1])}"

    def _print_Abs(self, node: Term) -> str:
        return f"|{self._print(node.args[0])}|"

    def _print_Where(self, node: Term) -> str:
        condition, then, otherwise = map(self._print, node.args)
        return f"({then} if {condition}, else {otherwise})"

    def _print_Power(self, node: Term) -> str:
        return f"{self.parenthesize(node.args[1], PRECEDENCE['Pow'])}^{self._index(node.args[0])}"

    def _print_Total(self, node: Term) -> str:
        n, sequence, start = node.args
        k, body = map(self._print, sequence.args)
        return f"Σ_{{{k}={start}}}^{self._index(start + n - 1)}({body})"

    def _print_Relational(self, claim: Claim) -> str:
        relation = _RELATIONS.get(claim.rel_op, claim.rel_op)
        return f"{self._print(claim.lhs)} {relation} {self._print(claim.rhs)}"

    def _print_Boolean(self, claim: Claim) -> str:
        members = claim.args
        if isinstance(claim, Equal):
            return " = ".join(map(self._print, members))
        if isinstance(claim, Limit):
            (index, term), value = members[0].args, members[1]
            limit = "∞" if value is sympy.oo else self._print(value)
            return f"{self._print(term)} → {limit} as {index} → ∞"
        if isinstance(claim, Every | Some):
            word = "every" if isinstance(claim, Every) else "some"
            return f"for {word} {members[0]}, {self._print(members[1])}"
        if isinstance(claim, If):
            return f"if {self._print(members[0])}, then {self._print(members[1])}"
        if isinstance(claim, sympy.Not):
            return f"not ({self._print(members[0])})"
        if len(members) == 1:
            return str(self._print(members[0]))
        return (" and " if isinstance(claim, All | sympy.And) else " or ").join(
            map(self._member, members)
        )

    _print_And = _print_Or = _print_Not = _print_Limit = _print_Boolean
    _print_Quantity = _print_Node  # SymPy has other classes of these two names


def text(node: Term, names: Mapping[Term, str] = {}) -> str:
    printer = _Printer({"order": "none"})
    printer.names = names
    plain: str = printer.doprint(node)
    plain = re.sub(r"\*\*(\d+)", lambda power: power[1].translate(_SUPERSCRIPTS), plain)
    plain = re.sub(r"sqrt\(([\w.]+)\)", r"√\1", plain)
    return plain.replace("sqrt", "√").replace("**", "^").replace("*", "·").replace("-", "−")


def sentence(line: Line, names: Mapping[Term, str] = {}) -> str:
    return line.words.format(*(text(term, names) for term in line.terms))


def abbreviations(*nodes: Term) -> Iterator[tuple[Term, str, str]]:
    """A name and a definition for each long list of inputs or term with cases, inner ones first."""
    names: dict[Term, str] = {}
    seen: set[Term] = set()

    def visit(node: Term) -> Iterator[tuple[Term, str, str]]:
        seen.add(node)
        for member in [_inputs(node)] if isinstance(node, Quantity) else node.args:
            if member not in seen:
                yield from visit(member)
        count = node.is_Add and any(isinstance(-member, Where) for member in node.args)
        nameable = count or isinstance(node, Conditional | sympy.Or | sympy.Tuple)
        if nameable and len(long := text(node, names)) > LONG:
            names[node] = f"A{len(names) + 1}"
            yield node, names[node], long

    return visit(All(*nodes))
