"""Decodes records to tensors, and reads label maps.

Names load on first use, so that reading a label map does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detection_ops.decoding.example_decoder import TfExampleDecoder
    from detection_ops.decoding.label_map import LabelMap
    from detection_ops.decoding.reader import SampleReader
    from detection_ops.decoding.sequence_decoder import TfSequenceExampleDecoder
    from detection_ops.decoding.validation.report import Finding

__all__ = ["Finding", "LabelMap", "SampleReader", "TfExampleDecoder", "TfSequenceExampleDecoder"]

_MODULES = {
    "Finding": "validation.report",
    "LabelMap": "label_map",
    "SampleReader": "reader",
    "TfExampleDecoder": "example_decoder",
    "TfSequenceExampleDecoder": "sequence_decoder",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
