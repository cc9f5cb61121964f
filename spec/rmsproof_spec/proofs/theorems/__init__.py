"""Theorems about the rules in exact arithmetic."""
