"""Annotated datasets, or your own examples, as records, and back."""

from detection_ops.datasets.coco_export import to_coco
from detection_ops.datasets.conversion import convert
from detection_ops.datasets.output import Written
from detection_ops.datasets.shapes import draw_shapes
from detection_ops.datasets.source import read
from detection_ops.datasets.writer import RecordWriter
from detection_ops.datasets.yolo_export import to_yolo

__all__ = ["RecordWriter", "Written", "convert", "draw_shapes", "read", "to_coco", "to_yolo"]
