"""What is scored against: the objects and the images of any source of `data.load`."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops import data, fields, layers
from detection_ops.data import sources
from detection_ops.engine import lazy
from detection_ops.errors import DataError
from detection_ops.evaluation import objects
from detection_ops.evaluation.objects import Annotated, Objects
from detection_ops.images import exif
from detection_ops.images.codecs import EncodedImage
from detection_ops.layers import composer

_BATCH = 64


class Stored(NamedTuple):
    """An image as training sees it: a JPEG `file` without an EXIF rotation, or else `pixels`."""

    file: bytes | None
    pixels: np.ndarray | None


class Truth:
    """A source as the first steps of `pipeline` read it, with its choice and numbering of classes.

    Attributes:
        images: Each element's objects.
    """

    def __init__(self, files: Any, pipeline: layers.Pipeline) -> None:
        self.entries, every = sources.entries(files), pipeline.flat_layers()
        self.reading = every[: len(composer.reading_steps(every, raw=True))]
        self._choosing: list[Any] = []
        for layer in every:
            if isinstance(layer, layers.RemapClasses):
                self._choosing.append(layer)
            elif isinstance(layer, layers.FilterObjects) and layer.probability == 1:
                chosen = {name: getattr(layer, name) for name in ("classes", "exclude_classes")}
                self._choosing.append(layers.FilterObjects(**chosen))
        self.images = list(self._read(self.reading, ()))
        if not any(len(image.objects) for image in self.images):
            raise DataError(f"{self.name}: the records hold no object to score against.")
        self._known: dict[tuple[str, int], list[Annotated] | None] = {}

    @property
    def name(self) -> str:
        first = self.entries[0]
        return first[0] if sources.is_paths(first) else getattr(first, "name", "The input")

    def with_extra(self, what: str, num_keypoints: int = 0) -> list[Annotated] | None:
        """`images` with "masks", "keypoints" or "oriented_boxes". Else None, with a warning."""
        if (what, num_keypoints) not in self._known:
            options = {"masks": what == "masks", "num_keypoints": num_keypoints}
            options["oriented_boxes"] = what == "oriented_boxes"
            reading = [_reconfigured(step, options) for step in self.reading]
            found, cause = [], "the source has none"
            try:
                found = list(self._read(reading, (what,)))
            except tf.errors.InvalidArgumentError as error:
                cause = error.message
            if not any(getattr(image.objects, what) is not None for image in found):
                what_for = f"{what}, {num_keypoints} per object," if num_keypoints else what
                warnings.warn(f"The detected {what_for} are not scored: {cause}", stacklevel=2)
                found = []
            self._known[what, num_keypoints] = found or None
        return self._known[what, num_keypoints]

    def stored(self, decode: bool) -> Iterator[Stored]:
        """Each image. With `decode` all come as pixels."""
        steps = [*self.reading, _KeepImage(decode), lambda x: (x["file"], x["pixels"])]
        for file, pixels in data.load(self.entries, steps, batch_size=1).as_numpy_iterator():
            yield Stored(file[0], None) if file[0] else Stored(None, pixels[0])

    def _read(self, reading: list[Any], extras: tuple[str, ...]) -> Iterator[Annotated]:
        # Nothing uses the pixels, so TensorFlow does not decode them.
        steps = [*reading, *self._choosing, lambda sample: _scored(sample, extras)]
        batches = data.load(self.entries, steps, batch_size=1 if "masks" in extras else _BATCH)
        for batch in batches.as_numpy_iterator():
            for index in range(len(batch["count"])):
                yield _annotated({key: value[index] for key, value in batch.items()})


def _reconfigured(step: Any, options: dict[str, Any]) -> Any:
    if not isinstance(step, layers.DecodeExample):
        return step
    config = step.get_config() | options
    if not options["num_keypoints"]:  # Their options would be refused without them.
        config["num_keypoints"] = step.num_keypoints
    return type(step).from_config(config)


def _scored(sample: dict[str, Any], extras: tuple[str, ...]) -> dict[str, Any]:
    """What is scored against. A sample of the user's own may have only boxes and classes."""
    if missing := [key for key in (fields.BOXES, fields.CLASSES) if key not in sample]:
        raise ValueError(
            f"To be scored against, a sample needs {missing[0]}. For other keys, pass a `pipeline` "
            f"that starts with ToSample. Received: the keys {sorted(sample)}"
        )
    zeros = tf.zeros_like(sample[fields.CLASSES])
    usual = dict.fromkeys((fields.AREA, fields.IS_CROWD, fields.DIFFICULT), zeros)
    usual |= dict.fromkeys((fields.SOURCE_ID, fields.FILENAME), tf.constant(""))
    usual[fields.ORIGINAL_SHAPE] = tf.shape(sample[fields.IMAGE])[:2]
    keys = [fields.BOXES, fields.CLASSES, *usual]
    keys += [fields.MASKS] * ("masks" in extras)
    keys += [fields.KEYPOINTS, fields.KEYPOINT_VISIBILITIES] * ("keypoints" in extras)
    keys += [fields.ORIENTED_BOXES] * ("oriented_boxes" in extras)
    given = usual | sample
    return {key: given[key] for key in keys if key in given} | {"count": tf.size(zeros)}


