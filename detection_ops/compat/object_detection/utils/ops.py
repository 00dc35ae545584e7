"""Converts normalised boxes to pixels, and pastes box masks into their image."""

from typing import Any

import tensorflow

from detection_ops.ops import normalized_to_image_coordinates
from detection_ops.ops.masks import paste_masks

__all__ = ["normalized_to_image_coordinates", "reframe_box_masks_to_image_masks"]


def reframe_box_masks_to_image_masks(
    box_masks: Any, boxes: Any, image_height: Any, image_width: Any, resize_method: str = "bilinear"
) -> tensorflow.Tensor:
    """Pastes `[N, h, w]` masks into `[N, image_height, image_width]`, and keeps their dtype.

    `boxes` are normalised `[N, 4]`. uint8 masks are always read at the nearest sample.
    """
    # Tutorials assign to this module's `tf`, so that name is not used here.
    given = tensorflow.convert_to_tensor(box_masks)
    method = "nearest" if given.dtype == tensorflow.uint8 else resize_method
    whole = paste_masks(given, boxes, image_height, image_width, method)
    return tensorflow.cast(whole, given.dtype)
