"""Draws the thumbnail of a finding: the image as training sees it, with the bad box marked."""

import io
from typing import Any

import numpy as np
from PIL import ImageDraw

from detection_ops.audit.stored import StoredRecord
from detection_ops.datasets import images
from detection_ops.decoding.validation import rules
from detection_ops.drawing import samples

_SIZE = 360
_MOST_PIXELS = 50_000_000
_MARK, _OTHERS = (255, 32, 48), (0, 200, 255)
_TINY = 12


def draw_thumbnail(record: StoredRecord, index: int | None, box: Any = None) -> bytes | None:
    """Returns a JPEG file, or None if the image cannot be shown.

    `index` is the object to mark, and `box` its normalised corners if the record lacks them.
    """
    try:
        source = images.open_image(record.encoded)
        width, height = source.size
        source.draft(None, (_SIZE, _SIZE))
        if source.width * source.height > _MOST_PIXELS:
            return None
        image = samples.resize(images.to_eight_bit(source).convert("RGB"), _SIZE)
    except images.UNREADABLE:
        return None
    boxes = np.array(record.boxes).reshape(-1, 4)
    in_pixels = (boxes > rules.PIXEL_VALUED).any(1, keepdims=True)
    boxes = np.where(in_pixels, boxes / [height, width, height, width], boxes)
    corners = [samples.to_rectangle(each, image.size) for each in boxes]
    canvas = ImageDraw.Draw(image)
    for other in filter(None, corners):
        canvas.rectangle(other, outline=_OTHERS, width=2 if index is None else 1)
    own = corners[index] if index is not None and index < len(corners) else None
    if marked := own if box is None else samples.to_rectangle(box, image.size):
        left, top, right, bottom = marked
        reach = _TINY // 2 if min(right - left, bottom - top) < _TINY else 0
        frame = (left - reach, top - reach, right + reach, bottom + reach)
        canvas.rectangle(marked, outline=_MARK)
        canvas.rectangle(frame, outline=_MARK, width=3)
        samples.draw_labels(image, [(frame, f"object {index}", _MARK)])
    content = io.BytesIO()
    image.save(content, "JPEG", quality=85, subsampling=0)
    return content.getvalue()
