"""Numbers, flags and names as people and their programs write them."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from detection_ops.datasets.annotations import Box
from detection_ops.datasets.lookup.paths import SPLIT_NAME, split_named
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


def number(value: Any, what: str, *, decimal_comma: bool = False) -> float:
    """Reads `value`. "1,234" is refused unless the file is known to use a `decimal_comma`."""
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


def numbers(listed: Sequence[Any], whats: Sequence[str]) -> list[float]:
    try:
        return list(map(float, listed))
    except (TypeError, ValueError, OverflowError):
        return list(map(number, listed, whats))


def fractions(box: Box) -> Box:
    """A box of a format that has no other unit. It may overshoot the edge, but not by far."""
    if large := [value for value in box if 2 <= value < math.inf]:
        raise DataError(f"{large[0]:g} is no fraction of the image. Divide it by the size.")
    return box


def may_be_thousands(texts: Iterable[str]) -> bool:
    """Whether a file's coordinates have points, but only as in "1.234"."""
    dotted = [text for text in texts if "." in text]
    return bool(dotted) and all(map(_THOUSANDS.fullmatch, dotted))


def flag(value: Any, what: str) -> bool:
    if not value or isinstance(value, int | float):
        return bool(value)
    text = str(value).strip().lower()
    if text not in _TRUE and text not in _FALSE:
        raise DataError(f'{what} is "{text[:40]}". Write 0 or 1 there.')
    return text in _TRUE


def name(value: Any) -> str:
    """A class name without the differences that cannot be seen."""
    text = "" if value is None else str(value)
    if _SURROGATE.search(text):
        raise DataError(f"the name {text[:40]!a} holds half a character. Write it again.")
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def class_name(value: Any) -> str:
    if isinstance(value, list | dict) or not (text := name(value)):
        raise DataError("it has no class. Give it a name.")
    return sys.intern(text)


def attributes(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Those that are flags of an `Instance`, and the names of the others that are set."""
    known, others = {}, []
    for key, value in given.items():
        text = str(value).strip().lower() if value else ""
        own = _ATTRIBUTES.get(re.sub(r"^is|[\W_]", "", key.lower()))
        if own and text in _TRUE:
            known[own] = True
        elif text not in _FALSE:
            others.append(key)
    return known, others


def split(text: str | None) -> str | None:
    if text and not SPLIT_NAME.fullmatch(text := text.strip().replace(" ", "_")):
        raise DataError(f'"{text[:40]}" cannot name a split. Write train, val or test.')
    return text and (split_named(text) or text.lower())


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """The size that an annotation gives, which is only compared with the image's."""
    try:
        return (number(width, "width"), number(height, "height"))
    except DataError:
        return None
