"""The check that a stored file is not of a newer format than this release reads."""

from ..errors import InputError


def check_format_version(version: object, newest: int, what: str) -> None:
    """Raises InputError unless ``version`` is from 1 to ``newest``. ``what`` begins the message."""
    if version not in range(1, newest + 1):
        raise InputError(
            f"{what} has format version {version}, and this release reads up to {newest}. Update CBCTJawSeg."
        )
