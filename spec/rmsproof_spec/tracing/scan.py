"""The band of a long run on few coordinates, by a traced loop."""

from contextlib import suppress
from itertools import islice

import numpy as np

from ..band import bounds
from ..band.bounds import Band, Run, enclosing, working_dtype
from ..band.rounding import Model
from ..formats import Array
from ..rules import Rule
from .loop import Loop
from .recurrence import Recurrence, TracedFloating, TracedRounding
from .tracer import Graph, TracedTerm, Undecided, Varies

LONG, THIN = 32, 512  # from so many rounds, of up to so many coordinates, a scan is quicker


def band(rule: Rule, model: Model, run: Run) -> Band:
    """The same as `bounds.band`, to the bit."""
    flat = run.grads.ndim == 2 and run.rows is None
    if flat and len(run.grads) >= LONG and 0 < run.grads.shape[1] <= THIN:
        with suppress(Undecided), np.errstate(all="ignore"):
            return _scanned(rule, model.under(rule), run)
    return bounds.band(rule, model, run)


def _scanned(rule: Rule, model: Model, run: Run) -> Band:
    graph, inputs, (count, width) = Graph(working_dtype(model)), dict[str, Array](), run.grads.shape

    def given(name: str, values: float | Array, by_coordinate: bool = True) -> TracedTerm:
        """Of the values the trace knows whether all are at least 0, and the largest if it is below 1."""
        v = inputs[name] = np.asarray(values)
        varies = Varies.BY_COORDINATE if by_coordinate and v.ndim else Varies.BY_ROUND
        low, high = 0 if np.all(v >= 0) else -np.inf, v.max() if np.all(v <= 1) else np.inf
        return graph.input(name, varies, low, high)

    lr = np.array(list(islice(rule.scheduled(run.lr), count)))
    given("lr", lr, by_coordinate=lr.ndim > 1)
    given("x", run.x[:count])
    given("g", run.grads)
    inputs["t"] = np.arange(1, count + 1)
    graph.input("t", Varies.BY_ROUND, 1)
    settings = {name: v is True or given(name, v) for name, v in run.settings.items()}
    state = {name: given(f"first {name}", v) for name, v in run.state.items()}

    recurrence, a = Recurrence(rule, graph, settings, state), TracedRounding(graph, model)
    exact, bands = recurrence.round(TracedFloating(graph)), recurrence.round(a)
    if recurrence.signs_lost:  # single rounds would see the signs, and have narrower ends
        raise Undecided
    ends = (end for v in (bands.step, *bands.after.values()) for end in (v.lo, v.hi))
    loop = Loop(graph, [exact.step, a.void, *ends])
    streams = {name: np.broadcast_to(inputs[name], (count, width)) for name in loop.streams}
    values = loop.run(loop.table(inputs, count), streams, loop.start(inputs, width))
    void = np.logical_or.accumulate(values[1] > 0)
    return enclosing(values[0], values[2::2], values[3::2], void, list(bands.after))
