"""The exceptions. Their text is what the command prints."""


class Error(Exception):
    """Any failure of silverpack."""


class UsageError(Error, ValueError):
    """An argument, selector or query that cannot be followed."""


class CorruptError(Error):
    """Damaged bytes. The message gives the file and the offset."""


class StorageError(Error, OSError):
    """A file or object could not be read or written."""


class NotFoundError(StorageError, FileNotFoundError):
    """A path leads to no source."""


class ExistsError(StorageError, FileExistsError):
    """The output is there already, and `force` was not given."""
