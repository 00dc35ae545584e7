"""Keeps TensorFlow's logs and graph traces out of the terminal."""

import io
import logging
import os
import sys
import warnings

from detection_ops.errors import strip_op_names


def import_tensorflow() -> None:
    """Imports TensorFlow with its native logs turned off, unless TF_CPP_MIN_LOG_LEVEL=0."""
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # TensorFlow and libjpeg write some lines to descriptor 2 whatever the log level, so Python's
    # stderr moves to a descriptor of its own and number 2 goes nowhere.
    sys.stderr.flush()
    sys.stderr = io.TextIOWrapper(
        os.fdopen(os.dup(2), "wb"), sys.stderr.encoding, "backslashreplace", line_buffering=True
    )
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import tensorflow as tf

    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


def get_tensorflow_message(error: BaseException) -> str | None:
    """Returns the message of a failed TensorFlow op, or None for any other error."""
    tf = sys.modules.get("tensorflow")
    if tf is None or not isinstance(error, tf.errors.OpError):
        return None
    return strip_op_names(error.message)
