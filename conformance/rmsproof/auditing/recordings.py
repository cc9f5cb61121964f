"""From what the user gave, as arrays or as a file's entries, to checked `Recording`s."""

import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Dialect
from rmsproof_spec.domain import nearest_float
from rmsproof_spec.formats import BFLOAT16, FORMATS, Array, Format
from rmsproof_spec.rules import CORE_RULES, Rule, Settings

from ..errors import UsageError
from .judging import Plan, judge_for
from .settings import checked, convention_of
from .traces import NpyFile
from .trees import Entries

START = "accumulator"
TAKEN = "steps_taken"  # before the run
CHUNK = 1 << 18  # numbers that are checked at once

Source: TypeAlias = Array | NpyFile  # perhaps a mapped file, in any layout


class Recording(Struct, frozen=True):
    """One tensor's run."""

    name: str
    x: Source  # (T+1, *shape)
    grads: Source  # (T, *shape)
    lr: Source  # (T,)
    settings: Settings
    format: Format
    state: Mapping[str, Source] = {}  # (1, *shape) for each slot that is given a first value
    taken: int = 0  # earlier steps, where the rule counts them

    @property
    def size(self) -> int:
        return math.prod(self.x.shape[1:])

    @property
    def rounds(self) -> int:
        return int(self.grads.shape[0])

    def streams(self, rounds: slice, columns: slice | Array) -> dict[str, Array]:
        x = part_of(self.x, slice(rounds.start, rounds.stop + 1), columns)
        return {"x": x[:-1], "after": x[1:], "g": part_of(self.grads, rounds, columns)}


def part_of(source: Source, rounds: slice, columns: slice | Array) -> Array:
    """Part of an array as (rounds, coordinates) in one of the formats, copying no more than that."""
    values, shape = source[rounds], source.shape[1:]
    if len(shape) < 2 or values[0].flags.c_contiguous:
        rows = values.reshape(len(values), -1)
        # `take` is the quickest, but would first copy rows that do not follow each other.
        gather = not isinstance(columns, slice) and rows.flags.c_contiguous and rows.flags.aligned
        part = rows.take(np.asarray(columns), axis=1) if gather else rows[:, columns]
    else:
        flat = np.arange(columns.start, columns.stop) if isinstance(columns, slice) else columns
        index: tuple[slice | Array, ...] = (slice(None), *np.unravel_index(flat, shape))
        part = values[index]
    fmt = FORMATS.get(part.dtype.name)
    return part.astype(fmt.dtype if fmt else np.float64, copy=False)


def from_file(
    arrays: Mapping[str, Source], rule: Rule | None
) -> tuple[dict[str, Entries], list[str]]:
    """Each tensor's entries, and the names that mean nothing. A bare setting is every tensor's."""
    if "version" in arrays and arrays["version"][...].ravel()[:2].tolist() != [1]:
        raise UsageError("version: this rmsproof reads traces of version 1 only")
    settings = {n: v for r in (*CORE_RULES, rule) if r for n, v in r.settings.items()}
    slots = {slot for r in ([rule] if rule else CORE_RULES) for slot in r.state}
    tensors: dict[str, Entries] = {}
    unknown = []
    for name, values in arrays.items():
        entry = re.split(r"[./]", name)[-1]
        known = entry in ("x", "grads", START, TAKEN, *settings)
        if entry in slots and not known:  # a name such as `mean` may well be something else
            known = name[: -len(entry)] + (START if START in slots else "x") in arrays
        if known and name[: -len(entry)] not in (".", "/"):
            single = entry in settings and math.prod(values.shape) == 1
            entries = tensors.setdefault(name[: -len(entry) - 1], {})
            entries[entry] = _scalar(values[...], settings[entry].is_switch) if single else values
        elif name != "version":
            unknown.append(name)
    bare = tensors.get("", {})
    shared = {name: bare.pop(name) for name in (*settings, TAKEN) if name in bare}
    tensors = {name or "x": shared | entries for name, entries in tensors.items() if entries}
    if not tensors:
        found = ", ".join(list(arrays)[:10]) or "none"
        raise UsageError(f"a trace needs the arrays x and grads; this one has: {found}")
    return tensors, unknown


def _scalar(values: Array, is_switch: bool) -> Any:
    value = values.ravel()[0]
    if is_switch and value in (0, 1):
        return bool(value)
    # A float32 ρ was most likely typed as a decimal, whose band holds both readings.
    return float(str(value)) if values.dtype == np.float32 else value.item()


def array(values: Any, where: str) -> Source:
    """A view where possible, also of a torch tensor; a list of rows is stacked."""
    try:
        if isinstance(values, list | tuple) and values and hasattr(values[0], "dtype"):
            values = np.stack([array(row, where)[...] for row in values])
        if hasattr(values, "detach"):
            import torch

            values = values.detach().cpu()
            if values.dtype == torch.bfloat16:
                values = values.view(torch.int16).numpy().view(BFLOAT16.dtype)
        result = values if isinstance(values, NpyFile) else np.asarray(values)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{where}: expected an array with rows of one shape ({error})") from None
    if result.dtype.name not in FORMATS and result.dtype.kind not in "iu":
        raise UsageError(f"{where}: expected one of {', '.join(FORMATS)}, got {result.dtype}")
    return result


