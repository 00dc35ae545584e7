"""Runs a pipeline as a served model does: on pixels, files or records, without annotations."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields, layers
from detection_ops.decoding import SampleReader
from detection_ops.decoding.options import Options
from detection_ops.engine import batching
from detection_ops.engine.kinds import Sample
from detection_ops.engine.plan import Plan
from detection_ops.errors import UsageError
from detection_ops.export.metadata import ExportMetadata
from detection_ops.images import codecs, exif
from detection_ops.layers import composer
from detection_ops.layers.context import Context, Input

_LEAVE_THE_IMAGE_ALONE = (
    layers.DecodeExample,
    layers.PadObjects,
    layers.FilterObjects,
    layers.RemapClasses,
    layers.DownsampleMasks,
)


def as_pipeline(pipeline: Any) -> layers.Pipeline:
    if isinstance(pipeline, layers.Pipeline):
        return pipeline
    if isinstance(pipeline, layers.SampleLayer):
        return layers.Pipeline([pipeline])
    raise UsageError(
        "`pipeline` must be a layers.Pipeline, such as config.load(path).pipeline. "
        f"Received: pipeline={pipeline!r}"
    )


def strip_targets(pipeline: layers.Pipeline) -> layers.Pipeline:
    """Returns the pipeline without `ToKerasTargets`, so that it gives samples."""
    every = pipeline.flat_layers()
    kept = list(itertools.takewhile(lambda x: not isinstance(x, layers.ToKerasTargets), every))
    if later := every[len(kept) + 1 :]:
        raise UsageError(
            f"{step_name(later[0])} follows ToKerasTargets, where only training can run it. Move "
            "it ahead of ToKerasTargets if it changes the image, or pass a pipeline without it."
        )
    return layers.Pipeline(kept, fields=pipeline.field_table().values())


def step_name(step: Any) -> str:
    return getattr(step, "__name__", type(step).__name__)


def select_outputs(batch: Sample) -> Sample:
    """Returns the outputs of an export without a model."""
    return {key: batch[key] for key in (fields.IMAGE, fields.TRUE_SHAPE, fields.TRANSFORM)}


def make_annotations(boxes: Any = ()) -> Sample:
    """Makes the usual annotations for `boxes`, because a user's own step may expect them."""
    boxes = tf.reshape(tf.constant(boxes, tf.float32), [-1, 4])
    ones = tf.ones(boxes.shape[:1])
    return {
        fields.BOXES: boxes,
        fields.CLASSES: tf.cast(ones, tf.int64),
        fields.WEIGHTS: ones,
        fields.AREA: ones,
        fields.IS_CROWD: ones < 0,
    }


