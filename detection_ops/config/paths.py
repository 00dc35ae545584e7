"""Paths in configs, which are often placeholders or those of another machine."""

import re

from detection_ops import files
from detection_ops.errors import MissingFileError

_PLACEHOLDER = re.compile(
    r"PATH_TO|TO_BE_CONFIGURED|YOUR_\w*(BUCKET|PATH|DIR)|\$\{.*\}|<.*>|(?i:(^|/)path/to/)"
)


def fault(path: str) -> str | None:
    """Why no file can be read at a path or a pattern, or None. URLs are taken on trust."""
    if not files.is_url(path):
        try:
            files.match(path)
        except MissingFileError as error:
            if not (_PLACEHOLDER.search(path) or not path.strip()):
                return str(error).removesuffix(" Check the path and the pattern.")
        else:
            return None
    if not path.strip():
        return "The path is empty."
    return f'"{path}" is a placeholder, not a path.' if _PLACEHOLDER.search(path) else None
