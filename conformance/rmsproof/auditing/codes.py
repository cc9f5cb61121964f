"""What can become of one update. Its code is a bin plus `BINS` times a kind."""

from enum import IntEnum

EDGES = (0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 1024)  # of the error histogram, in u


class Bin(IntEnum):
    """Why an update is not judged, or else how large its error is."""

    VOID = 0  # the format may not hold an intermediate, so the model promises nothing
    DROWNED = 1  # the rounding of x alone is more than a quarter of the step
    WIDE = 2  # the band is too wide
    ZERO = 3  # judged: the step is exactly zero
    ERROR = 4  # judged; one further for each edge that the error exceeds


class Kind(IntEnum):
    """What is amiss. The highest that applies counts."""

    FINE = 0
    IMPRECISE = 1  # a hazard: outside the band of wide settings and state only
    BLOWN = 2  # a hazard: not finite, where the model is void
    BUFFER = 3  # a violation by the optimizer's own state, as are the next two
    MEAN = 4
    ACCUMULATOR = 5
    X = 6  # a violation by the iterate
    UNUSABLE = 7  # the gradient, or the x that the round starts from, is not finite


HAZARDS = (Kind.IMPRECISE, Kind.BLOWN)
VIOLATIONS = (Kind.BUFFER, Kind.MEAN, Kind.ACCUMULATOR, Kind.X)
BINS = Bin.ERROR + len(EDGES) + 1
CODES = BINS * len(Kind)
