"""Deviations in what a row-wise rule takes from its row."""

from .deviation import AnyStage, Deviation, replacing


def _of_rows(name: str, says: str, taken: AnyStage) -> Deviation:
    fix = "accumulate the mean of g*g over each row"
    return Deviation(name, "row mean", says, fix, replacing("row mean", taken))


DEVIATIONS = (
    _of_rows(
        "element-wise",
        "each element accumulates its own g²: this is plain AdaGrad",
        lambda a, at, g: a.square(g),
    ),
    _of_rows(
        "square-of-mean",
        "the square of the row's mean is accumulated, and not the mean of its squares",
        lambda a, at, g: a.square(a.mean(g, at.rows)),
    ),
    _of_rows(
        "sum-for-mean",
        "the row's sum of squares is accumulated, and not their mean",
        lambda a, at, g: a.row_length(g, at.rows) * a.mean(a.square(g), at.rows),
    ),
)
