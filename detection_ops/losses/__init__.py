"""Detection losses that Keras lacks, for `compile` on any backend."""

from detection_ops.losses.dense import BoxIoU, CenterFocal, Focal, SmoothL1

__all__ = ["BoxIoU", "CenterFocal", "Focal", "SmoothL1"]
