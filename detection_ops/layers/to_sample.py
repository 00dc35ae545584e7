"""`ToSample`: reads a dict with other keys as the first step of a pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine import kinds, rows
from detection_ops.engine.lazy import EncodedMasks, LazyMasks
from detection_ops.engine.plan import Plan
from detection_ops.engine.render.tensorflow import binarize
from detection_ops.engine.view import to_float
from detection_ops.images.masks import decode_png
from detection_ops.layers import arguments, composer, mistakes
from detection_ops.layers.base import as_tensor, to_dense
from detection_ops.layers.context import Context, Input
from detection_ops.layers.sample_layer import SampleLayer
from detection_ops.ops import boxes as box_ops


class ToSample(SampleLayer, composer.Reader):
    """Makes a sample of a dict with other keys, such as one of TFDS or Hugging Face.

    Each key may be nested, as in "objects/bbox". Other keys are left out. Boxes are clipped to the
    image; one that is reversed, not finite or wholly outside is an error. Rows of class -1 are
    padding, and are dropped.

    Args:
        box_format: The format of the boxes: one of Keras's nine, such as "xywh" or "rel_yxyx".
        image: The key of the image: `[H, W, C]`, `[H, W]` or the bytes of an image file.
        boxes: The key of the boxes, `[N, 4]`.
        classes: The key of the classes, `[N]` integers.
        first_class: The lowest class, which becomes id 1.
        masks: The key of instance masks: `[N, H, W]`, or `[N]` PNG files of the image's size.
        keypoints: The key of keypoints, in the units and axis order of `box_format`: `[N, K, 2]`,
            or with COCO's visibility after each point `[N, K, 3]` or `[N, 3 * K]`.
        crowds: The key of the flags that mark crowd regions, `[N]`.
        filename: The key of the image's name, which errors then show.
        source_id: The key of the image's id.
        keep: Further keys to pass on as they are. Name a per-object one in `fields` too.

    Example:
        >>> objects = {"bbox": [[0, 5, 10, 10]], "id": [0]}
        >>> theirs = {"image": tf.zeros([20, 40, 3]), "objects": objects}
        >>> sample = layers.ToSample("xywh", boxes="objects/bbox", classes="objects/id")(theirs)
        >>> sample["groundtruth_boxes"].numpy().tolist(), int(sample["groundtruth_classes"][0])
        ([[0.25, 0.0, 0.75, 0.25]], 1)
    """

    not_compiled = "It raises errors about its input, which XLA cannot."

    def __init__(
        self,
        box_format: str,
        *,
        image: str = "image",
        boxes: str = "boxes",
        classes: str = "labels",
        first_class: int = 0,
        masks: str | None = None,
        keypoints: str | None = None,
        crowds: str | None = None,
        filename: str | None = None,
        source_id: str | None = None,
        keep: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.box_format = arguments.one_of(box_format, "box_format", box_ops.FORMATS)
        self.first_class = arguments.integer(first_class, "first_class", 0)
        self.image, self.boxes, self.classes = image, boxes, classes
        self.masks, self.keypoints, self.crowds = masks, keypoints, crowds
        self.filename, self.source_id = filename, source_id
        self.keep = (keep,) if isinstance(keep, str) else tuple(keep)
        for name in ("image", "boxes", "classes", "masks", "keypoints", "crowds", "filename"):
            if not isinstance(key := getattr(self, name), str | None):
                raise arguments.refuse(name, "a key of the dict", key)

    def specs(self) -> dict[str, tf.TensorSpec | None]:
        """Returns the keys that it reads, with the specs that some of them give to Python lists."""
        named = (self.masks, self.keypoints, self.crowds, self.filename, self.source_id, *self.keep)
        return {
            **dict.fromkeys([self.image, *filter(None, named)]),
            self.boxes: tf.TensorSpec([None, 4]),
            self.classes: tf.TensorSpec([None], tf.int64),
        }

    @property
    def image_key(self) -> str:  # type: ignore[override]
        return self.image

    def select(self, x: Any) -> Any:
        if not isinstance(x, Mapping):
            return x
        return {key: _find(x, key) for key in self.specs()}

    def read(self, given: Input, context: Context) -> Plan:
        if not isinstance(given.value, Mapping):
            return composer.plan_from_input(given, context.table)
        inputs = {key: to_dense(as_tensor(x)) for key, x in self.select(given.value).items()}
        image = inputs[self.image]
        if image.shape.rank == 2 or image.shape[2:] == [1]:
            image = tf.repeat(image[..., None] if image.shape.rank == 2 else image, 3, 2)
            image.set_shape([None, None, 3])
        names = {fields.FILENAME: self.filename, fields.SOURCE_ID: self.source_id}
        sample = {ours: asserts.join(inputs[key]) for ours, key in names.items() if key}
        given = given._replace(value={fields.IMAGE: image, **sample})
        plan = composer.plan_from_input(given, context.table)

        size = {"height": plan.size[0], "width": plan.size[1]}
        classes = tf.cast(tf.reshape(inputs[self.classes], [-1]), tf.int64)
        boxes = tf.reshape(to_float(inputs[self.boxes]), [-1, 4])
        boxes = box_ops.convert_format(boxes, self.box_format, "rel_yxyx", **size)
        sample |= {key: inputs[key] for key in self.keep}
        sample |= {fields.BOXES: boxes, fields.CLASSES: classes, fields.ORIGINAL_SHAPE: plan.size}
        if self.crowds:
            sample[fields.IS_CROWD] = tf.cast(tf.reshape(inputs[self.crowds], [-1]), tf.bool)
        if self.keypoints:
            sample |= self._read_keypoints(to_float(inputs[self.keypoints]), size)
        masks = inputs[self.masks] if self.masks else None
        if masks is not None:
            sample[fields.MASKS] = masks if masks.dtype == tf.string else binarize(masks)
        sample = rows.align(sample, context.table, plan.name)
        return self._add_objects(plan, sample, context, given.padded)

    def _add_objects(
        self, plan: Plan, sample: dict[str, Any], context: Context, padded: bool
    ) -> Plan:
        boxes, classes = sample[fields.BOXES], sample[fields.CLASSES]
        start, end = tf.split(boxes, 2, 1)
        is_box = tf.reduce_all((start <= end) & (start <= 1) & (end >= 0) & (end < float("inf")), 1)
        real = tf.not_equal(classes, -1)
        if padded:
            real &= tf.range(tf.size(real)) < rows.count_unpadded(boxes, classes)
        wrong = real & ~(is_box & (classes >= self.first_class))

        def message() -> tf.Tensor:
            at = tf.argmax(wrong)
            of_box = (
                f"a box that is reversed, not finite or outside the image when it is read as "
                f'"{self.box_format}". Check `box_format`.'
            )
            of_class = asserts.join(
                "class ", classes[at], f", below first_class={self.first_class}."
            )
            cause = tf.where(is_box[at], of_class, of_box)
            return asserts.join(plan.name(), ": object ", at, " has ", cause)

        boxes = tf.clip_by_value(asserts.require(~tf.reduce_any(wrong), message, boxes), 0.0, 1.0)
        sample = {
            fields.WEIGHTS: tf.ones_like(boxes[:, 0]),
            fields.IS_CROWD: tf.zeros_like(real),
            fields.AREA: box_ops.area(boxes) * tf.reduce_prod(to_float(plan.size)),
            **sample,
            fields.BOXES: boxes,
            fields.CLASSES: classes + (1 - self.first_class),
        }
        canvas, files = plan.image.view, sample.get(fields.MASKS)
        if files is not None and files.dtype == tf.string:
            source = EncodedMasks(lambda row: self._decode_mask(files[row], plan), plan.size)
            sample[fields.MASKS] = LazyMasks(source, canvas, tf.range(tf.size(files)))
        for key, value in sample.items():
            if tf.is_tensor(value):
                sample[key] = kinds.get(key, context.table).wrap(value, canvas)
        return plan.with_fields(sample).keep(real)

    def _decode_mask(self, file: tf.Tensor, plan: Plan) -> tf.Tensor:
        mask = decode_png(file)
        text = lambda: asserts.join(plan.name(), ": a mask is not of the image's size.")  # noqa: E731
        return asserts.require(tf.reduce_all(tf.equal(tf.shape(mask), plan.size)), text, mask)

    def _read_keypoints(self, given: tf.Tensor, size: dict[str, Any]) -> dict[str, tf.Tensor]:
        if given.shape.rank == 2:
            given = tf.reshape(given, [tf.shape(given)[0], tf.shape(given)[1] // 3, 3])
        if given.shape.rank != 3:
            raise arguments.refuse("keypoints", "[N, K, 2], [N, K, 3] or [N, 3 * K]", given.shape)
        points = tf.ensure_shape(given[..., :2], [None, None, 2])
        points = box_ops.convert_points(points, self.box_format, "rel_yxyx", **size)
        checked = mistakes.check_coordinates({fields.KEYPOINTS: points}, fields.STANDARD)
        points = checked[fields.KEYPOINTS]
        visible = tf.reduce_all(given[..., 2:] > 0, 2) & tf.reduce_all(abs(points - 0.5) <= 0.5, 2)
        return {
            fields.KEYPOINTS: tf.where(visible[..., None], points, float("nan")),
            fields.KEYPOINT_VISIBILITIES: visible,
        }


def _find(element: Any, key: str) -> Any:
    """Returns the value under a nested key. A list of dicts counts as a dict of lists."""
    if isinstance(element, list):
        return [_find(each, key) for each in element]
    if isinstance(element, Mapping):
        outer, _, inner = key.partition("/")
        if key in element:
            return element[key]
        if inner and outer in element:
            return _find(element[outer], inner)
    found = f"the keys {sorted(element)}" if isinstance(element, Mapping) else "no dict there"
    raise ValueError(
        f'ToSample needs the key "{key}". Name yours in its arguments. Received: {found}'
    )
