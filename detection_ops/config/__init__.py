"""Loads pipelines from text: our configs, and the Object Detection API's `pipeline.config`.

Only building layers imports TensorFlow; reading and translating a file does not.
"""

from detection_ops.config.document import ConfigWarning, ready_names
from detection_ops.config.loading import Config, load, migrate, to_text

__all__ = ["Config", "ConfigWarning", "load", "migrate", "ready_names", "to_text"]
