"""Parses text protos as people type them, with errors that give the file, line and fix."""

import re
from typing import Any, TypeVar

from google.protobuf import text_format
from google.protobuf.message import Message

from detection_ops.errors import DataError, did_you_mean

M = TypeVar("M", bound=Message)

_DOUBLE = "\u201c\u201d\u201e"
_SINGLE = "\u2018\u2019\u201a"
# A curly quote closes a string only where a value can end: elsewhere it is an apostrophe.
_VALUE_ENDS = r"(?=[^\S\n]*(?:$|[,;}>\]#]|//|\w+[^\S\n]*[:{]))"
_PIECE = re.compile(
    rf"""(?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
    |(?P<comment>\#.*|//.*|/\*(?s:.*?)\*/)
    |["{_DOUBLE}](?P<double>.*?)["{_DOUBLE}]{_VALUE_ENDS}
    |['{_SINGLE}](?P<single>.*?)['{_SINGLE}]{_VALUE_ENDS}
    |(?P<blank>[^\S\n ]|[\ufeff\u200b\x1a])""",
    re.VERBOSE | re.MULTILINE,
)


def tidy(text: str) -> str:
    """Straightens curly quotes and removes comments and odd spaces. Every line keeps its number."""
    return _PIECE.sub(_tidy_piece, text.replace("\r\n", "\n").replace("\r", "\n"))


def _tidy_piece(piece: re.Match[str]) -> str:
    kind = piece.lastgroup
    if kind in ("double", "single"):
        return '"' + re.sub(r'(?<!\\)"', r'\\"', piece[kind]) + '"'
    if kind in ("comment", "blank"):
        return " " + "\n" * piece[0].count("\n")
    return piece[0]


def parse(text: str, message: M, source: str, *, last_wins: bool = False) -> M:
    """Fills the empty `message` from `text`, or raises a `DataError` that names `source`.

    A single field that is given twice is an error, unless `last_wins`.
    """
    text = tidy(text)
    try:
        (text_format.Merge if last_wins else text_format.Parse)(text, message)
    except text_format.ParseError as error:
        lines = text.rstrip().split("\n")
        number = min(error.GetLine() or len(lines), len(lines))
        cause = _explain(str(error), lines[number - 1], message.DESCRIPTOR)
        raise DataError(f"{source}, line {number}: {cause}") from None
    return message


def _explain(error: str, line: str, root: Any) -> str:
    if unknown := re.search(r'type "([\w.]+)" has no field named "(.*?)"', error):
        holder = root.file.pool.FindMessageTypeByName(unknown[1])
        known = list(holder.fields_by_name)
        if unknown[2] in root.fields_by_name:
            return f'"{unknown[2]}" starts inside another block. Close that block with "}}" first.'
        hint = did_you_mean(unknown[2], known) or f" The fields here are: {', '.join(known)}."
        return f'unknown field "{unknown[2]}".{hint}'
    if unknown := re.search(r'Enum type "([\w.]+)" has no value named (\w+)', error):
        known = list(root.file.pool.FindEnumTypeByName(unknown[1]).values_by_name)
        return f'unknown value "{unknown[2]}". Use one of: {", ".join(known)}.'
    if twice := re.search(r'should not have multiple "(?:[\w.]+\.)?(\w+)" fields', error):
        return f'"{twice[1]}" is given twice in one block. Keep one, or start a new block.'
    # Some versions of protobuf repeat the position and the line before the cause.
    cause = re.sub(r"^(?:\d+:\d+ : (?:'.*': )?)+", "", error, flags=re.DOTALL).rstrip(".")
    return (
        f"cannot read `{line.strip()[:80]}` ({cause[:120]}). Write `field: value`, with text in "
        'quotes and numbers without, and close every "{".'
    )
