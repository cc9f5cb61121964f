"""Targets that run in this process: built-in adapters, and users' functions and classes."""

from types import ModuleType

from msgspec.structs import replace

from rmsproof_spec.rules import ADAGRAD, RULES

from ..errors import UsageError
from ..model.job import Target, Unsupported
from ..model.options import Options
from .algorithms import algorithm_of
from .arrays import KINDS
from .binding import require_known_names
from .calls import name_of
from .driver import InProcess, Route
from .keywords import without_idle_keywords
from .loading import BUILT_IN, implementations, load
from .objects import adapter, route_of


def open_target(target: object, options: Options) -> Target:
    """Bind a TARGET string, a module, a class or a function. No step is taken yet."""
    if options.arrays not in (None, *KINDS):
        raise UsageError(f"--arrays: expected one of {', '.join(KINDS)}, got {options.arrays!r}")
    name = target if isinstance(target, str) else name_of(target)
    wanted = options.algorithms or tuple(RULES)
    chosen: dict[str, object] = {}
    if isinstance(target, str) and target in BUILT_IN:
        library = adapter(target)
        routes = {a: library.built_in(a, options) for a in wanted if a in library.OPTIMIZERS}
    else:
        found = load(target) if isinstance(target, str) else target
        guessed = False
        if isinstance(found, ModuleType):
            chosen = {
                a: f
                for a, f in implementations(found, name, options.algorithms).items()
                if a in wanted
            }
        elif callable(found):
            algorithm, guessed = algorithm_of(found, options)
            chosen = {algorithm: found}
        else:
            raise UsageError(f"{name} is not a function, a class or a module")
        routes = {a: _own_route(f, a, guessed, options) for a, f in chosen.items()}
    if not routes:
        raise UsageError(f"{name} has no {' or '.join(wanted)}")
    require_known_names(name, [b for route in routes.values() for b in route.bindings], options)
    if options.device not in (None, "cpu") and not all(
        route.on_device for route in routes.values()
    ):
        raise UsageError(f"--device: {name} is not given torch or JAX arrays; see --arrays")

    def by_rows(algorithm: str) -> Route:
        """The user's AdaGrad may be row-wise, which a failing check then tries."""
        if ADAGRAD.name not in chosen or not RULES[algorithm].by_rows:
            raise Unsupported(f"{name} has no {algorithm}")
        return route_of(chosen[ADAGRAD.name], algorithm, options)

    return InProcess(name, routes, by_rows)


def _own_route(implementation: object, algorithm: str, guessed: bool, options: Options) -> Route:
    """The route to a user's code, with what its binding leaves in doubt."""
    route = without_idle_keywords(route_of(implementation, algorithm, options))
    guesses = [f"the algorithm is {algorithm}"] if guessed else []
    guesses += [guess for binding in route.bindings for guess in binding.guesses()]
    bound = {role for binding in route.bindings for role in binding.names}
    constants = frozenset(route.bindings[0].core) - bound
    return replace(route, offer=replace(route.offer, guesses=tuple(guesses), constants=constants))
