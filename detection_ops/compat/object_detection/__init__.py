"""The input side of the TensorFlow Object Detection API, under its own module names.

Replace `object_detection.` with `detection_ops.compat.object_detection.` in your imports.
"""

import importlib.abc
import sys
from typing import Any

_REPLACEMENTS = {
    "builders": "detection_ops.data.load for datasets, and KerasHub's detectors for models",
    "core.post_processing": "detection_ops.ops.non_max_suppression",
    "core.preprocessor": "detection_ops.layers.Pipeline",
    "core.box_list": "the box functions of detection_ops.ops",
    "dataset_tools": "detection_ops.datasets.convert",
    "eval_util": "detection_ops.evaluation.evaluate",
    "export": "detection_ops.export.saved_model and detection_ops.export.litert",
    "inference": 'the command "detection-ops predict"',
    "inputs": "detection_ops.config.load(path).dataset(train_input=True)",
    "metrics": "detection_ops.evaluation.evaluate",
    "model": "Keras's fit, on the batches of detection_ops.data.load",
    "protos": "detection_ops.config.load",
    "utils.config_util": "detection_ops.config.load",
    "utils.np_box": "the box functions of detection_ops.ops",
    "utils.object_detection_evaluation": "detection_ops.evaluation.evaluate",
}
"""By the start of a module's name."""


class _MissingModuleFinder(importlib.abc.MetaPathFinder):
    """Names the replacement of a missing module. It runs after Python's own finders."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        if (name := fullname.removeprefix(f"{__name__}.")) == fullname:
            return
        found = (new for old, new in _REPLACEMENTS.items() if name.startswith(old))
        instead = next(map("Use {}".format, found), "docs/migration.md lists all that it has")
        raise ModuleNotFoundError(f"detection_ops has no object_detection.{name}. {instead}.")


sys.meta_path.append(_MissingModuleFinder())
