"""Parses numbers, flags and names as people and their programs write them."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from detection_ops.datasets.annotations import Box
from detection_ops.datasets.lookup.paths import SPLIT_NAME, parse_split
from detection_ops.errors import DataError

_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' \u00a0\u202f\u2019])\d{3}(?:(?!\1)[.,]\d+)?")
_THOUSANDS = re.compile(r"\s*([1-9]|1\d)\.\d{3}\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
UNUSED = "attributes of objects that records have no place for"
_ATTRIBUTES = {
    "crowd": "is_crowd",
    "difficult": "difficult",
    "truncated": "truncated",
    "groupof": "group_of",
}
_TRUE = frozenset({"1", "1.0", "true", "yes", "y"})
_FALSE = frozenset({"", "0", "0.0", "false", "no", "n", "none", "null", "unspecified"})


def parse_number(value: Any, what: str, *, decimal_comma: bool = False) -> float:
    """Parses a number. "1,234" is refused unless the file is known to use a `decimal_comma`."""
    if decimal_comma and _GROUPED.fullmatch(value) and value[-4:-3] == ".":
        return float(value.replace(".", ""))
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        text = "" if value is None else unicodedata.normalize("NFKC", str(value))
    text = text.strip().replace("\u2212", "-")
    grouped = _GROUPED.fullmatch(text)
    if _DECIMAL_COMMA.fullmatch(text):
        if grouped and not decimal_comma:
            raise DataError(
                f'{what} is "{text}", which may be {text.replace(",", "")} or '
                f"{text.replace(',', '.')}. Write it with a decimal point and no grouping."
            )
    elif grouped:
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        found = f'"{text[:40]}"' if text else "missing"
        raise DataError(f"{what} is {found}. Write a number there.") from None


def parse_numbers(listed: Sequence[Any], whats: Sequence[str]) -> list[float]:
    try:
        return list(map(float, listed))
    except (TypeError, ValueError, OverflowError):
        return list(map(parse_number, listed, whats))


def check_fractions(box: Box) -> Box:
    """Returns a box that must be in fractions. It may cross the edge, but not by far."""
    if large := [value for value in box if 2 <= value < math.inf]:
        raise DataError(f"{large[0]:g} is no fraction of the image. Divide it by the size.")
    return box


def may_be_thousands(texts: Iterable[str]) -> bool:
    """Returns whether all dots in a file's coordinates could separate thousands: "1.234"."""
    dotted = [text for text in texts if "." in text]
    return bool(dotted) and all(map(_THOUSANDS.fullmatch, dotted))


def parse_flag(value: Any, what: str) -> bool:
    if not value or isinstance(value, int | float):
        return bool(value)
    text = str(value).strip().lower()
    if text not in _TRUE and text not in _FALSE:
        raise DataError(f'{what} is "{text[:40]}". Write 0 or 1 there.')
    return text in _TRUE


def clean_name(value: Any) -> str:
    """Returns a name without invisible differences, such as spaces at its ends."""
    text = value.decode() if isinstance(value, bytes) else "" if value is None else str(value)
    if _SURROGATE.search(text):
        raise DataError(f"the name {text[:40]!a} holds half a character. Write it again.")
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def parse_class(value: Any) -> str:
    if isinstance(value, list | dict) or not (text := clean_name(value)):
        raise DataError("it has no class. Give it a name.")
    return sys.intern(text)


def split_attributes(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Returns the attributes that are `Instance` flags, and the names of the other set ones."""
    known, others = {}, []
    for key, value in given.items():
        text = str(value).strip().lower() if value else ""
        own = _ATTRIBUTES.get(re.sub(r"^is|[\W_]", "", key.lower()))
        if own and text in _TRUE:
            known[own] = True
        elif text not in _FALSE:
            others.append(key)
    return known, others


def parse_split_name(text: str | None) -> str | None:
    if text and not SPLIT_NAME.fullmatch(text := text.strip().replace(" ", "_")):
        raise DataError(f'"{text[:40]}" cannot name a split. Write train, val or test.')
    return text and (parse_split(text) or text.lower())


def parse_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Returns the (width, height) that an annotation states, or None if it is no number."""
    try:
        return (parse_number(width, "width"), parse_number(height, "height"))
    except DataError:
        return None
