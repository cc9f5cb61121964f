"""Saying what is wrong, from behaviour alone. A cause is stated only if it reproduces what was seen."""

from .examining import Diagnosis, diagnose, explain

__all__ = ["Diagnosis", "diagnose", "explain"]