def _annotated(sample: dict[str, Any]) -> Annotated:
    height, width = sample[fields.ORIGINAL_SHAPE].tolist()
    own = {k: v[: sample["count"]] for k, v in sample.items() if k in fields.STANDARD}
    boxes = objects.pixel_boxes(own[fields.BOXES], (height, width))
    masks, points = own.get(fields.MASKS), own.get(fields.KEYPOINTS)
    if points is not None:
        visible = own.get(fields.KEYPOINT_VISIBILITIES, np.ones(points.shape[:2]))
        points = objects.keypoints_of(points, visible, (height, width))
    found = Objects(
        boxes, own[fields.CLASSES].astype(np.int64),
        areas=np.where(own[fields.AREA] > 0, own[fields.AREA], boxes[:, 2] * boxes[:, 3]),
        crowds=own[fields.IS_CROWD].astype(bool), difficult=own[fields.DIFFICULT].astype(bool),
        masks=None if masks is None else objects.encoded(_at_size(masks, height, width) > 0.5),
        keypoints=points,
        oriented_boxes=objects.corners_of(own.get(fields.ORIENTED_BOXES), (height, width)),
    )  # fmt: skip
    source_id, name = (_text(sample[key]) for key in (fields.SOURCE_ID, fields.FILENAME))
    return Annotated(source_id or name, name, (height, width), found)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _at_size(masks: np.ndarray, height: int, width: int) -> np.ndarray:
    for axis, size in ((1, height), (2, width)):
        if len(masks) and masks.shape[axis] != size:
            nearest = (np.arange(size) + 0.5) * masks.shape[axis] / size
            masks = masks.take(nearest.astype(int), axis)
    return masks


class _KeepImage(layers.SampleLayer):
    """Adds the fields of `Stored`, of which one is empty."""

    geometric = False

    def __init__(self, decode: bool) -> None:
        super().__init__()
        self.decode = decode

    def apply(self, plan: layers.Plan, context: layers.Context) -> layers.Plan:
        source = plan.image.source
        image = source.image if isinstance(source, lazy.Stored) else None

        def pixels() -> tuple[tf.Tensor, tf.Tensor]:
            drawn = plan.state.renderer.draw_image(plan.image)
            drawn = tf.saturate_cast(
                tf.round(drawn) if drawn.dtype.is_floating else drawn, tf.uint8
            )
            return tf.constant(""), tf.repeat(drawn, 3, 2) if drawn.shape[2] == 1 else drawn

        if self.decode or not isinstance(image, EncodedImage):
            file, drawn = pixels()
        else:
            as_it_is = image.is_jpeg & tf.equal(exif.orientation(image), 1)
            nothing = lambda: (image.data, tf.zeros([0, 0, 3], tf.uint8))  # noqa: E731
            file, drawn = tf.cond(as_it_is, nothing, pixels)
        return plan.with_fields({"file": file, "pixels": drawn})
