"""Paths in configs, which are often placeholders or those of another machine."""

import re
import threading

from detection_ops import files
from detection_ops.errors import MissingFileError

_PLACEHOLDER = re.compile(
    r"PATH_TO|TO_BE_CONFIGURED|YOUR_\w*(BUCKET|PATH|DIR)|\$\{.*\}|<.*>|(?i:(^|/)path/to/)"
)
_TIMEOUT = 20  # Seconds. Without a network or credentials, TensorFlow retries for many minutes.


def why_missing(path: str) -> str | None:
    """Why no file can be read at a path or a pattern, or None. URLs are taken on trust."""
    if not path.strip():
        return "The path is empty."
    cause = None
    if not files.is_url(path):
        try:
            files.match(path)
            return None
        except MissingFileError as error:
            cause = str(error).removesuffix(" Check the path and the pattern.")
    return f'"{path}" is a placeholder, not a path.' if _PLACEHOLDER.search(path) else cause


def fetch(path: str, encoding: str | None) -> tuple[str, str | None]:
    """The text of a small file, or else why it cannot be had."""
    if cause := why_missing(path):
        return "", cause
    if not files.is_url(path):
        return files.read_text_with_warning(path, encoding), None
    answers = [("", f"{path} did not answer in {_TIMEOUT} seconds.")]

    def read() -> None:
        try:
            answers.append((files.read_text_with_warning(path, encoding), ""))
        except Exception as error:  # Each file system has errors of its own.
            answers.append(("", f"{path} cannot be read ({str(error)[:200].rstrip('.')})."))

    (thread := threading.Thread(target=read, daemon=True)).start()
    thread.join(_TIMEOUT)
    return answers[-1]
