"""From what the user gave, as arrays or as a file's entries, to checked `Recording`s."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from rmsproof_spec.dialects import Dialect
from rmsproof_spec.formats import BFLOAT16, FORMATS, Array, Format
from rmsproof_spec.rules import Algorithm, Settings

from ..errors import UsageError
from .plan import SWITCHES
from .settings import checked, convention_of, number
from .sweep import Recording, part_of

SETTINGS = ("lr", *Settings.__struct_fields__)
ENTRIES = ("x", "grads", "accumulator", *SETTINGS)
_ENTRY = re.compile(rf"(?:(?P<tensor>.+)[./])?(?P<entry>{'|'.join(ENTRIES)})", re.DOTALL)

Entries = dict[str, Any]  # one tensor's, by the names in `ENTRIES`


def from_file(arrays: Mapping[str, Array]) -> tuple[dict[str, Entries], list[str]]:
    """Each tensor's entries, and the names that mean nothing. A bare setting is every tensor's."""
    if "version" in arrays and arrays["version"].ravel()[:2].tolist() != [1]:
        raise UsageError("version: this rmsproof reads traces of version 1 only")
    tensors: dict[str, Entries] = {}
    unknown = []
    for name, values in arrays.items():
        if match := _ENTRY.fullmatch(name):
            single = match["entry"] in SETTINGS and values.size == 1
            tensors.setdefault(match["tensor"] or "", {})[match["entry"]] = (
                _scalar(values, match["entry"]) if single else values
            )
        elif name != "version":
            unknown.append(name)
    bare = tensors.get("", {})
    shared = {name: bare.pop(name) for name in SETTINGS if name in bare}
    tensors = {name or "x": shared | entries for name, entries in tensors.items() if entries}
    if not tensors:
        found = ", ".join(list(arrays)[:10]) or "none"
        raise UsageError(f"a trace needs the arrays x and grads; this one has: {found}")
    return tensors, unknown


def _scalar(values: Array, name: str) -> Any:
    value = values.ravel()[0]
    if name in SWITCHES and value in (0, 1):
        return bool(value)
    # A float32 ρ was most likely typed as a decimal, whose band holds both readings.
    return float(str(value)) if values.dtype == np.float32 else value.item()


def from_arrays(**given: Any) -> dict[str, Entries]:
    """Each of `given` is one tensor's, or a mapping by the tensors' names."""
    names = list(given["x"]) if isinstance(given["x"], Mapping) else ["x"]
    for entry, value in given.items():
        if isinstance(value, Mapping) and (odd := set(value) - set(names)):
            raise UsageError(f"{entry}: x has no tensor named {odd.pop()!r}")
    return {
        str(name): {e: v.get(name) if isinstance(v, Mapping) else v for e, v in given.items()}
        for name in names
    }


def array(values: Any, where: str) -> Array:
    """A view where possible, also of a torch tensor; a list of rows is stacked."""
    try:
        if isinstance(values, list | tuple) and values and hasattr(values[0], "dtype"):
            values = np.stack([array(row, where) for row in values])
        if hasattr(values, "detach"):
            import torch

            values = values.detach().cpu()
            if values.dtype == torch.bfloat16:
                values = values.view(torch.int16).numpy().view(BFLOAT16.dtype)
        result = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{where}: expected an array with rows of one shape ({error})") from None
    if result.dtype.name not in FORMATS and result.dtype.kind not in "iu":
        raise UsageError(f"{where}: expected one of {', '.join(FORMATS)}, got {result.dtype}")
    return result


def recording(
    name: str, entries: Entries, dialect: Dialect, algorithm: Algorithm, fmt: Format | None = None
) -> Recording:
    entries = {entry: value for entry, value in entries.items() if value is not None}
    prefix = "" if name == "x" else f"{name}."
    defaults = convention_of(dialect, algorithm).defaults
    for entry in ("lr", "rho", "eps") if defaults else ():
        entries.setdefault(entry, getattr(defaults, entry))
    for entry in ("x", "grads", "lr"):
        if entries.get(entry) is None:
            raise UsageError(f"{prefix}{entry}: an audit needs it")
    x, grads = (array(entries.pop(entry), prefix + entry) for entry in ("x", "grads"))
    if not (x.ndim and grads.ndim) or x.shape != (len(grads) + 1, *grads.shape[1:]):
        raise UsageError(
            f"{prefix}x has the shape {x.shape} and {prefix}grads {grads.shape}, but T rounds need "
            "(T+1, …) and (T, …): x begins with the parameters before the first step"
        )
    accumulator = entries.pop("accumulator", None)
    if accumulator is not None:
        accumulator = array(accumulator, f"{prefix}accumulator")
        if accumulator.shape not in ((), x.shape[1:]):
            shapes = f"{accumulator.shape}, but a row of x has {x.shape[1:]}"
            raise UsageError(f"{prefix}accumulator has the shape {shapes}")
        accumulator = np.broadcast_to(accumulator, (1, *x.shape[1:]))
    lr = _rates(entries.pop("lr"), len(grads), f"{prefix}lr")
    settings = checked(dialect, algorithm, entries)
    if accumulator is not None and (settings.momentum or settings.centered or settings.lr_decay):
        raise UsageError(
            f"{prefix}accumulator: with momentum, centring or lr_decay it is not the whole state; "
            "record the run from its first step, or use rmsproof.watch"
        )
    if fmt and x.dtype.name in FORMATS and FORMATS[x.dtype.name].precision < fmt.precision:
        raise UsageError(f"dtype: {prefix}x is {x.dtype.name}, which cannot hold a {fmt.name} run")
    return Recording(name, x, grads, lr, settings, fmt or _format(x, grads, prefix), accumulator)


def _format(x: Array, grads: Array, prefix: str) -> Format:
    if x.dtype.name not in FORMATS:
        raise UsageError(f"{prefix}x: expected one of {', '.join(FORMATS)}, got {x.dtype}")
    if grads.dtype.name != x.dtype.name and grads.itemsize >= x.itemsize:
        raise UsageError(
            f"{prefix}x is {x.dtype.name} but {prefix}grads is {grads.dtype.name}: save the "
            "gradients as the optimizer had them, or name the run's format with dtype"
        )
    return FORMATS[x.dtype.name]


def _rates(lr: Any, rounds: int, where: str) -> Array:
    """A schedule may touch zero, as a warm-up does."""
    if not isinstance(lr, list | tuple) and not getattr(lr, "ndim", 0):
        if (rate := number(lr, where)) <= 0:
            raise UsageError(f"{where}: must be positive, got {rate}")
        return np.broadcast_to(rate, rounds)
    rates = array(lr, where)
    if rates.shape != (rounds,):
        raise UsageError(f"{where}: has the shape {rates.shape} for {rounds} rounds of gradients")
    for start in range(0, rounds, 1 << 20):
        part = part_of(rates, slice(start, start + (1 << 20)), slice(0, 1), np.float64)[:, 0]
        if len(bad := np.flatnonzero(~(np.isfinite(part) & (part >= 0)))):
            place = f"{where}, round {start + bad[0] + 1}"
            raise UsageError(f"{place}: must be finite and not negative, got {part[bad[0]]}")
    return rates
