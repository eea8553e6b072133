"""The errors that a user can mend. Each message gives the cause, then the fix."""

import errno
import os

FULL_DISK = "The disk is full. Free some space, then give the same command again."


class RoadsentryError(Exception):
    """The root of every error that is reported without a traceback."""


class DataError(RoadsentryError):
    """A recording cannot be read, or cannot be used for the job at hand."""


class SettingsError(RoadsentryError):
    """A setting or an option is misspelt or out of range."""


class BundleError(RoadsentryError):
    """A bundle is damaged, too new, or unlike the model that it was made from."""


class WorkspaceError(RoadsentryError):
    """The workspace or its registry is missing, busy, or lacks what was asked for."""


class RoadsentryWarning(UserWarning):
    """What a command prints after "Warning:", as the API raises it."""


def explain(error: BaseException) -> str | None:
    """What to tell the user, or None for a fault of ours, which deserves its traceback."""
    cause: BaseException | None = error
    while cause:
        # Libraries wrap the system's error in their own, and SQLite's has no number.
        if any(words in str(cause) for words in (os.strerror(errno.ENOSPC), "disk is full")):
            return FULL_DISK
        cause = cause.__cause__ or cause.__context__
    return str(error) if isinstance(error, RoadsentryError | OSError) else None
