"""Detection losses that Keras lacks."""

from detection_ops.losses.d_fine import use_per_image_loss
from detection_ops.losses.dense import BoxIoU, CenterFocal, Focal, SmoothL1

__all__ = ["BoxIoU", "CenterFocal", "Focal", "SmoothL1", "use_per_image_loss"]
