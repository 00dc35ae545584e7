"""Runs tests under each renderer, also where the package itself would use only one."""

import functools

import numpy as np
import tensorflow as tf

from detection_ops.data import renderers
from detection_ops.engine.render import opencv
from detection_ops.engine.render import tensorflow as reference
from detection_ops.engine.render.opencv import calls
from detection_ops.layers import composer


def at_once(job, tensors):
    """`Job.one` without a graph, and without TensorFlow to fall back on."""
    ending, pixels = job._drawing.one(*(each.numpy() for each in tensors))
    assert ending == calls.DRAWN
    return tf.constant(np.array(pixels))


def use_in_layers(name, monkeypatch):
    if name == "opencv":
        one, process = opencv.Job.one, composer.process
        either = lambda *given: (at_once if tf.executing_eagerly() else one)(*given)  # noqa: E731
        monkeypatch.setattr(opencv.Job, "one", either)
        monkeypatch.setattr(
            composer, "process", functools.partial(process, renderer=opencv.OpenCV())
        )


def use_in_load(name, monkeypatch):
    monkeypatch.setattr(
        renderers, "chosen", lambda *_: opencv.OpenCV() if name == "opencv" else reference
    )
