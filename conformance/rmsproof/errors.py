"""The one error that means "the call was wrong", as opposed to "the implementation is"."""


class UsageError(ValueError):
    """Bad input, or nothing to check. The command line prints it, and exits with status 2."""
