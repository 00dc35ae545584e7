"""Decides whether an export may replace a file. A checksum in our files shows later edits."""

import hashlib
import os
import re
from collections.abc import Callable

from detection_ops import files
from detection_ops.errors import UsageError

_LABEL = b"detection_ops.sha256:"

BLANK_CHECKSUM = _LABEL + b"0" * 64
"""The text that a model holds in place of its checksum, until `fill_checksum` is called."""


def fill_checksum(content: bytes) -> bytes:
    checksum = hashlib.sha256(content).hexdigest().encode()
    return content.replace(BLANK_CHECKSUM, _LABEL + checksum, 1)


def _is_edited(content: bytes) -> bool:
    """Returns whether a file no longer fits its checksum. Earlier exports have none."""
    blank, count = re.subn(re.escape(_LABEL) + b"[0-9a-f]{64}", BLANK_CHECKSUM, content, count=1)
    return count > 0 and fill_checksum(blank) != content


def check_target(
    path: files.Path, kind: str, is_own: Callable[[bytes], bool], overwrite: bool
) -> None:
    """Refuses a folder. Without `overwrite`, it also refuses a file that is not as we wrote it."""
    name = os.path.expanduser(path)
    if files.is_folder(name) or name.endswith(("/", os.sep)):
        raise UsageError(f"{name} is a folder. Name a file for the {kind} model.")
    if overwrite or not (files.exists(name) and files.size(name)):
        return
    if _is_edited(content := files.read_bytes(name)) or not is_own(content):
        raise UsageError(
            f"{name} exists and is no {kind} model as detection_ops wrote it. Choose another path, "
            "or replace it with --overwrite (in Python, overwrite=True)."
        )
