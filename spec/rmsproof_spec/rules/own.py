"""A rule of the user's own, written with ordinary operators.

Here every operator is a rounded one, so that no formula gets a narrower band than its evaluation needs.
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from types import SimpleNamespace
from typing import Generic, NoReturn, TypeAlias

import numpy as np

from ..arithmetic import Arithmetic, N
from .declaration import Round, stage
from .extensions import unchanged

# From the settings, the state (which it updates), g, x and t, to the step x − x′.
StepFunction: TypeAlias = Callable[..., object]

_ALLOWED = "+, -, *, /, **, abs, and NumPy's sqrt, square, sign, maximum and minimum"


class Value(Generic[N]):
    """A number of any arithmetic, as a user's formula sees it."""

    def __init__(self, a: Arithmetic[N], number: N, rounds: int | None = None) -> None:
        self.a, self.number, self.rounds = a, number, rounds  # `rounds`, if it is t
        self.radicand: Value[N] | None = None  # if it is a root

    def of(self, other: object) -> N:
        """A constant in the formula may be rounded, as a setting may."""
        if isinstance(other, Value):
            number: N = other.number
            return number
        if not isinstance(other, int | float):
            raise TypeError(f"a rule computes with numbers, and not with {other!r:.40}")
        return self.a.setting(float(other))

    def _new(self, number: N) -> "Value[N]":
        return Value(self.a, number)

    def _under_one_root(self, operation: Callable[..., object], other: object) -> None:
        """√p/√q is often computed as √(p/q), which needs twice the range: raise its flags too."""
        if isinstance(other, Value) and self.radicand is not None and other.radicand is not None:
            operation(self.radicand, other.radicand)

    def __add__(self, other: object) -> "Value[N]":
        return self._new(self.a.sum(self.number, self.of(other)))

    def __sub__(self, other: object) -> "Value[N]":
        return self._new(self.a.sum(self.number, -self.of(other)))

    def __rsub__(self, other: object) -> "Value[N]":
        if other == 1:  # as in 1 − ρ: no other order of evaluation can cancel more
            return self._new(self.a.rounded(1 - self.number))
        return -self + other

    def __mul__(self, other: object) -> "Value[N]":
        self._under_one_root(operator.mul, other)
        product = self.a.square(self.number) if other is self else self.number * self.of(other)
        return self._new(self.a.rounded(product))

    def __truediv__(self, other: object) -> "Value[N]":
        self._under_one_root(operator.truediv, other)
        return self._new(self.a.quotient(self.a.number(1), self.number, self.of(other)))

    def __rtruediv__(self, other: object) -> "Value[N]":
        return self._new(self.of(other)) / self

    def __pow__(self, exponent: object) -> "Value[N]":
        if isinstance(exponent, Value):
            if exponent.rounds is None:
                raise TypeError("the only exponent that may vary is t itself")
            return self._new(1 - self.a.total_weight(self.number, exponent.rounds))
        if exponent == 0.5:
            root = self._new(self.a.sqrt(self.number))
            root.radicand = self
            return root
        if not isinstance(exponent, int | float) or exponent not in (
            -0.5,
            *range(-8, 0),
            *range(1, 9),
        ):
            raise TypeError(
                f"an exponent must be t, ±0.5 or a small whole number, got {exponent!r}"
            )
        return 1 / self**-exponent if exponent < 0 else reduce(operator.mul, [self] * int(exponent))

    def __rpow__(self, base: object) -> "Value[N]":
        return self._new(self.of(base)) ** self

    def __neg__(self) -> "Value[N]":
        return self._new(-self.number)

    def __abs__(self) -> "Value[N]":
        return self._new(self.a.absolute(self.number))

    __radd__, __rmul__ = __add__, __mul__

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: object) -> "Value[N]":
        p, *q = (v if isinstance(v, Value) else self._new(self.of(v)) for v in operands)
        match function.__name__:
            case "sqrt":
                return p**0.5
            case "square":
                return p**2
            case "absolute":
                return abs(p)
            case "sign":
                return self._new(self.a.sign(p.number))
            case "maximum" | "minimum" as name:
                return self._new(getattr(self.a, name)(p.number, q[0].number))
            case "add" | "subtract" | "multiply" | "divide" as name:  # from a NumPy constant
                result: Value[N] = _OPERATORS[name](p, q[0])
                return result
        raise TypeError(f"a rule may use {_ALLOWED}, and not {function.__name__}")

    def _refuse(self, *other: object) -> NoReturn:
        raise TypeError(f"a rule may use {_ALLOWED}, and may not compare or convert its numbers")

    __bool__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = _refuse


_OPERATORS: dict[str, Callable[..., "Value"]] = {  # type: ignore[type-arg]
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}
_rate, _gradient = stage("rate")(unchanged), stage("gradient")(unchanged)


class OwnStep:
    """A user's function as the step of a rule."""

    def __init__(self, function: StepFunction | None, slots: tuple[str, ...]) -> None:
        self.function, self.slots = function, slots

    def __call__(self, a: Arithmetic[N], at: Round[N], g: N, /) -> N:
        assert self.function

        def named(numbers: Mapping[str, N]) -> SimpleNamespace:
            return SimpleNamespace(**{name: Value(a, v) for name, v in numbers.items()})

        s = named({**at.s, "lr": _rate(a, at, at.lr)})
        state = named({name: at.before[name] for name in self.slots})
        x, t = Value(a, at.x), Value(a, a.number(at.t), at.t)
        step = self.function(s, state, Value(a, _gradient(a, at, g)), x, t)
        if undeclared := vars(state).keys() - set(self.slots):
            raise TypeError(f"it sets state.{min(undeclared)}, which is not declared")
        for name in self.slots:
            at.keep(name, x.of(getattr(state, name)))
        return x.of(step)

    def __reduce__(self) -> tuple[object, ...]:
        """A target's process needs only the declaration, and could not import the function."""
        return OwnStep, (None, self.slots)
