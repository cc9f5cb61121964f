"""A figure of both rules' steps over t, on the inputs of one problem."""

import io
from pathlib import Path
from typing import Any

from rmsproof_spec.dialects import Dialect
from rmsproof_spec.rules import CORE_RULES, RULES, SETTINGS

from ..errors import UsageError
from .problem import Problem, solve

DASHES = ("-", "--", "-.", ":")  # one for each coordinate that is drawn
# No date and no version goes into a file, so the same problem gives the same bytes.
METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None},
    "png": {"Software": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}


def steps(problem: Problem, dialect: Dialect, analytic: bool) -> dict[str, list[list[float]]]:
    """For each rule that the dialect has, by its label: the steps of each coordinate."""
    curves = {}
    for name, convention in dialect.conventions.items():
        rule = RULES[name]
        if rule not in CORE_RULES and name != problem["algorithm"]:
            continue
        # Beside a problem that lacks one of its settings, a rule gets the typical value.
        variant: Problem = {n: str(rule.settings[n].typical) for n in rule.core}
        for key, value in problem.items():
            if value is None or (key == "width" and not rule.by_rows):
                continue
            if key not in SETTINGS or (key in rule.settings and not convention.undefined({key: 1})):
                variant[key] = value
        own = (n for n in rule.core if n not in ("lr", "eps"))
        label = ", ".join(
            [rule.title, *(f"{SETTINGS[n].symbol} = {variant[n]!s:.12}" for n in own)]
        )
        solved = solve(variant | {"algorithm": name}, dialect, 17, analytic)
        rows = [row["step"] for row in solved[1:]]
        curves[label] = [list(map(float, column)) for column in zip(*rows, strict=True)]
    return curves


def figure(path: Path, curves: dict[str, list[list[float]]]) -> bytes:
    """The file's content, in the format that its name asks for."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in METADATA:
        raise UsageError(f"--plot {path}: the name must end in .svg, .png or .pdf")
    drawn = {label: columns[: len(DASHES)] for label, columns in curves.items()}
    values = [step for columns in drawn.values() for column in columns for step in column]
    if not values or max(map(abs, values)) > 1e300:
        raise UsageError("--plot needs at least one round, and steps of at most 1e300")
    try:
        from matplotlib import style
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator
    except ImportError:
        raise UsageError('--plot needs Matplotlib: pip install ".[plot]"') from None

    with style.context(["default", {"svg.hashsalt": "rmsproof"}]):
        page = Figure(figsize=(7, 3.6), layout="constrained")
        axes = page.subplots()
        axes.axhline(0, color="0.7", linewidth=0.8)
        for colour, (label, columns) in enumerate(drawn.items()):
            for i, (column, dashes) in enumerate(zip(columns, DASHES, strict=False), 1):
                d = len(curves[label])
                axes.plot(
                    range(1, len(column) + 1),
                    column,
                    color=f"C{colour}",
                    linestyle=dashes,
                    marker="." if len(column) <= 60 else "",
                    label=f"{label}, coordinate {i} of {d}" if d > 1 else label,
                )
        axes.set(xlabel="round $t$", ylabel="step $x_t - x_{t+1}$")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
        content = io.BytesIO()
        page.savefig(content, format=kind, dpi=150, metadata=METADATA[kind])
    return content.getvalue()
