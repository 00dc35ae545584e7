"""Records to batches, as a `tf.data.Dataset`.

`count` does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from detection_ops.data.sources import Source, count

if TYPE_CHECKING:
    from detection_ops.data.loading import load
    from detection_ops.data.migrate import saved_step

__all__ = ["Source", "count", "load", "saved_step"]

_HOMES = {"load": "loading", "saved_step": "migrate"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
