"""Mixed precision: x and g in one format, and the state and the arithmetic in a wider one."""

from collections.abc import Iterator, Sequence

from rmsproof_spec.deviations import Formula, catalogue
from rmsproof_spec.formats import FORMATS, FormatName

from ..errors import UsageError
from ..model.job import Offer
from ..model.options import Options
from ..model.outcome import Outcome


def formats_to_check(offer: Offer, options: Options) -> tuple[FormatName, ...]:
    """Those that were named. Else the target's usual ones, or those that a wider state is for."""
    if options.state_dtype is None:
        return options.dtypes or offer.dtypes
    state = FORMATS[options.state_dtype]
    for name in options.dtypes:
        if name != state.name and not state.exceeds(FORMATS[name]):
            raise UsageError(f"state-dtype: {state.name} cannot hold every {name} number")
    narrower = tuple(fmt.name for fmt in FORMATS.values() if state.exceeds(fmt))
    usual = tuple(name for name in offer.dtypes if name in narrower)
    return options.dtypes or usual or narrower or (state.name,)


def at_visible_state(
    outcomes: Sequence[Outcome], state: FormatName, formula: Formula
) -> list[Outcome] | None:
    """The outcomes held to a state that was only seen, if the arithmetic is surely as wide.

    Wide state with narrow arithmetic is no fault. So some formula, right or wrong, must reproduce the
    results within the band of the wider state.
    """
    wider = [o.with_state(state) if o.trial.case.tier == "required" else o for o in outcomes]
    required = [o for o in wider if o.sightings and o.trial.case.tier == "required"]
    if not any(o.result(formula).violation for o in required):
        return wider
    from ..diagnosis import explain

    plain = [o.sightings[0].observation for o in required if o.trial.section == "core"]
    findings = {found.id for found in explain(formula, plain)[0]} if plain else set()
    narrow = {d.finding for d in catalogue(formula.base).values() if d.loosens}
    return wider if findings and not findings & narrow else None


def state_notes(
    outcomes: Sequence[Outcome], seen: dict[FormatName, FormatName], options: Options
) -> Iterator[str]:
    """What each format's state was held to, and why. `seen` has those whose state was visible."""
    answered = (outcome.trial.case for outcome in outcomes if outcome.sightings)
    held = {case.dtype: case.state_dtype for case in answered if case.state_dtype}
    for dtype, state in (seen | held).items():
        if dtype not in held:
            yield (
                f"in {dtype} its state is {state}, but its arithmetic is not seen to be as wide, and"
                f" was held only to {dtype}; --state-dtype {state} demands more"
            )
            continue
        why = "as it keeps its state in that" if dtype in seen else "as it refuses narrower state"
        yield (
            f"in {dtype}, state and arithmetic were held to {state}, "
            + ("as --state-dtype asks" if options.state_dtype else why)
        )
