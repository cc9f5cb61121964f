"""Declaring a rule of your own. docs/rules.md has an example."""

from .model.own_rules import declare, fraction, nonnegative, positive

__all__ = ["declare", "fraction", "nonnegative", "positive"]
