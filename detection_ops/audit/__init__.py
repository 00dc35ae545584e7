"""Checks datasets, counts what they hold, and draws them.

Importing `draw`, `draw_detections` or `grid` does not import TensorFlow. The rest loads when used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from detection_ops.drawing.detections import draw_detections
from detection_ops.drawing.grids import grid
from detection_ops.drawing.samples import draw

if TYPE_CHECKING:
    from detection_ops.audit.checking import check
    from detection_ops.audit.previews import preview
    from detection_ops.audit.report import Finding, Report

__all__ = ["Finding", "Report", "check", "draw", "draw_detections", "grid", "preview"]

_HOMES = {"Finding": "report", "Report": "report", "check": "checking", "preview": "previews"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
