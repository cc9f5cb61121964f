"""Whether an error was meant: a refusal of something, or an accident."""

import dis
import re
import sys
from typing import Literal

# unclear: it may be how a library turns down a kind of array that the target never promised to take.
Intent = Literal["deliberate", "unclear", "accident"]

_ACCIDENTS = (
    NameError,
    AttributeError,
    LookupError,
    ArithmeticError,
    SyntaxError,
    RecursionError,
    MemoryError,
    StopIteration,
)
# The same in words, with what languages and array libraries say of a wrong call or a wrong shape.
_ACCIDENT = re.compile(
    r"\b(Name|UnboundLocal|Attribute|Index|Key|Import|ModuleNotFound|Reference|ZeroDivision)Error\b"
    r"|NullPointer|NoneType|is not (defined|a function)|Cannot read propert|out of (bounds|range)"
    r"|object (is not|has no|does not support)|item assignment|unsupported operand"
    r"|not supported between|(positional|keyword|keyword-only) argument|combination of arguments"
    r"|\(\) takes |values to unpack|broadcast|must match the size|single memory location"
)
_REFUSAL = re.compile(r"\b(un)?support|\b(un|not ?(yet )?)implemented|\b(un|not )available", re.I)
# These also raise when they are merely misused, so only their words can show a refusal.
_LIBRARIES = sys.stdlib_module_names | {
    *("numpy", "scipy", "numba", "triton", "torch", "jax", "jaxlib", "optax", "chex"),
    *("keras", "tensorflow", "mlx", "paddle", "onnx", "rmsproof"),
}


def intent_of_message(message: str) -> Intent:
    """For an error of which only the text is known."""
    if _ACCIDENT.search(message):
        return "accident"
    return "deliberate" if _REFUSAL.search(message) else "unclear"


def intent_of(error: BaseException) -> Intent:
    if isinstance(error, _ACCIDENTS):
        return "accident"
    if isinstance(error, NotImplementedError):
        return "deliberate"
    said = intent_of_message(f"{type(error).__name__}: {error}")
    if isinstance(error.__context__, NameError | AttributeError) and said != "deliberate":
        return "accident"  # caught, and passed on under another name
    return "deliberate" if _raised_by_the_target(error) else said


def _raised_by_the_target(error: BaseException) -> bool:
    """Whether it comes from a `raise` or an `assert`, outside the libraries that targets build on."""
    last = error.__traceback__
    if last is None:
        return False
    while last.tb_next:
        last = last.tb_next
    package = str(last.tb_frame.f_globals.get("__name__")).partition(".")[0]
    instruction = last.tb_frame.f_code.co_code[last.tb_lasti]
    return dis.opname[instruction] == "RAISE_VARARGS" and package not in _LIBRARIES
