"""Functions on tensors, free of Keras, that run eagerly, in graphs, under XLA and in LiteRT."""

from detection_ops.ops.anchors import pyramid_anchors, ssd_anchors
from detection_ops.ops.batch_to_space import batch_to_space_nd, space_to_batch_nd
from detection_ops.ops.box_clipping import box_clip
from detection_ops.ops.boxes import area as box_area
from detection_ops.ops.boxes import clip_to_window
from detection_ops.ops.boxes import convert_format as convert_box_format
from detection_ops.ops.boxes import iou as box_iou
from detection_ops.ops.map_fn import static_or_dynamic_map_fn
from detection_ops.ops.nms import non_max_suppression
from detection_ops.ops.oriented import from_corners as oriented_box_from_corners
from detection_ops.ops.oriented import iou as oriented_box_iou
from detection_ops.ops.oriented import to_corners as oriented_box_to_corners
from detection_ops.ops.shapes import (
    normalized_to_image_coordinates,
    resize_images_and_return_shapes,
)

__all__ = [
    "batch_to_space_nd",
    "box_area",
    "box_clip",
    "box_iou",
    "clip_to_window",
    "convert_box_format",
    "non_max_suppression",
    "normalized_to_image_coordinates",
    "oriented_box_from_corners",
    "oriented_box_iou",
    "oriented_box_to_corners",
    "pyramid_anchors",
    "resize_images_and_return_shapes",
    "space_to_batch_nd",
    "ssd_anchors",
    "static_or_dynamic_map_fn",
]
