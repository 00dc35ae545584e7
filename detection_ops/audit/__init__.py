"""Looking at data: checks, statistics and pictures."""

from detection_ops.audit.drawing import draw
from detection_ops.audit.sheets import grid

__all__ = ["draw", "grid"]
