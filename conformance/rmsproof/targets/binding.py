"""Which of a target's parameters plays which role."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from itertools import product, takewhile
from typing import Any

import numpy as np

from rmsproof_spec.dialects import Convention
from rmsproof_spec.formats import Array
from rmsproof_spec.rules import RULES, Algorithm, Settings

from ..errors import UsageError
from ..model.job import Job, Tensor
from ..model.options import Options
from .aliases import AMBIGUOUS, PAIR, aliases, plain, role_of
from .calls import name_of
from .signatures import POSITIONAL, layers_of, undecorated

_PLACED = re.compile(r"(\w+)\[(\d)\]")  # as in --map rho=betas[0]
_PLACES = {"beta1": 0, "beta2": 1}


class Config(dict[str, Any]):
    """A dictionary of settings, whose entries can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            with suppress(KeyError):
                return self[name]
        raise AttributeError(name)


class Binding:
    """How to call one function or constructor, given values by role.

    `data` are the roles besides the settings. `positional` are those of them that may go by any
    name, and are then found by their order, ahead of the settings.
    """

    def __init__(
        self,
        function: Any,
        algorithm: Algorithm,
        options: Options,
        data: Sequence[str] = (),
        positional: Sequence[str] = (),
        skip: int = 0,  # leading parameters to leave out, such as `self`
        elsewhere: Iterable[str] = (),  # roles that another call of the same target takes
        keys: Mapping[str, Any] = {},  # of its dictionary of settings, with their defaults
    ) -> None:
        self.function, self.algorithm, self.elsewhere = function, algorithm, set(elsewhere)
        self.convention = options.dialect.conventions.get(algorithm, Convention())
        layers, self.open = layers_of(function, skip)
        self.keys = [key for key in keys if not any(key in layer for layer in layers)]
        layers.append({k: Parameter(k, Parameter.KEYWORD_ONLY, default=keys[k]) for k in self.keys})
        self.parameters = {name: p for layer in layers for name, p in layer.items()}
        self.pinned = {n: v for n, v in options.arguments.items() if self.accepts(n)}
        self.preset: dict[str, Any] = {}
        self.rule = RULES[algorithm]
        self.aliases, self.core = aliases(self.rule), list(self.rule.core)
        self.names: dict[str, str] = {}  # by role
        self.places: dict[str, int] = {}  # of the roles that share one argument, as in `betas`
        self.assumed: list[str] = []  # roles that go to **kwargs, under their own names
        roles = [*self.core, *self.rule.options, *data]
        for role, text in options.names.items():
            name, place = placed(text)
            if role in roles and self.accepts(name):
                self.names[role] = name
                self.places |= {} if place is None else {role: place}
        self.certain = set(self.names)
        for layer in layers:
            for role in roles:
                self._match(role, layer)
        self._match_pair()
        config = self.names.get("config", "")
        if not (keys or self.required(config)) and self.names.keys() >= set(self.core) - {"eps"}:
            self.names.pop("config", None)  # an option that has some other purpose
        self._match_lists([role for role in data if role in (*self.slots(), "t")])
        self._match_by_order(positional)
        if self.convention.epsilon == "absent" and "eps" in self.core:
            self.core.remove("eps")
        for role in self.core:
            if self.names.get(role) in self.pinned:
                raise UsageError(f"--set {self.names[role]}: the cases choose {role} themselves")

    def _match(self, role: str, layer: dict[str, Parameter]) -> None:
        for alias, name in product(self.aliases[role], layer):
            if plain(name) != plain(alias) or name in self.names.values() or role in self.names:
                continue
            if role in self.elsewhere and alias in AMBIGUOUS:
                continue
            if (role, name) == ("g", "G"):
                continue  # the textbook's name for AdaGrad's accumulator
            if role in self.core and alias == "momentum" and not layer[name].default:
                continue  # off by default, so it is the real thing
            if role in _PLACES and alias in AMBIGUOUS and PAIR in self.parameters:
                continue
            self.names[role] = name
            if alias == role or alias not in AMBIGUOUS:
                self.certain.add(role)

    def _match_pair(self) -> None:
        """beta1 and beta2 have their places. A rule's only β goes where the default is largest."""
        if PAIR not in self.parameters or PAIR in self.pinned:
            return
        for role in (role for role in self.core if role not in {*self.names, *self.elsewhere}):
            if role in _PLACES:
                self.names[role], self.places[role] = PAIR, _PLACES[role]
                self.certain.add(role)
            elif "beta2" in self.aliases[role]:
                usual = self._entries(PAIR)
                last = max(range(len(usual)), key=lambda place: (usual[place] or 0, place))
                self.names[role], self.places[role] = PAIR, last

    def _match_lists(self, roles: list[str]) -> None:
        """Such as `square_avgs` and `momentum_buffer_list`."""
        for role, ending in product(roles, ("s", "list")):
            spellings = [plain(alias) + ending for alias in self.aliases[role]]
            free = (n for n in self.unbound() if plain(n) in spellings)
            if role not in self.names and (name := next(free, None)):
                self.names[role] = name
                self.certain.add(role)

    def _match_by_order(self, roles: Sequence[str]) -> None:
        settings = {self.names.get(role) for role in self.rule.settings}
        leading = takewhile(lambda name: name not in settings, self.parameters)
        free = (n for n in leading if n in self.unbound() and self.parameters[n].kind in POSITIONAL)
        for role in roles:
            if role not in self.names and (name := next(free, None)):
                self.names[role] = name

    def slots(self) -> dict[str, str]:
        """The rule's slots, by role."""
        return {role_of(slot): slot for slot in self.rule.state}

    def guesses(self) -> Iterator[str]:
        """What was bound by its position, by a name with two meanings, or by no name at all."""
        for role, name in self.names.items():
            if role in self.assumed:
                yield f"**kwargs takes {role}"
            elif role not in self.certain:
                yield f"{name}{[self.places[role]] if role in self.places else ''} is {role}"

    def accepts(self, name: str) -> bool:
        return self.open or name in self.parameters

    def required(self, name: str) -> bool:
        return name in self.parameters and self.parameters[name].default is Parameter.empty

    def unbound(self) -> list[str]:
        """The required parameters for which there is no value."""
        given = {*self.names.values(), *self.pinned, *self.preset}
        return [name for name in self.parameters if self.required(name) and name not in given]

    def complete(self, *roles: str) -> "Binding":
        """Insist on these roles, on the core settings not bound `elsewhere`, and on nothing left over.

        ε is the exception: one that is no argument is a constant of the code, which a check finds.
        """
        core = [role for role in self.core if role not in self.elsewhere]
        if self.open and "config" not in self.names:
            self.assumed = [role for role in core if role not in self.names]
            self.names |= {role: role for role in self.assumed}
        missing = [role for role in (*roles, *core) if role not in self.names and role != "eps"]
        problems = [f"nothing takes {', '.join(missing)}"] if missing else []
        if unbound := self.unbound():
            problems.append(f"no value for {', '.join(unbound)}")
        if problems:
            raise self.refusal("; ".join(problems))
        return self

    def nearest(self, **preset: Any) -> "Binding":
        """For built-in adapters only: set what brings the library nearest to the dialect."""
        wanted = {"start": self.convention.start} | ({} if "eps" in self.core else {"eps": 0.0})
        preset |= {self.names[role]: value for role, value in wanted.items() if role in self.names}
        defaults = {name: parameter.default for name, parameter in self.parameters.items()}
        self.preset = {name: value for name, value in preset.items() if value != defaults[name]}
        return self.complete()

    def refusal(self, reason: str) -> UsageError:
        name, settings = name_of(undecorated(self.function)), ", ".join(self.core)
        return UsageError(
            f"cannot bind {name}({', '.join(self.parameters)}) as {self.algorithm}: {reason}.\n"
            "Name an argument with --map ROLE=NAME, give a value with --set NAME=VALUE, "
            "or check a wrapper:\n\n"
            f"def {self.algorithm.replace('-', '_')}(x, grads, *, {settings}):\n"
            "    xs = [x.copy()]\n"
            "    for g, eta in zip(grads, lr):\n"
            f"        x = ...  # one step of {name} from x, with gradient g and learning rate eta\n"
            "        xs.append(x.copy())\n"
            "    return xs"
        )

    def features(self) -> set[str]:
        """The extensions that can be varied, and whether there are defaults to check."""
        varied = {role for role, name in self.names.items() if name not in self.pinned}
        optional = {name for name in self.parameters if not self.required(name)}
        has_defaults = any(self.names.get(role) in optional for role in self.core)
        return (varied & set(self.rule.options)) | ({"defaults"} if has_defaults else set())

    def keywords(self, job: Job, settings: Settings, lr: Any, **data: Any) -> dict[str, Any]:
        """The arguments of one call, by the target's names."""
        values: dict[str, Any] = {
            name: 0.0 for name, v in self.rule.settings.items() if v.on_by_default
        }
        values |= {**settings, "lr": lr, **data}
        if "eps" not in self.core:
            values.pop("eps", None)
        keywords = {} if job.defaulted else dict(self.preset)
        for role, name in self.names.items():
            if role in values and (role not in job.defaulted or self.required(name)):
                value = values[role]
                if role in self.places:
                    entries = list(keywords.get(name) or self._others(name))
                    entries[self.places[role]] = value
                    value = tuple(entries)
                keywords[name] = value
            elif self.required(name):
                switch = role in self.rule.settings and self.rule.settings[role].is_switch
                keywords.setdefault(name, False if switch else 0.0)
        return keywords | self.pinned

    def _entries(self, name: str) -> list[Any]:
        """The default of an argument that holds several settings."""
        default = self.parameters[name].default if name in self.parameters else None
        entries = list(default) if isinstance(default, tuple | list) else [0.0, 0.0]
        return entries + [0.0] * (max(self.places.values(), default=0) + 1 - len(entries))

    def _others(self, name: str) -> list[Any]:
        """Beside a rule's only β, the others are turned off."""
        entries = self._entries(name)
        return [0.0] * len(entries) if len(self.places) == 1 else entries

    def first_state(self, tensor: Tensor, slot: str = "accumulator") -> Array:
        """For a state that the caller owns: the given one, or else the start value in force."""
        if slot in tensor.state:
            return tensor.state[slot].copy()
        declared = self.rule.state[slot]
        value = declared.first
        if declared.start:
            value = tensor.settings.get(declared.start, self.convention.start)
        if declared.per_row:
            return np.full(len(tensor.x), value, tensor.state_dtype or tensor.x.dtype)
        return np.full_like(tensor.x, value, tensor.state_dtype)

    def call(self, keywords: dict[str, Any], function: Callable[..., Any] | None = None) -> Any:
        """By position as far as possible, which any decorator or compiled function accepts."""
        leading, rest = [], dict(keywords)
        if name := self.names.get("config", ""):
            config = rest[name] = rest[name] if isinstance(rest.get(name), Config) else Config()
            for key in self.keys:
                if key in rest:
                    config[key] = rest.pop(key)
        for name, parameter in self.parameters.items():
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                leading.append(rest.pop(name, parameter.default))
            elif parameter.kind in POSITIONAL and name in rest and self.required(name):
                leading.append(rest.pop(name))
            else:
                break
        return (function or self.function)(*leading, **rest)

    def __str__(self) -> str:
        """Such as RMSprop(params=x, lr, alpha=rho, eps, foreach=True)."""
        roles = {name: role for role, name in self.names.items()}
        shown = {name: name if name == role else f"{name}={role}" for name, role in roles.items()}
        for name in {self.names[role] for role in self.places}:
            roles_at = {place: role for role, place in self.places.items()}
            entries = (roles_at.get(i, repr(v)) for i, v in enumerate(self._others(name)))
            shown[name] = f"{name}=({', '.join(entries)})"
        shown |= {name: f"{name}={value!r}" for name, value in (self.preset | self.pinned).items()}
        if name := self.names.get("config", ""):
            shown[name] = f"{name}={{{', '.join(shown.pop(k) for k in self.keys if k in shown)}}}"
        listed = [shown.pop(name) for name in self.parameters if name in shown]
        if shown:
            listed.append(f"**{{{', '.join(shown.values())}}}")
        return f"{name_of(undecorated(self.function))}({', '.join(listed)})"


def require_known_names(target: str, bindings: list[Binding], options: Options) -> None:
    """Each --set and --map must reach at least one of the target's algorithms."""
    known = ", ".join(dict.fromkeys(name for b in bindings for name in b.parameters))
    for name in options.arguments:
        if not any(name in binding.pinned for binding in bindings):
            raise UsageError(f"--set {name}: {target} has no such argument; it has {known}")
    for role, name in options.names.items():
        if not any(role in binding.aliases for binding in bindings):
            roles = (r for b in bindings for r in (*b.rule.settings, "x", "g", *b.slots()))
            raise UsageError(f"--map {role}: expected one of {', '.join(dict.fromkeys(roles))}")
        if not any(binding.accepts(placed(name)[0]) for binding in bindings):
            raise UsageError(f"--map {role}={name}: {target} has no such argument; it has {known}")


def placed(text: str) -> tuple[str, int | None]:
    match = _PLACED.fullmatch(text)
    return (match[1], int(match[2])) if match else (text, None)
