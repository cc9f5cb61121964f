"""Hold any RMSProp or AdaGrad to a verified specification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import UsageError

if TYPE_CHECKING:
    from .auditing import audit
    from .auditing.live.watching import watch
    from .conform.checking import check
    from .targets.wrappers import Wrapper

__all__ = ["UsageError", "Wrapper", "audit", "check", "watch"]

_HOMES = {
    "Wrapper": ".targets.wrappers",
    "check": ".conform.checking",
    "audit": ".auditing",
    "watch": ".auditing.live.watching",
}


def __getattr__(name: str) -> Any:
    """Load each entry point on first use, so that no command pays for another's imports."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
