"""A plan: one sample whose annotations are up to date and whose pixels are only described."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat, asserts, fields
from detection_ops.engine import kinds, moves, rows
from detection_ops.engine.color import Color
from detection_ops.engine.kinds import Sample
from detection_ops.engine.lazy import MEAN, DenseMasks, Lazy, LazyImage, LazyMasks
from detection_ops.engine.render import Canvas
from detection_ops.engine.render.tensorflow import enclosing_boxes
from detection_ops.engine.state import State, namer, stride_of
from detection_ops.engine.view import Sampling, View, floats, image_size
from detection_ops.fields import STANDARD, Table
from detection_ops.images.orientation import TURNS, UPRIGHT

Fill = float | Sequence[float] | str


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A sample on its way through a pipeline: what a layer's `apply` takes and returns.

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
    def of(
        cls,
        sample: Mapping[str, Any],
        table: Table = STANDARD,
        name: asserts.Text | None = None,
        aligned: bool = False,
        padded: bool = False,
    ) -> "Plan":
        """The plan that changes nothing.

        The sample's `image` is `[H, W, C]` or an `EncodedImage`. `aligned` promises that all
        per-object fields have the same rows, and saves checking it. If it is `padded`, rows of
        zeros at the end are no objects.
        """
        rest = dict(sample)
        image = LazyImage.of(rest.pop(fields.IMAGE))
        view, name = image.view, name or namer(rest)
        if fields.TRUE_SHAPE in rest:
            view = View(view.size, floats(rest[fields.TRUE_SHAPE][:2]) * [[0.0], [1.0]])
        rest = rest if aligned else rows.aligned(rest, table, name)
        if padded and fields.BOXES in rest and fields.NUM_BOXES not in rest:
            count = rows.count_before_zeros(rest[fields.BOXES], rest.get(fields.CLASSES))
            rest[fields.NUM_BOXES] = count
        rest, min_rows = rows.unpadded(rest, table)
        values = {key: kinds.of(key, table).begin(v, image.view) for key, v in rest.items()}
        state = State(min_rows=min_rows, gives_fractions=fields.VISIBLE_SHARE in rest)
        for value in values.values():
            if isinstance(value, LazyMasks) and isinstance(value.source, DenseMasks):
                state = state._replace(mask_stride=stride_of(value.source))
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
        """How many objects there are."""
        for key in rows.keys(self.fields, self.table):
            return tf.shape(self.values[key])[0]
        return next((tf.size(masks.rows) for masks in self.masks.values()), tf.constant(0))

    def with_fields(self, changed: Mapping[str, Any]) -> "Plan":
        """Adds or replaces the fields in the dict `changed`."""
        return self.replace(values=self.values | dict(changed))

    def keep(self, kept: tf.Tensor) -> "Plan":
        """Drops the objects where `kept`, a bool `[N]`, is false, from every field."""
        return self._taken(*self._rows_of(kept))

    def _rows_of(self, kept: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        if _tf_compat.is_compiling():
            return rows.to_front(kept, self.values)
        return rows.where(kept), None

    def _taken(self, indices: tf.Tensor, count: tf.Tensor | None) -> "Plan":
        taken = {key: kinds.of(key, self.table).take(v, indices) for key, v in self.values.items()}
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
            min_visible: Objects go when less than this fraction of their box is left.
            clip: Whether boxes and points are confined to the canvas.
            sampling: How the resize reads its source.
            cuts: False promises that nothing leaves the canvas, which saves work.
            pads: False promises that the image covers the canvas, which saves work.
            also_drop: Bool `[N]`, objects that go whatever is left of them.
        """
        step = View.of(self.size) if resize is None else self.view.resized(resize, sampling)
        if size is None and offset is None:
            return self.move(step)
        if offset is not None:
            offset = tf.round(floats(offset if tf.is_tensor(offset) else _pair(offset)))
        step = View.of(
            step.size if size is None else size,
            scale=step.scale, offset=offset, sampling=step.sampling, cuts=cuts, pads=pads,
        )  # fmt: skip
        if also_drop is not None:
            min_visible = tf.where(also_drop, 2.0, min_visible)
        return self.move(step, fill=fill, min_visible=min_visible, clip=clip)

    def flip(self, *, y: Any = False, x: Any = False) -> "Plan":
        """Mirrors along `y` and `x` where that flag, a bool or a scalar tensor, is true."""
        flags = floats(tf.stack([y, x]))
        offset = flags * floats(self.size)
        return self.move(View.of(self.size, scale=1 - 2 * flags, offset=offset, flips=True))

    def transpose(self, swapped: Any = True) -> "Plan":
        """Swaps y and x if `swapped`, a bool or a scalar tensor, is true."""
        known = tf.get_static_value(self.size)
        square = known is not None and known[0] == known[1]
        size = self.size if square else tf.where(swapped, tf.reverse(self.size, [0]), self.size)
        return self.move(View.of(size, swapped=tf.convert_to_tensor(swapped), flips=True))

    def upright(self, orientation: Any) -> "Plan":
        """Turns a fresh plan's image as an EXIF orientation says, and starts from the result."""
        swapped, x, y = tf.unstack(
            tf.gather([TURNS.get(n, UPRIGHT) for n in range(9)], orientation)
        )
        turned = self.transpose(swapped).flip(y=y, x=x)
        return turned.replace(view=View.of(turned.size))

    def move(
        self, step: View, *, fill: Fill = 0, min_visible: Any = 0.0, clip: bool = True
    ) -> "Plan":
        """Follows any axis-aligned step."""
        place = moves.Place(step, self.size, _fill(fill), clip)
        return self.replace(view=place.view(self.view))._follow(place, min_visible)

    def warp(
        self, matrix: Any, size: Any = None, *, fill: Fill = 0, min_visible: Any = 0.0
    ) -> "Plan":
        """Follows any affine `matrix`, `[3, 3]` on `(x, y, 1)` in pixels.

        `size`, `fill` and `min_visible` are as for `place`.
        """
        matrix = floats(matrix)
        warp = moves.Warp(matrix, self.size, self.size if size is None else size, _fill(fill))
        content = warp.boxes(tf.reshape(self.view.visible / floats(self.size), [4]))
        visible = tf.reshape(content, [2, 2]) * floats(warp.canvas.size)
        view = dataclasses.replace(warp.canvas, visible=visible)
        plan = self.replace(view=view, transform=matrix @ self.matrix())
        return plan.with_state(boxes_from_masks=True)._follow(warp, min_visible)

    def follow(self, step: moves.Move) -> tuple["Plan", tf.Tensor | None]:
        """Moves and clips every field. Also gives the fraction of each object that is left."""
        values, left = kinds.move(self.values, self.table, step), None
        if fields.BOXES in values:
            left = step.fraction_left(self.values[fields.BOXES], values[fields.BOXES])
        for key in self.values if left is not None else ():
            fitted, left = kinds.of(key, self.table).refit(self.values, values, step, left)
            values |= fitted
        for key in self.values:
            values |= kinds.of(key, self.table).clip(values, step, left)
        if left is not None:
            values[fields.VISIBLE_SHARE] = left * values.get(fields.VISIBLE_SHARE, 1.0)
        return self.replace(values=values), left

    def _follow(self, step: moves.Move, min_visible: Any) -> "Plan":
        """Follows `step`, and drops the objects that it hides."""
        plan, left = self.follow(step)
        if left is None:
            return plan
        indices, count = self._rows_of((left > 0) & (left >= min_visible - 1e-5))
        plan = plan._taken(indices, count)
        if self.state.boxes_from_masks is False or fields.MASKS not in self.masks:
            return plan
        earlier = self.masks[fields.MASKS].take(indices)
        was_cut, boxes = tf.gather(left < 1, indices), plan.values[fields.BOXES]

        def from_masks() -> tuple[tf.Tensor, tf.Tensor]:
            draw = self.state.renderer.draw_masks
            tight, found = enclosing_boxes(draw(plan.masks[fields.MASKS]))
            # An object that never had a mask keeps its box; one whose mask was cut away goes.
            empty = rows.where(~found & was_cut) if count is None else tf.range(tf.size(found))
            _, had = enclosing_boxes(draw(earlier.take(empty)))
            stays = tf.tensor_scatter_nd_update(tf.ones_like(found), empty[:, None], ~had)
            return tf.where(found[:, None], tight, boxes), stays | found | ~was_cut

        fitted, stays = self._if_boxes_from_masks(from_masks, (boxes, tf.ones_like(was_cut)))
        return plan.with_fields({fields.BOXES: fitted}).keep(stays)

    def _if_boxes_from_masks(self, then: Callable[[], Any], otherwise: Any) -> Any:
        flag = self.state.boxes_from_masks
        if isinstance(flag, bool):
            return then() if flag else otherwise
        return tf.cond(flag, then, lambda: otherwise)

    def recolor(self, step: Color, dtype: tf.DType | None = None) -> "Plan":
        """Changes the image's colors. 8 and 16 bits are clipped to their range, without `dtype`."""
        if dtype is None:
            dtype = self.image.dtype
            step = step.within(dtype)
        return self.with_fields({fields.IMAGE: self.image.recolor(step, dtype)})

    def map_image(self, change: Callable[[tf.Tensor], tf.Tensor]) -> "Plan":
        """Renders the image and replaces it by `change(image)`, which must keep its size."""
        image = tf.convert_to_tensor(self.state.renderer.map_image(self.image, change))
        message = lambda: asserts.join(  # noqa: E731
            self.name(), ": a step on the pixels alone changed the image's size, which would "
            "leave the annotations behind. Use a geometric layer for that.",
        )  # fmt: skip
        size = asserts.require(
            tf.reduce_all(tf.equal(image_size(image), self.size)), message, self.size
        )
        image = tf.reshape(image, tf.concat([size, [image.shape[-1]]], 0))
        return self.with_fields({fields.IMAGE: LazyImage.of(image, View.of(self.size))})

    def blur(self, sigma: tf.Tensor) -> "Plan":
        """Blurs the image with a Gaussian of `sigma` pixels, which may be 0."""
        return self.with_fields({fields.IMAGE: self.state.renderer.blurred(self.image, sigma)})

    def matrix(self) -> tf.Tensor:
        """All moves so far, float32 `[3, 3]` on `(x, y, 1)`."""
        own = self.view.matrix()
        if self.transform is None:
            return own
        return tf.reduce_sum(own[:, :, None] * floats(self.transform), 1)

    def render(self, canvas: Canvas | None = None, *, pad_masks: bool = True) -> Sample:
        """The sample. `pad_masks=False` leaves padding rows of masks to whoever batches it.

        `canvas` draws, in place of the plan's renderer, whatever no other field depends on.
        """
        state, sample = self.state, self.fields
        canvas = canvas or state.renderer
        of_masks = canvas if state.boxes_from_masks is False else state.renderer
        images = {key: v for key, v in self.values.items() if isinstance(v, LazyImage)}
        sample |= {key: canvas.draw_image(image) for key, image in images.items()}
        masks = {key: of_masks.draw_masks(self._strided(own)) for key, own in self.masks.items()}
        if not state.gives_fractions:
            sample.pop(fields.VISIBLE_SHARE, None)
        if state.geometric:
            if self.source_size is not None:
                sample.setdefault(fields.ORIGINAL_SHAPE, self.source_size)
            sample[fields.TRANSFORM] = self.matrix()
            sample[fields.TRUE_SHAPE] = tf.concat([self.view.bounds[1], [self.image.channels]], 0)
            if fields.MASKS in masks and fields.BOXES in sample:
                sample[fields.BOXES] = self._final_boxes(masks[fields.MASKS])
        return self._with_padding_rows(sample, masks, pad_masks)

    def _with_padding_rows(self, sample: Sample, masks: Sample, pad_masks: bool) -> Sample:
        state = self.state
        if _tf_compat.is_compiling() and (fields.NUM_BOXES in sample or state.max_objects):
            counted = {fields.NUM_BOXES: self.count} | sample | masks
            return rows.blanked(counted, self.table, state.max_objects)
        if state.max_objects is None and state.min_rows is None:
            return sample | masks
        sample[fields.NUM_BOXES] = self.count
        total = state.min_rows if state.max_objects is None else state.max_objects
        if state.max_objects is not None:
            sample, fitting = self._if_objects_fit(sample, masks if pad_masks else {})
            masks |= fitting
        elif isinstance(total, tf.Tensor):
            total = tf.maximum(total, self.count)
        if pad_masks:
            return rows.pad(sample | masks, self.table, total)
        return rows.pad(sample, self.table, total) | masks

    def unpadded(self, **state: Any) -> Sample:
        """The sample as a step in the middle of a pipeline needs it: with only its real rows."""
        plan = self.with_state(gives_fractions=True, max_objects=None, min_rows=None, **state)
        sample = plan.render()
        if not _tf_compat.is_compiling():
            sample.pop(fields.NUM_BOXES, None)
        return sample

    def _if_objects_fit(self, sample: Sample, masks: Sample) -> tuple[Sample, Sample]:
        def message() -> tf.Tensor:
            return asserts.join(
                self.name(), ": ", self.count, " objects do not fit in PadObjects(",
                self.state.max_objects,
                "). Raise max_objects, or pass truncate=True to keep the first.",
            )  # fmt: skip

        padded = {key: sample[key] for key in (*rows.keys(sample, self.table), fields.NUM_BOXES)}
        fits = self.count <= self.state.max_objects
        padded, masks = asserts.require(fits, asserts.rarely(message), (padded, masks))
        return sample | padded, masks

    def _strided(self, masks: LazyMasks) -> LazyMasks:
        stride = self.state.mask_stride
        if (isinstance(stride, int) and stride == 1) or not self.state.geometric:
            return masks
        known = tf.get_static_value(self.size)
        return masks.resized(
            tf.convert_to_tensor(-(-(self.size if known is None else known) // stride))
        )

    def _final_boxes(self, masks: tf.Tensor) -> tf.Tensor:
        """After a warp, boxes fit the masks as they are delivered, whatever resized them since."""
        boxes = self.values[fields.BOXES]

        def from_masks() -> tf.Tensor:
            tight, found = enclosing_boxes(masks)
            return tf.where(found[:, None] & tf.equal(self.state.mask_stride, 1), tight, boxes)

        return self._if_boxes_from_masks(from_masks, boxes)


def _pair(values: Sequence[Any]) -> tf.Tensor:
    return tf.stack([floats(value) for value in values])


def _fill(fill: Fill) -> Any:
    return MEAN if isinstance(fill, str) else np.array(fill, np.float32).reshape(-1)
