"""Implementations that share no code with the specification: right ones, and ones with known faults."""
