"""Writes text in pictures, and takes each character from an installed font that has it."""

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


def measure(text: str, size: int) -> int:
    """Returns the width of `text` in pixels."""
    return round(sum(_load_font(path, size).getlength(run) for path, run in _split_by_font(text)))


def shorten(text: str, size: int, room: int) -> str:
    """Removes as much of the middle of `text` as it takes to fit in `room` pixels."""
    kept = min(len(text), 200)
    while kept > 2:
        shown = text if kept == len(text) else f"{text[: kept // 2]}…{text[-(kept // 2) :]}"
        taken = measure(shown, size)
        if taken <= room:
            return shown
        kept = min(kept - 1, kept * room // taken + 1)
    return text[:1]


def write(
    canvas: ImageDraw.ImageDraw, left: float, middle: float, text: str, size: int, color: Color
) -> None:
    """Writes one line, centered on the height `middle`."""
    baseline = round(middle + 0.35 * size)
    for path, run in _split_by_font(text):
        font = _load_font(path, size)
        canvas.text((left, baseline), run, fill=color, font=font, anchor="ls")
        left += font.getlength(run)


@functools.lru_cache(maxsize=4096)
def _split_by_font(text: str) -> list[tuple[str, str]]:
    """Splits text into `(font, characters)`. A character that no font has becomes an escape."""
    text = "".join(map(_escape_control, unicodedata.normalize("NFC", text)))
    paths = list(dict.fromkeys(map(_find_font, text)))
    # One font for the whole line, where there is one, keeps joined and right-to-left scripts whole.
    for path in paths:
        if path is not None and all(_has_glyph(path, char) for char in text):
            return [(path, text)]
    runs = []
    for path, chars in itertools.groupby(text, _find_font):
        run = "".join(chars)
        runs.append((_list_fonts()[0], ascii(run)[1:-1]) if path is None else (path, run))
    return runs


def _escape_control(char: str) -> str:
    return ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char


@functools.cache
def _find_font(char: str) -> str | None:
    return next((path for path in _list_fonts() if _has_glyph(path, char)), None)


@functools.cache
def _has_glyph(path: str, char: str) -> bool:
    if unicodedata.category(char) in ("Zs", "Cf"):
        return True
    try:
        shape = _render_glyph(path, char)
        return any(shape[1]) and shape != _render_glyph(path, _UNASSIGNED)
    except (OSError, ValueError):  # A damaged font, or one with bitmaps of a single size.
        return False


def _render_glyph(path: str, char: str) -> tuple[tuple[int, int], bytes]:
    # Shaping would put a dotted circle under a lone vowel sign, and hide that the font lacks it.
    mask = _load_font(path, _PROBE_SIZE, ImageFont.Layout.BASIC).getmask(char)
    return mask.size, bytes(mask)


@functools.lru_cache(maxsize=64)
def _load_font(path: str, size: int, layout: Any = None) -> Any:
    if path == _BUILT_IN:
        return ImageFont.load_default(size)
    return ImageFont.truetype(path, size, layout_engine=layout)


@functools.cache
def _list_fonts() -> list[str]:
    """Lists the installed fonts and Pillow's own, with plain sans-serif ones first."""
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
