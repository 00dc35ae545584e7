"""`Plan`: a sample whose annotations are up to date and whose pixels are not yet drawn."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat, asserts, fields
from detection_ops.engine import kinds, moves, rows
from detection_ops.engine.color import ColorTransform
from detection_ops.engine.kinds import Sample
from detection_ops.engine.lazy import MEAN, DenseMasks, Lazy, LazyImage, LazyMasks
from detection_ops.engine.render import Canvas
from detection_ops.engine.render.tensorflow import masks_to_boxes
from detection_ops.engine.state import State, infer_mask_stride, make_namer
from detection_ops.engine.view import Sampling, View, cond, image_size, to_float
from detection_ops.fields import STANDARD, Table
from detection_ops.images.orientation import TURNS, UPRIGHT

Fill = float | Sequence[float] | str


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A sample inside a pipeline. A layer's `apply` takes a plan and returns one.

    Its annotations are up to date, and its pixels are only described. Every method returns a new
    plan. `size`, `fields`, `place`, `flip`, `transpose`, `warp`, `keep`, `with_fields` and
    `map_image` are public; the rest may change between releases.

    Example:
        >>> class TopHalf(layers.SampleLayer):
        ...     def apply(self, plan: layers.Plan, context: layers.Context) -> layers.Plan:
        ...         return plan.place(plan.size // [2, 1])
        >>> sample = {"image": tf.zeros([40, 60, 3]), "groundtruth_boxes": [[0.0, 0.0, 0.25, 1.0]]}
        >>> TopHalf()(sample)["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.0, 0.5, 1.0]]
    """

    values: Sample  # Every field on the current canvas; images and masks are lazy.
    table: Table
    view: View  # The moves since the last warp or render. Its visible part is the content.
    transform: tf.Tensor | None  # The moves before `view`, if there were any.
    source_size: tf.Tensor | None  # The image's size before any move, if that is known.
    name: asserts.Text  # Names the sample in an error.
    state: State

    @classmethod
    def from_sample(
        cls,
        sample: Mapping[str, Any],
        table: Table = STANDARD,
        name: asserts.Text | None = None,
        aligned: bool = False,
        padded: bool = False,
    ) -> "Plan":
        """Starts a plan from a sample.

        The sample's `image` is `[H, W, C]` or an `EncodedImage`. `aligned` promises that all
        per-object fields have the same rows, and saves checking it. If it is `padded`, rows of
        zeros at the end are no objects.
        """
        rest = dict(sample)
        image = LazyImage.wrap(rest.pop(fields.IMAGE))
        view, name = image.view, name or make_namer(rest)
        if fields.TRUE_SHAPE in rest:
            view = View(view.size, to_float(rest[fields.TRUE_SHAPE][:2]) * [[0.0], [1.0]])
        rest = rest if aligned else rows.align(rest, table, name)
        if padded and fields.BOXES in rest and fields.NUM_BOXES not in rest:
            count = rows.count_unpadded(rest[fields.BOXES], rest.get(fields.CLASSES))
            rest[fields.NUM_BOXES] = count
        rest, min_rows = rows.strip_padding(rest, table)
        values = {key: kinds.get(key, table).wrap(v, image.view) for key, v in rest.items()}
        state = State(min_rows=min_rows, gives_fractions=fields.VISIBLE_SHARE in rest)
        for value in values.values():
            if isinstance(value, LazyMasks) and isinstance(value.source, DenseMasks):
                state = state._replace(mask_stride=infer_mask_stride(value.source))
        transform = rest.get(fields.TRANSFORM)
        if transform is not None and fields.MASKS in rest:
            slanted = tf.reduce_any(tf.abs(transform[:2, 0] * transform[:2, 1]) > 1e-9)
            state = state._replace(boxes_from_masks=slanted)
        source_size = view.size if transform is None else None
        return cls(values | {fields.IMAGE: image}, table, view, transform, source_size, name, state)

    def replace(self, **changes: Any) -> "Plan":
        return dataclasses.replace(self, **changes)

    def with_state(self, **changes: Any) -> "Plan":
        return self.replace(state=self.state._replace(**changes))

    @property
    def size(self) -> tf.Tensor:
        """The canvas, int32 `(height, width)`."""
        return self.view.size

    @property
    def fields(self) -> Sample:
        """Everything in the sample but its pixels and masks, on the current canvas."""
        return {key: value for key, value in self.values.items() if not isinstance(value, Lazy)}

    @property
    def masks(self) -> dict[str, LazyMasks]:
        return {key: value for key, value in self.values.items() if isinstance(value, LazyMasks)}

    @property
    def image(self) -> LazyImage:
        return self.values[fields.IMAGE]

    @property
    def count(self) -> tf.Tensor:
        """The number of objects."""
        for key in rows.object_keys(self.fields, self.table):
            return tf.shape(self.values[key])[0]
        return next((tf.size(masks.rows) for masks in self.masks.values()), tf.constant(0))

    def with_fields(self, changed: Mapping[str, Any]) -> "Plan":
        """Adds or replaces the fields in the dict `changed`."""
        return self.replace(values=self.values | dict(changed))

    def keep(self, kept: tf.Tensor) -> "Plan":
        """Drops the objects where `kept`, a bool `[N]`, is false, from every field."""
        return self._take(*self._find_rows(kept))

    def _find_rows(self, kept: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        if _tf_compat.is_compiling():
            return rows.order_kept_first(kept, self.values)
        return rows.true_indices(kept), None

    def _take(self, indices: tf.Tensor, count: tf.Tensor | None) -> "Plan":
        taken = {key: kinds.get(key, self.table).take(v, indices) for key, v in self.values.items()}
        taken |= {} if count is None else {fields.NUM_BOXES: count}
        return self.with_fields(taken).with_state(rows_vary=True)

    def place(
        self,
        size: Any = None,
        *,
        resize: Any = None,
        offset: Any = None,
        fill: Fill = 0,
        min_visible: float | tf.Tensor = 0.0,
        clip: bool = True,
        sampling: Sampling | None = None,
        cuts: bool = True,
        pads: bool = True,
        also_drop: tf.Tensor | None = None,
    ) -> "Plan":
        """Resizes, crops and pads in one step. Sizes and offsets are `(y, x)` in pixels.

        Args:
            size: The new canvas; by default the size of the resized image.
            resize: The size that the image is stretched to.
            offset: Where its top-left corner goes on the canvas. Negative values crop.
            fill: The padding: a value, one for each channel, or "mean".
            min_visible: Objects with less than this fraction of their box left are dropped.
            clip: Whether boxes and points are confined to the canvas.
            sampling: The interpolation of the resize.
            cuts: False promises that nothing leaves the canvas, which saves work.
            pads: False promises that the image covers the canvas, which saves work.
            also_drop: Bool `[N]`, objects to drop however much of them is visible.
        """
        step = (
            View.from_size(self.size) if resize is None else self.view.resize_step(resize, sampling)
        )
        if size is None and offset is None:
            return self.move(step)
        if offset is not None:
            offset = tf.round(to_float(offset if tf.is_tensor(offset) else _to_pair(offset)))
        step = View.from_size(
            step.size if size is None else size,
            scale=step.scale, offset=offset, sampling=step.sampling, cuts=cuts, pads=pads,
        )  # fmt: skip
        if also_drop is not None:
            min_visible = tf.where(also_drop, 2.0, min_visible)
        return self.move(step, fill=fill, min_visible=min_visible, clip=clip)

    def flip(self, *, y: Any = False, x: Any = False) -> "Plan":
        """Mirrors along `y` and `x` where that flag, a bool or a scalar tensor, is true."""
        flags = to_float(tf.stack([y, x]))
        offset = flags * to_float(self.size)
        return self.move(View.from_size(self.size, scale=1 - 2 * flags, offset=offset, flips=True))

    def transpose(self, swapped: Any = True) -> "Plan":
        """Swaps y and x if `swapped`, a bool or a scalar tensor, is true."""
        known = tf.get_static_value(self.size)
        square = known is not None and known[0] == known[1]
        size = self.size if square else tf.where(swapped, tf.reverse(self.size, [0]), self.size)
        return self.move(View.from_size(size, swapped=tf.convert_to_tensor(swapped), flips=True))

    def apply_orientation(self, orientation: Any) -> "Plan":
        """Turns a new plan's image as its EXIF orientation says. The result is the new source."""
        turns = [TURNS.get(number, UPRIGHT) for number in range(9)]
        swapped, x, y = tf.unstack(tf.gather(turns, orientation))
        turned = self.transpose(swapped).flip(y=y, x=x)
        return turned.replace(view=View.from_size(turned.size))

    def move(
        self, step: View, *, fill: Fill = 0, min_visible: Any = 0.0, clip: bool = True
    ) -> "Plan":
        """Applies any axis-aligned step."""
        place = moves.Placement(step, self.size, _to_fill(fill), clip)
        return self.replace(view=place.view(self.view))._move_and_filter(place, min_visible)

    def warp(
        self, matrix: Any, size: Any = None, *, fill: Fill = 0, min_visible: Any = 0.0
    ) -> "Plan":
        """Applies any affine `matrix`, which is `[3, 3]` and acts on `(x, y, 1)` in pixels.

        `size`, `fill` and `min_visible` are as for `place`.
        """
        matrix = to_float(matrix)
        warp = moves.Warp(matrix, self.size, self.size if size is None else size, _to_fill(fill))
        content = warp.boxes(tf.reshape(self.view.visible / to_float(self.size), [4]))
        visible = tf.reshape(content, [2, 2]) * to_float(warp.canvas.size)
        view = dataclasses.replace(warp.canvas, visible=visible)
        plan = self.replace(view=view, transform=matrix @ self.matrix())
        return plan.with_state(boxes_from_masks=True)._move_and_filter(warp, min_visible)

    def apply_move(self, step: moves.Move) -> tuple["Plan", tf.Tensor | None]:
        """Moves and clips every field. Also returns the visible fraction of each object."""
        values, left = kinds.move(self.values, self.table, step), None
        if fields.BOXES in values:
            left = step.visible_fraction(self.values[fields.BOXES], values[fields.BOXES])
        for key in self.values if left is not None else ():
            fitted, left = kinds.get(key, self.table).refit(self.values, values, step, left)
            values |= fitted
        for key in self.values:
            values |= kinds.get(key, self.table).clip(values, step, left)
        if left is not None:
            values[fields.VISIBLE_SHARE] = left * values.get(fields.VISIBLE_SHARE, 1.0)
        return self.replace(values=values), left

    def _move_and_filter(self, step: moves.Move, min_visible: Any) -> "Plan":
        """Applies `step`, and drops the objects that it hides."""
        plan, left = self.apply_move(step)
        if left is None:
            return plan
        indices, count = self._find_rows((left > 0) & (left >= min_visible - 1e-5))
        plan = plan._take(indices, count)
        if self.state.boxes_from_masks is False or fields.MASKS not in self.masks:
            return plan
        earlier = self.masks[fields.MASKS].take(indices)
        was_cut, boxes = tf.gather(left < 1, indices), plan.values[fields.BOXES]

        def fit_to_masks() -> tuple[tf.Tensor, tf.Tensor]:
            draw = self.state.renderer.draw_masks
            tight, found = masks_to_boxes(draw(plan.masks[fields.MASKS]))
            # An object that never had a mask keeps its box; one that lost it is dropped.
            empty = (
                rows.true_indices(~found & was_cut) if count is None else tf.range(tf.size(found))
            )
            _, had = masks_to_boxes(draw(earlier.take(empty)))
            stays = tf.tensor_scatter_nd_update(tf.ones_like(found), empty[:, None], ~had)
            return tf.where(found[:, None], tight, boxes), stays | found | ~was_cut

        unchanged = boxes, tf.ones_like(was_cut)
        fitted, stays = cond(self.state.boxes_from_masks, fit_to_masks, lambda: unchanged)
        return plan.with_fields({fields.BOXES: fitted}).keep(stays)

    def recolor(self, step: ColorTransform, dtype: tf.DType | None = None) -> "Plan":
        """Transforms the colors. Without `dtype`, 8-bit and 16-bit images keep their range."""
        if dtype is None:
            dtype = self.image.dtype
            step = step.clip_to(dtype)
        return self.with_fields({fields.IMAGE: self.image.recolor(step, dtype)})

    def map_image(self, change: Callable[[tf.Tensor], tf.Tensor]) -> "Plan":
        """Renders the image and replaces it by `change(image)`, which must keep its size."""
        image = tf.convert_to_tensor(self.state.renderer.map_image(self.image, change))
        message = lambda: asserts.join(  # noqa: E731
            self.name(), ": a step on the pixels alone changed the image's size, which would "
            "leave the annotations behind. Use a geometric layer for that.",
        )  # fmt: skip
        is_same_size = tf.reduce_all(tf.equal(image_size(image), self.size))
        size = asserts.require(is_same_size, message, self.size)
        image = tf.reshape(image, tf.concat([size, [image.shape[-1]]], 0))
        return self.with_fields({fields.IMAGE: LazyImage.wrap(image, View.from_size(self.size))})

    def blur(self, sigma: tf.Tensor) -> "Plan":
        """Blurs the image with a Gaussian of `sigma` pixels, which may be 0."""
        return self.with_fields({fields.IMAGE: self.state.renderer.blur(self.image, sigma)})

    def matrix(self) -> tf.Tensor:
        """Returns all moves so far as one float32 `[3, 3]` matrix on `(x, y, 1)`."""
        own = self.view.matrix()
        if self.transform is None:
            return own
        return tf.reduce_sum(own[:, :, None] * to_float(self.transform), 1)

    def render(self, canvas: Canvas | None = None, *, pad_masks: bool = True) -> Sample:
        """Draws the pixels and returns the sample.

        With `pad_masks=False`, the caller pads the rows of the masks. If `canvas` is given, it
        draws everything that no other field depends on, in place of the plan's renderer.
        """
        state, sample = self.state, self.fields
        canvas = canvas or state.renderer
        of_masks = canvas if state.boxes_from_masks is False else state.renderer
        images = {key: v for key, v in self.values.items() if isinstance(v, LazyImage)}
        sample |= {key: canvas.draw_image(image) for key, image in images.items()}
        masks = {key: of_masks.draw_masks(self._downsample(own)) for key, own in self.masks.items()}
        if not state.gives_fractions:
            sample.pop(fields.VISIBLE_SHARE, None)
        if state.geometric:
            if self.source_size is not None:
                sample.setdefault(fields.ORIGINAL_SHAPE, self.source_size)
            sample[fields.TRANSFORM] = self.matrix()
            sample[fields.TRUE_SHAPE] = tf.concat([self.view.bounds[1], [self.image.channels]], 0)
            if fields.MASKS in masks and fields.BOXES in sample:
                sample[fields.BOXES] = self._fit_boxes(masks[fields.MASKS])
        return self._pad_objects(sample, masks, pad_masks)

    def _pad_objects(self, sample: Sample, masks: Sample, pad_masks: bool) -> Sample:
        state = self.state
        if _tf_compat.is_compiling() and (fields.NUM_BOXES in sample or state.max_objects):
            counted = {fields.NUM_BOXES: self.count} | sample | masks
            return rows.pad_for_xla(counted, self.table, state.max_objects)
        if state.max_objects is None and state.min_rows is None:
            return sample | masks
        sample[fields.NUM_BOXES] = self.count
        total = state.min_rows if state.max_objects is None else state.max_objects
        if pad_masks:
            sample, masks = sample | masks, {}
        if state.max_objects is not None:
            sample = self._check_objects_fit(sample)
        elif isinstance(total, tf.Tensor):
            total = tf.maximum(total, self.count)
        return rows.pad(sample, self.table, total) | masks

    def render_unpadded(self, **state: Any) -> Sample:
        """Renders the sample without padding rows, for a step in the middle of a pipeline."""
        plan = self.with_state(gives_fractions=True, max_objects=None, min_rows=None, **state)
        sample = plan.render()
        if not _tf_compat.is_compiling():
            sample.pop(fields.NUM_BOXES, None)
        return sample

    def _check_objects_fit(self, sample: Sample) -> Sample:
        def message() -> tf.Tensor:
            return asserts.join(
                self.name(), ": ", self.count, " objects do not fit in PadObjects(",
                self.state.max_objects,
                "). Raise max_objects, or pass truncate=True to keep the first.",
            )  # fmt: skip

        keys = (*rows.object_keys(sample, self.table), fields.NUM_BOXES)
        padded = {key: sample[key] for key in keys}
        fits = self.count <= self.state.max_objects
        return sample | asserts.require(fits, asserts.wrap_rare_branch(message), padded)

    def _downsample(self, masks: LazyMasks) -> LazyMasks:
        stride = self.state.mask_stride
        if (isinstance(stride, int) and stride == 1) or not self.state.geometric:
            return masks
        known = tf.get_static_value(self.size)
        size = self.size if known is None else known
        return masks.resize(tf.convert_to_tensor(-(-size // stride)))

    def _fit_boxes(self, masks: tf.Tensor) -> tf.Tensor:
        """After a warp, fits the boxes to the rendered masks, which may have been resized since."""
        boxes = self.values[fields.BOXES]

        def fit_to_masks() -> tf.Tensor:
            tight, found = masks_to_boxes(masks)
            return tf.where(found[:, None] & tf.equal(self.state.mask_stride, 1), tight, boxes)

        return cond(self.state.boxes_from_masks, fit_to_masks, lambda: boxes)


def _to_pair(values: Sequence[Any]) -> tf.Tensor:
    return tf.stack([to_float(value) for value in values])


def _to_fill(fill: Fill) -> Any:
    return MEAN if isinstance(fill, str) else np.array(fill, np.float32).reshape(-1)
