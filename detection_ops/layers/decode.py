"""`DecodeExample`: the strict record reader as the first step of a pipeline."""

import dataclasses
from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.decoding import LabelMap, SampleReader
from detection_ops.decoding.label_map import as_label_map
from detection_ops.decoding.options import Options
from detection_ops.engine.lazy import EncodedMasks, LazyMasks
from detection_ops.engine.plan import Plan
from detection_ops.errors import did_you_mean
from detection_ops.layers import arguments, composer
from detection_ops.layers.arguments import optional
from detection_ops.layers.context import Context, Input
from detection_ops.layers.sample_layer import SampleLayer

_OPTIONS = [option.name for option in dataclasses.fields(Options)]
_OF_KERAS = ("name", "dtype", "trainable", "autocast")


class DecodeExample(SampleLayer, composer.Reader):
    """Turns a serialised `tf.train.Example` into a sample, or stops and names its error.

    Samples and decoded images pass through, so the same pipeline serves them too.

    Args:
        label_map: A path, a `decoding.LabelMap` or `{id: name}`. Without one the stored ids are
            used. A saved layer carries its contents.
        masks: Whether to read instance masks, stored as PNG files or as numbers.
        num_keypoints: How many keypoints each object has; 0 reads none. By default the label map's.
        frame: For `tf.train.SequenceExample` records, which frame to read: an index, or -1 for a
            random one in training and the first otherwise. `data.load` evaluates on all frames.
        **kwargs: Further features to read, what to do about errors, and limits: the attributes
            of `decoding.options.Options`.

    Example:
        >>> record = next(iter(tf.data.TFRecordDataset("train-00000-of-00001.tfrecord")))
        >>> sample = layers.DecodeExample("label_map.pbtxt")(record)
        >>> sample["image"].shape, sample["groundtruth_boxes"].shape[1]
        (TensorShape([320, 480, 3]), 4)
    """

    not_compiled = "XLA has no text and no codecs."

    def __init__(
        self,
        label_map: Any = None,
        masks: bool = False,
        num_keypoints: int | None = None,
        *,
        frame: int | None = None,
        **kwargs: Any,
    ) -> None:
        for name in kwargs.keys() - {*_OPTIONS, *_OF_KERAS}:
            raise ValueError(
                f"DecodeExample has no argument `{name}`.{did_you_mean(name, _OPTIONS)}"
            )
        options = {name: kwargs.pop(name) for name in _OPTIONS if name in kwargs}
        label_map = None if label_map is None else as_label_map(label_map)
        if num_keypoints is None:
            num_keypoints = label_map.num_keypoints if label_map else 0
        reader = SampleReader(label_map, masks, num_keypoints, **options)
        super().__init__(fields=reader.options.fields, **kwargs)
        self.reader = reader
        self.label_map: LabelMap | None = reader.label_map
        self.frame = optional(arguments.integer, frame, "frame", -1)
        for name in _OPTIONS:
            setattr(self, name, getattr(reader.options, name))

    @classmethod
    def argument_names(cls) -> list[str]:
        return ["label_map", "frame", *_OPTIONS]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"label_map": self.label_map and self.label_map.to_text()}

    def read(self, given: Input, context: Context) -> Plan:
        if getattr(given.value, "dtype", None) != tf.string:
            return composer.plan_from_input(given, context.table)
        frame = self.frame if given.frame is None else given.frame
        if given.frame is None and self.frame == -1:
            frame = 0
            if context.training:
                frame = context.integer(self.reader.count_frames(given.value, given.origin))
        parsed = given.parsed or self.reader.read(
            given.value, given.origin, frame=frame, terse=given.terse
        )
        image = dataclasses.replace(parsed.image, cache=given.cache)
        sample = {**parsed.fields, fields.IMAGE: image}
        plan = Plan.from_sample(sample, context.table, parsed.name, aligned=True)
        plan = plan.with_state(rows_vary=True)
        if parsed.masks is None:
            return plan
        source = EncodedMasks(parsed.masks, plan.size)
        return plan.with_fields({fields.MASKS: LazyMasks(source, plan.view, tf.range(plan.count))})
