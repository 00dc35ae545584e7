"""A pipeline, alone or with a detector, as a SavedModel or a LiteRT model."""

from detection_ops.export.saved import saved_model

__all__ = ["saved_model"]
