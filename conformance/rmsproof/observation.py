"""What an implementation was seen to do: all that a diagnosis may look at."""

from msgspec import Struct

from rmsproof_spec.formats import Array

from .case import Case


class Observation(Struct, frozen=True):
    case: Case
    x: Array  # (T+1, d) float64
    accumulator: Array | None = None  # (T, d) float64, where it is exposed
