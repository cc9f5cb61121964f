"""Which of a target's parameters plays which role."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from inspect import Parameter
from itertools import product, takewhile
from typing import Any

import numpy as np

from rmsproof_spec.dialects import Convention
from rmsproof_spec.formats import Array
from rmsproof_spec.rules import RULES, SETTINGS, Algorithm, Settings

from ..errors import UsageError
from ..model.job import Job, Tensor
from ..model.options import Options
from .aliases import ALIASES, AMBIGUOUS
from .calls import name_of

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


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
    ) -> None:
        self.function, self.algorithm, self.elsewhere = function, algorithm, set(elsewhere)
        self.convention = options.dialect.conventions.get(algorithm, Convention())
        layers, self.open = _signature(function, skip)
        self.parameters = {name: p for layer in layers for name, p in layer.items()}
        self.pinned = {n: v for n, v in options.arguments.items() if self.accepts(n)}
        self.preset: dict[str, Any] = {}
        self.rule = RULES[algorithm]
        self.core = list(self.rule.core)
        roles = [*self.core, *self.rule.options, *data]
        self.names = {r: n for r, n in options.names.items() if r in roles and self.accepts(n)}
        for layer in layers:
            for role in roles:
                self._match(role, layer)
        settings = {self.names.get(role) for role in SETTINGS}
        leading = takewhile(lambda name: name not in settings, self.parameters)
        free = (
            n for n in leading if n in self.unbound() and self.parameters[n].kind in _POSITIONAL
        )
        for role in positional:
            if role not in self.names and (name := next(free, None)):
                self.names[role] = name
        if self.convention.epsilon == "absent":
            self.core.remove("eps")
        for role in self.core:
            if self.names.get(role) in self.pinned:
                raise UsageError(f"--set {self.names[role]}: the cases choose {role} themselves")

    def _match(self, role: str, layer: dict[str, Parameter]) -> None:
        for alias, name in product(ALIASES[role], layer):
            if _plain(name) != _plain(alias) or name in self.names.values():
                continue
            if role in self.elsewhere and alias in AMBIGUOUS:
                continue
            if (role, name) == ("g", "G"):
                continue  # the textbook's name for AdaGrad's accumulator
            if (role, alias) == ("rho", "momentum") and not layer[name].default:
                continue  # off by default, so it is the real thing
            self.names.setdefault(role, name)

    def accepts(self, name: str) -> bool:
        return self.open or name in self.parameters

    def required(self, name: str) -> bool:
        return name in self.parameters and self.parameters[name].default is Parameter.empty

    def unbound(self) -> list[str]:
        """The required parameters for which there is no value."""
        given = {*self.names.values(), *self.pinned, *self.preset}
        return [name for name in self.parameters if self.required(name) and name not in given]

    def complete(self, *roles: str) -> "Binding":
        """Insist on these roles, on η, ρ and ε unless bound `elsewhere`, and on nothing left over."""
        core = [role for role in self.core if role not in self.elsewhere]
        if self.open:
            self.names = {role: role for role in core} | self.names
        missing = [role for role in (*roles, *core) if role not in self.names]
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
        name, settings = name_of(self.function), ", ".join(self.core)
        return UsageError(
            f"cannot bind {name}({', '.join(self.parameters)}) as {self.algorithm}: {reason}.\n"
            "Name a setting with --map rho=NAME, give a value with --set NAME=VALUE, "
            "or check a wrapper:\n\n"
            f"def {self.algorithm}(x, grads, *, {settings}):\n"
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
        values = {**settings, "lr": lr, **data}
        if "eps" not in self.core:
            values.pop("eps", None)
        keywords = {} if job.defaulted else dict(self.preset)
        for role, name in self.names.items():
            if role in values and (role not in job.defaulted or self.required(name)):
                keywords[name] = values[role]
            elif self.required(name):
                keywords.setdefault(
                    name, False if role in SETTINGS and SETTINGS[role].is_switch else 0.0
                )
        return keywords | self.pinned

    def first_state(self, tensor: Tensor, slot: str = "accumulator") -> Array:
        """For a state that the caller owns: the given one, or else the start value in force."""
        if slot in tensor.state:
            return tensor.state[slot].copy()
        start = self.rule.state[slot].start
        value = tensor.settings.get(start, self.convention.start) if start else 0
        return np.full_like(tensor.x, value, tensor.state_dtype)

    def call(self, keywords: dict[str, Any], function: Callable[..., Any] | None = None) -> Any:
        """By position as far as possible, which any decorator or compiled function accepts."""
        leading, rest = [], dict(keywords)
        for name, parameter in self.parameters.items():
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                leading.append(rest.pop(name, parameter.default))
            elif parameter.kind in _POSITIONAL and name in rest and self.required(name):
                leading.append(rest.pop(name))
            else:
                break
        return (function or self.function)(*leading, **rest)

    def __str__(self) -> str:
        """Such as RMSprop(params=x, lr, alpha=rho, eps, foreach=True)."""
        roles = {name: role for role, name in self.names.items()}
        shown = {name: name if name == role else f"{name}={role}" for name, role in roles.items()}
        shown |= {name: f"{name}={value!r}" for name, value in (self.preset | self.pinned).items()}
        order = dict.fromkeys([*self.parameters, *shown])
        return f"{name_of(self.function)}({', '.join(shown[n] for n in order if n in shown)})"


def algorithm_of(implementation: Any, options: Options) -> Algorithm:
    """Which rule a lone callable is meant to be: as asked, as it is named, or by whether it has ρ."""
    if len(options.algorithms) == 1:
        return options.algorithms[0]
    name = _plain(name_of(implementation))
    if ("rms" in name) != ("adagrad" in name):
        return "rmsprop" if "rms" in name else "adagrad"
    methods = [getattr(implementation, m) for m in ("step", "update") if hasattr(implementation, m)]
    bindings = [Binding(method, "rmsprop", options) for method in methods]
    taken = [role for binding in bindings for role in binding.names]
    bindings.append(Binding(implementation, "rmsprop", options, elsewhere=taken))
    if any("rho" in binding.names for binding in bindings):
        return "rmsprop"
    if any(binding.open for binding in bindings):
        raise UsageError(f"{name_of(implementation)} could be either rule: choose with --algorithm")
    return "adagrad"


def require_known_names(target: str, bindings: list[Binding], options: Options) -> None:
    """Each --set and --map must reach at least one of the target's algorithms."""
    known = ", ".join(dict.fromkeys(name for b in bindings for name in b.parameters))
    for name in options.arguments:
        if not any(name in binding.pinned for binding in bindings):
            raise UsageError(f"--set {name}: {target} has no such argument; it has {known}")
    for role, name in options.names.items():
        if role not in ALIASES:
            raise UsageError(
                f"--map {role}: expected one of {', '.join([*SETTINGS, 'x, g, state'])}"
            )
        if not any(binding.accepts(name) for binding in bindings):
            raise UsageError(f"--map {role}={name}: {target} has no such argument; it has {known}")


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _signature(function: Any, skip: int) -> tuple[list[dict[str, Parameter]], bool]:
    """Its named parameters, then those that **kwargs passes to each base; and if any name goes."""
    try:
        current = list(inspect.signature(function).parameters.values())[skip:]
    except (TypeError, ValueError):  # compiled code
        return [{}], False
    if [p.kind for p in current] == [*_VARIADIC] and not inspect.isclass(function) and not skip:
        return [{n: Parameter(n, Parameter.POSITIONAL_ONLY) for n in ("x", "grads")}], True
    layers = [{p.name: p for p in current if p.kind not in _VARIADIC}]
    bases = [c for c in getattr(function, "__mro__", ())[:-1] if "__init__" in vars(c)][1:]
    for base in bases:
        kinds = {p.kind for p in current}
        if Parameter.VAR_KEYWORD not in kinds:
            break
        current = list(inspect.signature(base.__init__).parameters.values())[1:]
        # Without *args, the subclass itself supplies what its base requires.
        supplied = Parameter.VAR_POSITIONAL not in kinds
        layers.append(
            {
                p.name: p.replace(
                    kind=p.KEYWORD_ONLY,
                    default=None if supplied and p.default is p.empty else p.default,
                )
                for p in current
                if p.kind not in _VARIADIC and not any(p.name in layer for layer in layers)
            }
        )
    return layers, not bases and any(p.kind is Parameter.VAR_KEYWORD for p in current)
