"""Text in pictures: each character from an installed font that has it."""

import functools
import itertools
import os
import unicodedata
from pathlib import Path
from typing import Any

from PIL import ImageDraw, ImageFont

Color = tuple[int, int, int]

_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.fonts",
    "~/.local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "$WINDIR/Fonts",
    "$CONDA_PREFIX/fonts",
)
_PREFERRED = ("notosans-regular", "dejavusans", "segoeui", "helvetica", "arial")
_STYLES = ("bold", "italic", "oblique", "light", "thin", "black", "serif", "mono", "condensed")
_BUILT_IN = ""
_PROBE_SIZE = 24
_UNASSIGNED = "\U0010ffff"


def width(text: str, size: int) -> int:
    """The pixels that `write` takes for `text`."""
    return round(sum(_font(path, size).getlength(run) for path, run in _runs(text)))


def shortened(text: str, size: int, room: int) -> str:
    """`text`, less as much of its middle as it takes to fit in `room` pixels."""
    kept = min(len(text), 200)
    while kept > 2:
        shown = text if kept == len(text) else f"{text[: kept // 2]}…{text[-(kept // 2) :]}"
        taken = width(shown, size)
        if taken <= room:
            return shown
        kept = min(kept - 1, kept * room // taken + 1)
    return text[:1]


def write(
    canvas: ImageDraw.ImageDraw, left: float, middle: float, text: str, size: int, color: Color
) -> None:
    """Writes one line, centered on the height `middle`."""
    baseline = round(middle + 0.35 * size)
    for path, run in _runs(text):
        font = _font(path, size)
        canvas.text((left, baseline), run, fill=color, font=font, anchor="ls")
        left += font.getlength(run)


@functools.lru_cache(maxsize=4096)
def _runs(text: str) -> list[tuple[str, str]]:
    """Cuts text into `(font, characters)`. What no font has is spelled as an escape, not a box."""
    text = "".join(map(_printable, unicodedata.normalize("NFC", text)))
    paths = list(dict.fromkeys(map(_font_with, text)))
    # One font for the whole line, where there is one, keeps joined and right-to-left scripts whole.
    for path in paths:
        if path is not None and all(_has(path, char) for char in text):
            return [(path, text)]
    runs = []
    for path, chars in itertools.groupby(text, _font_with):
        run = "".join(chars)
        runs.append((_fonts()[0], ascii(run)[1:-1]) if path is None else (path, run))
    return runs


def _printable(char: str) -> str:
    return ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char


@functools.cache
def _font_with(char: str) -> str | None:
    return next((path for path in _fonts() if _has(path, char)), None)


@functools.cache
def _has(path: str, char: str) -> bool:
    if unicodedata.category(char) in ("Zs", "Cf"):
        return True
    try:
        shape = _shape(path, char)
        return any(shape[1]) and shape != _shape(path, _UNASSIGNED)
    except (OSError, ValueError):  # A damaged font, or one with bitmaps of a single size.
        return False


def _shape(path: str, char: str) -> tuple[tuple[int, int], bytes]:
    # Shaping would put a dotted circle under a lone vowel sign, and hide that the font lacks it.
    mask = _font(path, _PROBE_SIZE, ImageFont.Layout.BASIC).getmask(char)
    return mask.size, bytes(mask)


@functools.lru_cache(maxsize=64)
def _font(path: str, size: int, layout: Any = None) -> Any:
    if path == _BUILT_IN:
        return ImageFont.load_default(size)
    return ImageFont.truetype(path, size, layout_engine=layout)


@functools.cache
def _fonts() -> list[str]:
    """The installed fonts, plain sans-serif ones first, and then Pillow's own."""
    found = [
        path
        for folder in _FOLDERS
        for path in Path(os.path.expandvars(os.path.expanduser(folder))).rglob("*")
        if path.suffix.lower() in (".ttf", ".otf", ".ttc")
    ]

    def rank(path: Path) -> tuple[int, int, bool, str]:
        name = path.stem.lower()
        place = _PREFERRED.index(name) if name in _PREFERRED else len(_PREFERRED)
        return place, sum(style in name for style in _STYLES), "sans" not in name, name

    ranked = [str(path) for path in sorted(found, key=rank)]
    preferred = sum(path.stem.lower() in _PREFERRED for path in found)
    return [*ranked[:preferred], _BUILT_IN, *ranked[preferred:]]
