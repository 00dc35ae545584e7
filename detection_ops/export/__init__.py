"""A pipeline, alone or with a detector, as a SavedModel, a LiteRT or an ONNX model."""

from detection_ops.export.lite import litert
from detection_ops.export.onnx_model import onnx
from detection_ops.export.parity import ParityReport as Report
from detection_ops.export.saved import saved_model
from detection_ops.export.tiling import Tiles

__all__ = ["Report", "Tiles", "litert", "onnx", "saved_model"]
