"""The built-in adapters. Each module here is a TARGET, and imports its library when it is named.

A module has `OPTIMIZERS`, keyed by algorithm, and `built_in(algorithm, options) -> Route`.
"""

from ..binding import Binding


def with_one_count(binding: Binding) -> set[str]:
    """The behaviours of a library that counts the optimizer's rounds, and not each tensor's.

    Where the count enters a bias correction, a tensor cannot sit out a round.
    """
    return set() if "beta1" in binding.core else {"absent"}
