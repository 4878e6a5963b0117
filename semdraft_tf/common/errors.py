"""The exception for invalid user input."""


class InputError(ValueError):
    """A file, flag, setting or argument is invalid.

    The message names the cause. The command line prints it without a traceback, and exits with
    status 1.
    """
