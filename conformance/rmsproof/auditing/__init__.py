"""Judging every step of a real run: recorded (`recorded.audit`), or live (`live.watching.watch`)."""

from .recorded import audit
from .report import AuditReport

__all__ = ["AuditReport", "audit"]
