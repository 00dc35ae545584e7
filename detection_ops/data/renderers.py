"""Chooses the renderer for `load`."""

import warnings

from detection_ops.engine.render import Renderer
from detection_ops.engine.render import tensorflow as reference
from detection_ops.layers import arguments


def choose(name: str, training: bool, service: str | None = None) -> Renderer:
    """The renderer for `load`'s arguments."""
    name = arguments.one_of(name, "renderer", ("auto", "opencv", "tensorflow"))
    if name == "opencv" and service is not None:
        raise ValueError(
            "The workers of `service` run only TensorFlow. Leave out one of the two arguments. "
            f"Received: renderer={name!r}, {service=}"
        )
    if name == "tensorflow" or (name == "auto" and (service is not None or not training)):
        return reference
    try:
        from detection_ops.engine.render.opencv import OpenCV
    except (ImportError, AttributeError) as error:  # Several packages install `cv2`.
        problem = (
            f"OpenCV 4.11 or later cannot be imported ({error}). Uninstall all opencv packages, "
            'and run "pip install opencv-python-headless".'
        )
        if name == "opencv":
            raise ImportError(problem) from error
        warnings.warn(f"{problem} Until then TensorFlow draws, more slowly.", stacklevel=4)
        return reference
    return OpenCV()
