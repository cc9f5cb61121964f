"""A watched step that failed, as a case for `check --replay`."""

from pathlib import Path

import numpy as np

from ...io.files import write_json
from ...model.stored import CaseFile, Inputs, version_for
from ..explaining import sampled_columns
from ..tally import Tally
from .tracks import Track


def save(path: Path, track: Track, tally: Tally, number: int) -> str:
    """Some coordinates of the step under way. It returns what there is to say of that."""
    rule, rows, settings = track.rule, track.rows, dict(track.settings)
    columns = np.union1d(
        sampled_columns(tally, track.size), [e.column for e in tally.first.values()]
    )
    columns = columns[np.isfinite(rows["x"][0, columns]) & np.isfinite(rows["g"][0, columns])]
    steps = [(track.lr, rows["x"][0, columns], rows["g"][0, columns])]
    early = track.samples[0] if track.samples else None
    whole = early and not early.state and len(early.steps) == track.taken
    if early and whole and not set(tally.suspects).isdisjoint(early.columns.tolist()):
        steps = [step[:3] for step in early.steps]
    caveat = ""
    if len(steps) < track.taken:  # `check` starts an optimizer afresh
        caveat = ", but not the state before it, so it may not fail again"
    inputs = Inputs(
        id=f"{rule.name}/{track.format.name}/watch/round-{number}",
        tier="required",
        hunts="The first step that failed in a watched run.",
        rounds=len(steps),
        lr=[lr for lr, _, _ in steps],
        rho=settings.pop("rho", None),
        eps=settings.pop("eps", None),
        settings={name: v for name, v in settings.items() if name in rule.core},
        options={name: v for name, v in settings.items() if name in rule.options},
        x=steps[0][1].astype(float).tolist(),
        grads=[g.astype(float).tolist() for _, _, g in steps],
    )
    try:
        inputs.case()
        write_json(path, CaseFile(version_for([rule.name]), [inputs]))
    except (ValueError, OSError) as error:
        return f"round {number} could not be saved: {error}"
    return f"round {number} is saved in {path} for check --replay{caveat}"
