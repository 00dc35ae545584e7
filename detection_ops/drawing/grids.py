"""Lays several pictures out in a grid, and saves pictures."""

import io
import math
import os
from collections.abc import Iterable

from PIL import Image, ImageDraw

from detection_ops import files, staging
from detection_ops.drawing import fonts
from detection_ops.errors import UsageError

_PAPER, _TEXT = (255, 255, 255), (52, 60, 72)
_GAP = 10
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def grid(
    images: Iterable[Image.Image],
    *,
    captions: Iterable[str] | None = None,
    columns: int | None = None,
) -> Image.Image:
    """Lays pictures out in rows, each at its own size with its caption below it.

    Args:
        images: Pictures, such as those of `draw`.
        captions: One line for each. One that is too long loses its middle.
        columns: The pictures in a row. By default the grid is a little wider than tall.

    Example:
        >>> picture = audit.draw(np.zeros((20, 40, 3)), size=100)
        >>> audit.grid([picture, picture]).size  # With gaps of 10.
        (230, 70)
    """
    pictures = list(images)
    texts = [""] * len(pictures) if captions is None else list(captions)
    if not pictures or len(texts) != len(pictures):
        raise ValueError(
            "A grid needs at least one image, and a caption for each or for none. "
            f"Received: {len(pictures)} images, {len(texts)} captions"
        )
    if columns is not None and columns < 1:
        raise ValueError(f"`columns` must be at least 1. Received: columns={columns}")
    columns = min(columns or _choose_columns(len(pictures)), len(pictures))
    widths = [max(each.width for each in pictures[i::columns]) for i in range(columns)]
    starts = range(0, len(pictures), columns)
    heights = [max(each.height for each in pictures[i : i + columns]) for i in starts]
    size = min(max(round(max(widths) / 28), 12), 18)
    below = round(1.8 * size) if any(texts) else 0
    extent = (
        sum(widths) + _GAP * (columns + 1),
        sum(heights) + (below + _GAP) * len(heights) + _GAP,
    )
    sheet = Image.new("RGB", extent, _PAPER)
    canvas = ImageDraw.Draw(sheet)
    for index, (picture, text) in enumerate(zip(pictures, texts, strict=True)):
        row, column = divmod(index, columns)
        left = _GAP + sum(widths[:column]) + _GAP * column
        top = _GAP + sum(heights[:row]) + (below + _GAP) * row
        sheet.paste(picture, (left, top))
        line = fonts.shorten(text, size, widths[column])
        fonts.write(canvas, left, top + picture.height + below / 2, line, size, _TEXT)
    return sheet


def _choose_columns(count: int) -> int:
    if count <= 4:
        return count
    least = math.ceil(math.sqrt(count))
    return min((least, least + 1), key=lambda columns: -count % columns)


def picture_format(path: files.Path) -> str:
    """Returns the format that a path's ending names. Call it early, to refuse before the work."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in _FORMATS:
        raise UsageError(f"{os.fspath(path)}: end a picture's name in .png, .jpg or .webp.")
    return _FORMATS[ending]


def save(picture: Image.Image, path: files.Path) -> None:
    """Writes a picture atomically to a path or a URL."""
    content = io.BytesIO()
    picture.save(content, picture_format(path), quality=90)
    staging.write_bytes(path, content.getvalue())
