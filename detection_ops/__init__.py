"""The input side of object detection for TensorFlow 2 and Keras 3.

Subpackages load on first use, so that importing this one does not import TensorFlow.
"""

import importlib
import sys
from types import ModuleType

__version__ = "0.2.0"
__all__ = [
    "audit",
    "callbacks",
    "config",
    "data",
    "datasets",
    "decoding",
    "evaluation",
    "export",
    "fields",
    "layers",
    "losses",
    "ops",
    "training",
]


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# keras.models.load_model finds only registered layers, and users expect this import to be enough.
if "keras" in sys.modules:
    importlib.import_module(f"{__name__}.losses")  # It imports the layers.
