"""The recipe nearest to a given one that a library can follow, and what is lost on the way."""

import math
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.formats import FLOAT32

from .libraries import Constructor
from .recipe import Recipe


class Remark(Struct, frozen=True):
    """`ratio` bounds the destination's step over the source's, for the same gradients."""

    id: str
    matches: Literal["exactly", "within-ratio", "no-bound"]
    message: str
    ratio: tuple[float, float] | None = None
    theorems: tuple[str, ...] = ()


Fitted = tuple[Recipe, Remark | None]

NEGLIGIBLE = 1e-37  # about the least that float32 holds as a normal number

_DECAY = {"coupled": "added to the gradient", "decoupled": "decoupled from the gradient"}
_BY_HAND = {
    "coupled": "add λ/2·|x|² to the loss, with λ = {weight_decay!r}",
    "decoupled": "multiply x by 1 − η·{weight_decay!r} before each step",
    "maximize": "negate the loss",
    "lr_decay": "set the rate of round t to η / (1 + (t−1)·{lr_decay!r})",
}


def nearest(recipe: Recipe, optimizer: Constructor) -> tuple[Recipe, list[Remark]]:
    remarks = [
        Remark(name, "no-bound", f"{name} is not carried over, as it is outside the two rules.")
        for name in recipe.beyond
    ]
    for fit in (_epsilon, _zero_epsilon, _weight_decay, *map(_option, _OPTIONS), _momentum):
        recipe, remark = fit(recipe, optimizer)
        remarks += [remark] if remark else []
    return recipe, remarks


def _epsilon(recipe: Recipe, optimizer: Constructor) -> Fitted:
    place, theirs, eps = recipe.convention.epsilon, optimizer.convention.epsilon, recipe.eps
    if not eps or optimizer.can("epsilon", place):
        return (recipe if eps else recipe.following(epsilon=theirs)), None
    moved = recipe.following(epsilon=theirs)
    if place == "inside" and recipe.algorithm == "adagrad":
        message = "The source has ε inside the root, so here it is added to the start value."
        remark = Remark("epsilon", "exactly", message, theorems=("adagrad-eps-as-start",))
        return replace(moved, eps=0.0, start=recipe.start + eps), remark
    theorems = ["eps-sandwich", "eps-sandwich-tight"]
    if place == "inside":
        moved, ratio = replace(moved, eps=math.sqrt(eps)), (math.sqrt(0.5), 1.0)
        message = "The source has ε inside the root; here it is outside, as √ε."
    else:
        ratio, start, squared = (1.0, math.sqrt(2)), recipe.start, float(f"{eps**2:.15g}")
        message = "The source has ε outside the root; here ε² is inside it."
        if recipe.algorithm == "adagrad" and start >= squared:  # its accumulator only grows
            ratio = (1.0, (math.sqrt(start) + eps) / math.sqrt(start + squared))
            theorems[1] = "eps-sandwich-from-start"
        if theirs == "absent":
            moved = replace(moved, eps=0.0, start=start + squared)
            message += " It is added to the start value, as there is no argument for it."
            theorems.append("adagrad-eps-as-start")
        else:
            moved = replace(moved, eps=squared)
        if squared + (start if recipe.algorithm == "adagrad" else 0) < FLOAT32.tiny:
            message += " ε² underflows in float32, where a zero gradient then gives 0/0."
    theorems += ["centred-variance-nonnegative"] * recipe.centered
    if recipe.momentum or (recipe.weight_decay and recipe.convention.weight_decay == "decoupled"):
        message += (
            f" Each term η·g/denominator is {span(ratio)} times the source's, but a step here is a"
            " sum of terms that may cancel."
        )
        return moved, Remark("epsilon", "no-bound", message, theorems=tuple(theorems))
    return moved, Remark("epsilon", "within-ratio", message, ratio, tuple(theorems))


def _zero_epsilon(recipe: Recipe, optimizer: Constructor) -> Fitted:
    if recipe.eps or optimizer.takes_zero_eps:
        return recipe, None
    message = (
        f"ε = 0 is refused here, so {NEGLIGIBLE:g} stands for it. That is lost in rounding unless"
        " the accumulator is itself nearly 0."
    )
    return replace(recipe, eps=NEGLIGIBLE), Remark("zero-epsilon", "exactly", message)


def _weight_decay(recipe: Recipe, optimizer: Constructor) -> Fitted:
    kind = str(recipe.convention.weight_decay)
    if not recipe.weight_decay or optimizer.can("weight_decay", kind):
        return recipe, None
    message = f"Weight decay that is {_DECAY[kind]} is missing here. {_by_hand(kind, recipe)}"
    return replace(recipe, weight_decay=0.0), Remark("weight_decay", "no-bound", message)


_OPTIONS = ("momentum", "centered", "lr_decay", "maximize")


def _option(name: str) -> Callable[[Recipe, Constructor], Fitted]:
    def fit(recipe: Recipe, optimizer: Constructor) -> Fitted:
        if not getattr(recipe, name) or name in (*optimizer.names, *optimizer.wrapped):
            return recipe, None
        message = f"{name} is missing here. {_by_hand(name, recipe)}".strip()
        return replace(recipe, **{name: False}), Remark(name, "no-bound", message)

    return fit


def _momentum(recipe: Recipe, optimizer: Constructor) -> Fitted:
    place = str(recipe.convention.momentum)
    if not recipe.momentum or optimizer.can("momentum", place):
        return recipe, None
    message = (
        f"The source applies η {place.removeprefix('lr-')} the momentum buffer, and this does not."
        " That changes nothing while η is constant, but it does under a schedule."
    )
    remark = Remark("schedule", "no-bound", message, theorems=("momentum-constant-rate",))
    return recipe.following(momentum=optimizer.convention.momentum), remark


def _by_hand(name: str, recipe: Recipe) -> str:
    advice = _BY_HAND.get(name, "").format(
        weight_decay=recipe.weight_decay, lr_decay=recipe.lr_decay
    )
    return advice and f"To match exactly, {advice}."


def span(ratio: tuple[float, float]) -> str:
    """Rounded outward, so that what is printed is still a bound."""
    scale = 10**4
    return (
        f"from {math.floor(ratio[0] * scale) / scale:g} to {math.ceil(ratio[1] * scale) / scale:g}"
    )
