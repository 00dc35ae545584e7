"""Paths in configs, which are often placeholders or those of another machine."""

import queue
import re
import threading

from detection_ops import files
from detection_ops.errors import MissingFileError

_PLACEHOLDER = re.compile(
    r"PATH_TO|TO_BE_CONFIGURED|YOUR_\w*(BUCKET|PATH|DIR)|\$\{.*\}|<.*>|(?i:(^|/)path/to/)"
)
_PATIENCE = 20  # Seconds. Without a network or credentials, TensorFlow retries for many minutes.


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


def fetch(path: str) -> tuple[str, str | None]:
    """The text of a small file, or else why it cannot be had."""
    if problem := fault(path):
        return "", problem
    if not files.is_url(path):
        return files.read_text(path), None
    answers: queue.Queue[tuple[str, str | None]] = queue.Queue()

    def read() -> None:
        try:
            answers.put((files.read_text(path), None))
        except Exception as error:  # Each file system has errors of its own.
            answers.put(("", f"{path} cannot be read ({str(error)[:200].rstrip('.')})."))

    threading.Thread(target=read, daemon=True).start()
    try:
        return answers.get(timeout=_PATIENCE)
    except queue.Empty:
        return "", f"{path} did not answer in {_PATIENCE} seconds."
