"""Runs tests under each renderer, also where the package itself would use only one."""

import functools

from detection_ops.data import renderers
from detection_ops.engine.render import opencv
from detection_ops.engine.render import tensorflow as reference
from detection_ops.layers import composer


def use_in_layers(name, monkeypatch):
    if name == "opencv":
        process = composer.process
        monkeypatch.setattr(
            composer, "process", functools.partial(process, renderer=opencv.OpenCV())
        )


def use_in_load(name, monkeypatch):
    monkeypatch.setattr(
        renderers, "choose", lambda *_: opencv.OpenCV() if name == "opencv" else reference
    )
