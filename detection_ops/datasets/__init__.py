"""Converts annotated datasets, or your own examples, to records and back."""

from detection_ops.datasets.source import read
from detection_ops.datasets.writing.coco import to_coco
from detection_ops.datasets.writing.output import Written
from detection_ops.datasets.writing.record_writer import RecordWriter
from detection_ops.datasets.writing.records import convert
from detection_ops.datasets.writing.shapes import draw_shapes
from detection_ops.datasets.writing.yolo import to_yolo

__all__ = ["RecordWriter", "Written", "convert", "draw_shapes", "read", "to_coco", "to_yolo"]
