"""What a torch optimizer's parameter groups and state say, whatever names they use."""

from collections.abc import Mapping
from typing import Any

from rmsproof_spec.dialects import Dialect
from rmsproof_spec.domain import algorithm_named
from rmsproof_spec.rules import OPTIONS, Algorithm, Settings

from ...errors import UsageError
from ...targets.aliases import ALIASES
from ..settings import checked, number

_STATE_NAMES = {
    "accumulator": [*ALIASES["state"], "sum"],
    "mean": ALIASES["mean"],
    "buffer": ALIASES["buffer"],
}


class Groups:
    """`given` are settings that the groups lack; `names` are their keys for the others."""

    def __init__(
        self,
        first: Mapping[str, Any],
        algorithm: str | None,
        dialect: Dialect,
        names: Mapping[str, str],
        given: Mapping[str, Any],
    ) -> None:
        self.dialect, self.given = dialect, dict(given)
        if algorithm is None:
            if "betas" in first:
                raise UsageError(
                    "this optimizer has betas, like Adam: watch takes RMSProp and AdaGrad"
                )
            # `momentum` stands for ρ only in what is known to be RMSProp.
            rho = _keys(first, ("lr", "lr_decay", "momentum", "rho"), names).get("rho")
            algorithm = "rmsprop" if rho or "rho" in given else "adagrad"
        self.algorithm: Algorithm = algorithm_named(algorithm)
        core = ("lr", "rho", "eps") if self.algorithm == "rmsprop" else ("lr", "eps")
        roles = [role for role in (*core, *OPTIONS[self.algorithm]) if role not in given]
        self.keys = _keys(first, roles, names)
        for role, key in names.items():
            if role not in roles or key not in first:
                raise UsageError(f"names: {role}={key!r} is not a setting and a key of the groups")
        self._settings: dict[int, tuple[dict[str, Any], Settings]] = {}  # by group, as last read

    def read(self, position: int, group: Mapping[str, Any]) -> tuple[float, Settings]:
        """The learning rate, which may be zero as in a warm-up, and the other settings."""
        values = {role: _plain(group.get(key)) for role, key in self.keys.items()} | self.given
        try:
            lr = values.pop("lr", None)
            lr = lr if type(lr) is float else number(lr, "lr")
            if not 0 <= lr < float("inf"):
                raise UsageError(f"lr: must be finite and not negative, got {lr}")
            if position not in self._settings or self._settings[position][0] != values:
                self._settings[position] = values, checked(self.dialect, self.algorithm, values)
        except ValueError as error:
            raise UsageError(
                f"group {position + 1}, {error}. Pass a setting that the groups lack as a keyword, "
                'and its other name as in names={"rho": "beta"}'
            ) from None
        return lr, self._settings[position][1]


def _keys(group: Mapping[str, Any], roles: Any, names: Mapping[str, str]) -> dict[str, str]:
    keys = dict(names)
    for role in roles:
        free = (alias for alias in ALIASES[role] if alias in group and alias not in keys.values())
        if role not in keys and (key := next(free, None)):
            keys[role] = key
    return keys


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def state_keys(state: Mapping[str, Any], parameter: Any) -> dict[str, str]:
    """The key of each part of the state that is there under a usual name."""
    alike = {k for k, v in state.items() if getattr(v, "shape", None) == parameter.shape}
    return {
        field: key
        for field, usual in _STATE_NAMES.items()
        if (key := next((name for name in usual if name in alike), None))
    }
