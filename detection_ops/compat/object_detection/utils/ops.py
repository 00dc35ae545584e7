"""Boxes from normalised coordinates to pixels."""

from detection_ops.ops import normalized_to_image_coordinates

__all__ = ["normalized_to_image_coordinates"]
