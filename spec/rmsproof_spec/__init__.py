"""The specification of RMSProp and AdaGrad: pure mathematics, with no input or output."""

from typing import TYPE_CHECKING, Any

from .domain import DomainError

if TYPE_CHECKING:
    from .reference.trajectories import iterates, trajectory

__all__ = ["DomainError", "iterates", "trajectory"]


def __getattr__(name: str) -> Any:
    """Load the reference on first use: judging needs only the band, and starts faster without."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .reference import trajectories

    return getattr(trajectories, name)
