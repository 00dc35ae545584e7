"""One reference detector, from a dataset or a `pipeline.config` to a SavedModel."""

from detection_ops.training.detector import build_detector
from detection_ops.training.run import train

__all__ = ["build_detector", "train"]
