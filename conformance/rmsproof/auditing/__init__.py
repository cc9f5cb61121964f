"""Judging every step of a real run: recorded (`recorded.audit`), or live (`live.watching.watch`)."""

from .live.transformations import watch_optax
from .recorded import audit
from .report import AuditReport

__all__ = ["AuditReport", "audit", "watch_optax"]
