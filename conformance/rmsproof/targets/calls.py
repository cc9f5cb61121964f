"""Calling code that may do anything, and reading what comes back."""

import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rmsproof_spec.formats import BFLOAT16, Array

from ..model.intent import intent_of
from ..model.job import TargetFailure, Unsupported

_OURS = str(Path(__file__).parent)


@contextmanager
def contained() -> Iterator[None]:
    """Silence warnings, and turn whatever is raised into a `TargetFailure`."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            yield
    except (TargetFailure, Unsupported, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise TargetFailure("exception", describe(error), intent_of(error)) from None


def describe(error: BaseException) -> str:
    """Its type and text, and the deepest line of the user's own code, or else of a library."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames[1:] if not f.filename.startswith((_OURS, "<frozen"))]
    own = [f for f in theirs if not f.filename.startswith((sys.prefix, sys.base_prefix))]
    text = " ".join(f"{type(error).__name__}: {error}".split())[:400].removesuffix(":")
    if not theirs:
        return text
    frame = (own or theirs)[-1]
    return f"{text} ({Path(frame.filename).name}, line {frame.lineno})"


def name_of(thing: object) -> str:
    thing = getattr(thing, "func", thing)  # a partial
    return str(getattr(thing, "__name__", type(thing).__name__))


def numbers(value: Any, shape: tuple[int, ...], what: str) -> Array:
    """An exact copy of an answer from any array library, in float64 or wider."""
    try:
        array = np.asarray(_on_host(value))
    except ValueError:
        raise TargetFailure("wrong-shape", f"{what} has rows of different lengths") from None
    if array.dtype == object and all(hasattr(v, "__float__") for v in array.flat):
        array = array.astype(np.float64)  # Fraction, Decimal, mpf
    if array.dtype.kind not in "fiu" and array.dtype != BFLOAT16.dtype:
        got = f"an array of {array.dtype}" if array.ndim else f"{value!r:.60}"
        raise TargetFailure("bad-answer", f"{what} should hold real numbers, and is {got}")
    if array.shape != shape:
        raise TargetFailure("wrong-shape", f"{what} has shape {array.shape}, not {shape}")
    return array.astype(np.longdouble if array.dtype == np.longdouble else np.float64)


class Overwritten(Exception):
    """A step changed its gradient. It is raised last in the step, so that the run can go on."""


def require_intact(after: object, before: Array) -> None:
    if not is_intact(after, before):
        raise Overwritten


def is_intact(after: object, before: Array) -> bool:
    now = np.asarray(_on_host(after))
    if (
        now.dtype == before.dtype
        and now.shape == before.shape
        and now.tobytes() == before.tobytes()
    ):
        return True
    return np.array_equal(now.astype(np.float64), before.astype(np.float64), equal_nan=True)


def _on_host(value: object) -> Any:
    if isinstance(value, list | tuple):
        return [_on_host(item) for item in value]
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        value = value.detach().cpu()
        return (value.float() if value.dtype == sys.modules["torch"].bfloat16 else value).numpy()
    return value.numpy() if hasattr(value, "numpy") else value
