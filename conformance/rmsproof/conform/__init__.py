"""Holding a target to the specification: `check`, `identify`, `fuzz` and baselines."""