def recording(
    name: str, entries: Entries, dialect: Dialect, rule: Rule, fmt: Format | None = None
) -> Recording:
    prefix = "" if name == "x" else f"{name}."
    entries = {entry: value for entry, value in entries.items() if value is not None}
    entries = {**(convention_of(dialect, rule).defaults or {}), **entries}
    for entry in ("x", "grads", "lr"):
        if entry not in entries:
            raise UsageError(f"{prefix}{entry}: an audit needs it")
    x, grads = (array(entries.pop(entry), prefix + entry) for entry in ("x", "grads"))
    if not (x.ndim and grads.ndim) or x.shape != (grads.shape[0] + 1, *grads.shape[1:]):
        raise UsageError(
            f"{prefix}x has the shape {x.shape} and {prefix}grads {grads.shape}, but T rounds need "
            "(T+1, …) and (T, …): x begins with the parameters before the first step"
        )
    state = {
        slot: _start(entries.pop(slot), x.shape[1:], prefix + slot, declared.nonnegative)
        for slot, declared in rule.state.items()
        if slot in entries
    }
    taken = _taken(entries.pop(TAKEN), bool(state), prefix + TAKEN) if TAKEN in entries else None
    lr = _rates(entries.pop("lr"), grads.shape[0], taken or 0, f"{prefix}lr")
    settings = checked(dialect, rule, entries)
    if fmt and x.dtype.name in FORMATS and FORMATS[x.dtype.name].precision < fmt.precision:
        raise UsageError(f"dtype: {prefix}x is {x.dtype.name}, which cannot hold a {fmt.name} run")
    fmt = fmt or _format(x, grads, prefix)
    if state and state.keys() != (needed := rule.slots(settings).keys()):
        raise UsageError(
            f"{prefix}{', '.join(state)}: under these settings it is not the whole state, "
            f"which is: {', '.join(needed)}"
        )
    if state and judge_for(Plan(Formula(rule), fmt, tuple(settings), tuple(state))).counts_rounds:
        if taken is None:
            raise UsageError(f"{prefix}{TAKEN}: the state needs it, as this rule counts its steps")
        return Recording(name, x, grads, lr, settings, fmt, state, taken)
    return Recording(name, x, grads, lr, settings, fmt, state)


def _taken(given: object, has_state: bool, where: str) -> int:
    values = array(given, where)[...]
    if values.size != 1 or not 0 <= (count := float(values.item())) < 2**53 or count % 1:
        raise UsageError(f"{where}: expected one whole number, from 0")
    if count and not has_state:
        raise UsageError(f"{where}: give the state that those steps left, too")
    return int(count)


def _start(given: object, shape: tuple[int, ...], where: str, nonnegative: bool) -> Source:
    values = array(given, where)
    if values.shape not in ((), shape):
        raise UsageError(f"{where} has the shape {values.shape}, but a row of x has {shape}")
    row: Source
    if isinstance(values, NpyFile) and values.ndim:
        row = NpyFile(values.path, values.name, as_row=True)
    else:
        row = np.broadcast_to(values[...] if values.ndim else values[...].copy(), (1, *shape))
    for start in range(0, size := math.prod(shape), CHUNK):
        part = part_of(row, slice(1), slice(start, min(start + CHUNK, size))).astype(np.float64)
        if nonnegative and not (np.isfinite(part) & (part >= 0)).all():
            raise UsageError(f"{where} must be finite, and not negative")
        if not np.isfinite(part).all():
            raise UsageError(f"{where} must be finite")
    return row


def _format(x: Source, grads: Source, prefix: str) -> Format:
    if x.dtype.name not in FORMATS:
        raise UsageError(f"{prefix}x: expected one of {', '.join(FORMATS)}, got {x.dtype}")
    if grads.dtype.name != x.dtype.name and grads.dtype.itemsize >= x.dtype.itemsize:
        raise UsageError(
            f"{prefix}x is {x.dtype.name} but {prefix}grads is {grads.dtype.name}: save the "
            "gradients as the optimizer had them, or name the run's format with dtype"
        )
    return FORMATS[x.dtype.name]


def _rates(lr: object, rounds: int, earlier: int, where: str) -> Source:
    """A schedule may touch zero, as a warm-up does."""
    if callable(lr):
        lr = [nearest_float(lr(earlier + t), f"{where}, round {t + 1}") for t in range(rounds)]
    if not isinstance(lr, list | tuple) and not getattr(lr, "ndim", 0):
        if (rate := nearest_float(lr, where)) <= 0:
            raise UsageError(f"{where}: must be positive, got {rate}")
        return np.broadcast_to(rate, rounds)
    rates = array(lr, where)
    if rates.shape != (rounds,):
        raise UsageError(f"{where}: has the shape {rates.shape} for {rounds} rounds of gradients")
    for start in range(0, rounds, CHUNK):
        part = rates[start : start + CHUNK].astype(np.float64)
        if len(bad := np.flatnonzero(~(np.isfinite(part) & (part >= 0)))):
            place = f"{where}, round {start + bad[0] + 1}"
            raise UsageError(f"{place}: must be finite and not negative, got {part[bad[0]]}")
    return rates
