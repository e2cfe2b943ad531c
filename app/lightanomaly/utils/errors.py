"""Exception types that are reported to the user as one line, without a traceback."""


class UserError(Exception):
    """An error that the user can correct. The message names the cause and contains no password."""


class UsageError(UserError):
    """An invalid command line or argument value. The process exits with status 2."""