class Preprocessor:
    """Makes a model's batch from pixels, image files or records.

    Each method returns a batch with the keys of `select_outputs` and the original image's shape.
    `steps` work on one image and may change it; `batch_steps` follow them. 16-bit files are
    scaled by the `bit_depth` of `label_map`, or else of the pipeline's, as `convert` scaled them.
    """

    def __init__(self, pipeline: layers.Pipeline, label_map: Any = None) -> None:
        self.pipeline = strip_targets(pipeline)
        head, self.batch_steps = self.pipeline.split()
        later = head.layers[len(composer.reading_steps(head.layers)) :]
        self.steps = [step for step in later if not isinstance(step, _LEAVE_THE_IMAGE_ALONE)]
        self._table = pipeline.field_table()
        self.decoder = next((x for x in head.layers if isinstance(x, layers.DecodeExample)), None)
        self._options = self.decoder.reader.options if self.decoder else Options()
        self.max_pixels = self._options.max_pixels
        self.metadata = ExportMetadata.from_pipeline(pipeline, label_map)
        self.bit_depth = self.metadata.bit_depth

    def pixels(self, images: tf.Tensor) -> Sample:
        """Preprocesses uint8 `[B, H, W, 3]` images."""
        return self._map(
            lambda image, name: Plan.from_sample({fields.IMAGE: image}, name=name), images
        )

    def files(self, files: tf.Tensor, upright: bool) -> Sample:
        """Preprocesses `[B]` image files. `upright` applies their EXIF orientation."""

        def begin(data: tf.Tensor, name: asserts.Text) -> Plan:
            image = codecs.inspect(data, name, max_pixels=self.max_pixels, use_tensorflow_io=False)
            scaled = codecs.scale_bit_depth(image, self.bit_depth)
            plan = Plan.from_sample({fields.IMAGE: scaled}, name=name)
            return plan.apply_orientation(exif.orientation(image)) if upright else plan

        return self._map(begin, files)

    def records(self, records: tf.Tensor) -> Sample:
        """Preprocesses `[B]` serialised records, and ignores their annotations."""
        reader = SampleReader(
            max_pixels=self.max_pixels,
            max_record_bytes=self._options.max_record_bytes,
            use_tensorflow_io=False,
        )
        frame = getattr(self.decoder, "frame", None)

        def begin(record: tf.Tensor, name: asserts.Text) -> Plan:
            image = reader.read_image(record, name, frame=frame and max(frame, 0))
            image = codecs.scale_bit_depth(image, self.bit_depth)
            return Plan.from_sample({fields.IMAGE: image}, name=name)

        return self._map(begin, records)

    def single_image(self, image: tf.Tensor, steps: int | None = None) -> Sample:
        """Preprocesses one uint8 `[H, W, 3]` without a loop, optionally by the first `steps`."""
        chosen = [*self.steps, *self.batch_steps][:steps]
        sample = self._run(Plan.from_sample({fields.IMAGE: image}), chosen[: len(self.steps)])
        batch = {key: value[None] for key, value in sample.items()}
        return _run_batch_steps(batch, chosen[len(self.steps) :])

    def _map(self, begin: Callable[[tf.Tensor, asserts.Text], Plan], batch: tf.Tensor) -> Sample:
        def preprocess(element: tuple[tf.Tensor, tf.Tensor]) -> Sample:
            name = lambda: asserts.join("input_tensor[", element[1], "]")  # noqa: E731
            return self._run(begin(element[0], name), self.steps)

        elements = (batch, tf.range(tf.shape(batch)[0]))
        samples = batching.map_padded(preprocess, elements, self._table)
        return _run_batch_steps(samples, self.batch_steps)

    def _run(self, plan: Plan, steps: Sequence[Any]) -> Sample:
        source = plan.size
        plan = plan.replace(table=self._table).with_fields({fields.ORIGINAL_SHAPE: source})
        if not all(isinstance(step, layers.SampleLayer) for step in steps):
            plan = plan.with_fields(make_annotations())
        context = Context(False, None, self._table, lambda _: Input({}))
        for step in steps:
            try:
                plan = composer.run(composer.as_steps([step]), plan, context)
            except KeyError as error:
                raise UsageError(
                    f"{step_name(step)} needs {error} in the sample, but an export is given images "
                    "alone. Make the step do without it, or export a pipeline without the step."
                ) from error
            except (AttributeError, TypeError, ValueError) as error:
                hint = " It is given a sample; wrap a step for images in PixelsOnly."
                hint = "" if isinstance(step, layers.SampleLayer) else hint
                raise UsageError(f"{step_name(step)} cannot be exported.{hint} {error}") from error
        sample = plan.render()
        return {
            fields.IMAGE: sample[fields.IMAGE],
            fields.TRUE_SHAPE: sample.get(fields.TRUE_SHAPE, tf.shape(sample[fields.IMAGE])),
            fields.TRANSFORM: plan.matrix(),
            fields.ORIGINAL_SHAPE: source,
        }


def _run_batch_steps(batch: Sample, steps: Sequence[Any]) -> Sample:
    if not steps:
        return batch
    changed = layers.Pipeline(steps)(batch)
    if not batching.is_sample(changed):
        raise UsageError(
            f"The pipeline must give a sample, but {step_name(steps[-1])} returns "
            f"{type(changed).__name__}. Export a pipeline without it."
        )
    return {key: changed.get(key, value) for key, value in batch.items()}
