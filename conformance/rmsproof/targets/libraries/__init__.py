"""The built-in adapters. Each module here is a TARGET, and imports its library when it is named.

A module has `OPTIMIZERS`, keyed by algorithm, and `built_in(algorithm, options) -> Route`.
"""
