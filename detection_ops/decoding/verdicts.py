"""An earlier import path of `decoding.Finding`, which programs may still use."""

from detection_ops.decoding.validation.report import Finding

__all__ = ["Finding"]
