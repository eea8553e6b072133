"""The errors that a user can mend. Each message gives the cause, then the fix."""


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
