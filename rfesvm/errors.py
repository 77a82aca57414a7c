"""The errors that the command reports as one message, with exit status 2."""

import errno


class InputError(ValueError):
    """A problem in the data, the settings or the environment that the user can correct."""


def is_disk_full(error: BaseException) -> bool:
    """Whether `error`, or its cause, is a write beyond the disk, the quota or the size limit."""
    if error.__cause__ is not None and is_disk_full(error.__cause__):
        return True
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
