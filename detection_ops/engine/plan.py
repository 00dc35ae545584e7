"""A plan: one sample whose annotations are up to date and whose pixels are only described."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine import annotations, intake, rows, warp
from detection_ops.engine.color import Color
from detection_ops.engine.masks import Masks, enclosing_boxes
from detection_ops.engine.render import BLACK, MEAN, Picture
from detection_ops.engine.rows import Sample
from detection_ops.engine.view import Sampling, View, floats, image_size
from detection_ops.fields import STANDARD, Table
from detection_ops.images.orientation import TURNS, UPRIGHT

Fill = float | Sequence[float] | str


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """Every method returns a new plan; `render` alone touches the pixels.

    A layer of your own needs `size`, `fields`, `place`, `flip`, `transpose`, `warp`, `keep`,
    `with_fields` and `map_image`. The other attributes may change between releases.

    Attributes:
        fields: Everything in the sample but the pixels and masks, on the current canvas.
        table: How each field follows the image.
        pictures: The image, and every other field that covers it.
        masks: The fields that hold a mask for each object.
        view: The moves so far. Its visible part is the content.
        transform: The moves before `view`, or None if there were none.
        source_size: The image's size before any move, if that is known.
        name: Names the sample in an error.
        boxes_from_masks: Whether objects were rotated or covered, after which a box no longer
            says where in it the object is. A tensor, if that happened before this plan.
        geometric: Whether a step may have moved the image, in this mode or the other.
        gives_shares: Whether the result tells how much of each object is left, which it does
            if the sample did.
        rows_vary: Whether objects may have come or gone.
        max_objects: The row count that was asked for.
        min_rows: The row count that the sample came padded to.
        mask_stride: How many pixels one mask pixel spans.
        normalised: Whether the image has left the range 0 to 255.
    """

    fields: Sample
    table: Table
    pictures: Mapping[str, Picture]
    masks: Mapping[str, Masks]
    view: View
    transform: tf.Tensor | None
    source_size: tf.Tensor | None
    name: asserts.Text
    boxes_from_masks: bool | tf.Tensor = False
    geometric: bool = False
    gives_shares: bool = False
    rows_vary: bool = False
    max_objects: int | None = None
    min_rows: int | tf.Tensor | None = None
    mask_stride: int | tf.Tensor = 1
    normalised: bool = False

    @classmethod
    def of(
        cls,
        sample: Mapping[str, Any],
        table: Table = STANDARD,
        name: asserts.Text | None = None,
        aligned: bool = False,
    ) -> "Plan":
        """The plan that changes nothing.

        The sample's `image` is `[H, W, C]` or an `EncodedImage`. `aligned` promises that all
        per-object fields have the same rows, and saves checking it.
        """
        rest = dict(sample)
        image = rest.pop(fields.IMAGE)
        picture = Picture.of(image)
        size = picture.view.size
        view = picture.view
        if fields.TRUE_SHAPE in rest:
            view = View(size, floats(rest[fields.TRUE_SHAPE][:2]) * [[0.0], [1.0]])
        name = name or intake.namer(rest)
        rest, min_rows = rows.unpadded(rest if aligned else rows.aligned(rest, table, name), table)

        rest, pictures, masks, stride = intake.take_rasters(rest, table, picture)
        transform = rest.get(fields.TRANSFORM)
        slanted: bool | tf.Tensor = False
        if transform is not None and fields.MASKS in masks:
            slanted = tf.reduce_any(tf.abs(transform[:2, 0] * transform[:2, 1]) > 1e-9)
        return cls(
            fields=rest,
            table=table,
            pictures=pictures,
            masks=masks,
            view=view,
            transform=transform,
            source_size=size if transform is None else None,
            name=name,
            boxes_from_masks=slanted,
            gives_shares=fields.VISIBLE_SHARE in rest,
            min_rows=min_rows,
            mask_stride=stride,
        )

    def replace(self, **changes: Any) -> "Plan":
        return dataclasses.replace(self, **changes)

    @property
    def size(self) -> tf.Tensor:
        """The canvas, int32 `(height, width)`."""
        return self.view.size

    @property
    def image(self) -> Picture:
        return self.pictures[fields.IMAGE]

    @property
    def count(self) -> tf.Tensor:
        """How many objects there are."""
        for key in rows.keys(self.fields, self.table):
            return tf.shape(self.fields[key])[0]
        return next((tf.size(masks.rows) for masks in self.masks.values()), tf.constant(0))

    def with_fields(self, changed: Mapping[str, Any]) -> "Plan":
        """Adds or replaces fields."""
        return self.replace(fields=self.fields | dict(changed))

    def keep(self, kept: tf.Tensor) -> "Plan":
        """Drops the objects where `kept`, a bool `[N]`, is false, from every field."""
        indices = rows.where(kept)
        return self.replace(
            fields=rows.take(self.fields, self.table, indices),
            masks={key: masks.take(indices) for key, masks in self.masks.items()},
            rows_vary=True,
        )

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
            min_visible: Objects go when less than this share of their box is left.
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
        """Mirrors along the axes whose flag, a bool or a scalar tensor, is true."""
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
        views = [self.view, *(p.view for p in self.pictures.values())]
        views += [masks.view for masks in self.masks.values()]
        folded = {view: view.then(step) for view in dict.fromkeys(views)}
        moved = self.replace(
            view=folded[self.view],
            pictures={
                key: picture.move(step, _fill(key, fill), folded[picture.view])
                for key, picture in self.pictures.items()
            },
            masks={key: masks.move(step, folded[masks.view]) for key, masks in self.masks.items()},
        )
        sample, share = dict(self.fields), None
        if step.pads or step.cuts or step.flips:  # A plain resize leaves normalised values alone.
            relative = step.normalised(self.size)
            for key in annotations.of_kind(sample, self.table, "box"):
                sample[key] = annotations.move_boxes(relative, sample[key])
                if step.cuts and key == fields.BOXES:
                    clipped, share = annotations.clip_boxes(sample[key], step.size)
                    sample[key] = clipped if clip else sample[key]
                elif step.cuts and clip:
                    sample[key] = tf.clip_by_value(sample[key], 0.0, 1.0)
            sample = annotations.move_points(
                sample, self.table, relative.points, step.cuts and clip
            )
        factor = None if step.sampling is None else tf.abs(tf.reduce_prod(step.full_scale))
        moved = moved.replace(fields=annotations.scale_areas(sample, self.table, factor, share))
        return moved if share is None else moved._drop_hidden(self, share, min_visible)

    def warp(
        self, matrix: Any, size: Any = None, *, fill: Fill = 0, min_visible: Any = 0.0
    ) -> "Plan":
        """Follows any affine `[3, 3]` on `(x, y, 1)`, in pixels, onto a canvas of `size`."""
        matrix = floats(matrix)
        canvas = View.of(self.size if size is None else size, sampling=Sampling())
        relative = warp.normalised(matrix, self.size, canvas.size)
        sample, share = dict(self.fields), None
        for key in annotations.of_kind(sample, self.table, "box"):
            sample[key], left = warp.move_boxes(relative, floats(sample[key]))
            share = left if key == fields.BOXES else share
        if share is not None:
            start, end = tf.split(sample[fields.BOXES], 2, 1)
            shows = tf.reduce_all((end - start) * floats(canvas.size) >= 0.5, 1)
            share = tf.where(shows | (share >= 1), share, 0.0)
        sample = annotations.move_points(
            sample, self.table, lambda points: warp.move_points(relative, points), hide=True
        )
        factor = tf.abs(warp.determinant(matrix))
        content = tf.reshape(self.view.visible / floats(self.size), [4])
        content = tf.reshape(warp.move_boxes(relative, content)[0], [2, 2]) * floats(canvas.size)
        moved = self.replace(
            fields=annotations.scale_areas(sample, self.table, factor, share),
            pictures={
                key: picture.drawn_by(warp.WarpedPicture(picture, matrix, _fill(key, fill)), canvas)
                for key, picture in self.pictures.items()
            },
            masks={
                key: Masks(warp.WarpedMasks(masks, matrix), canvas, tf.range(tf.size(masks.rows)))
                for key, masks in self.masks.items()
            },
            view=dataclasses.replace(canvas, visible=content),
            transform=matrix @ self.matrix(),
            boxes_from_masks=True,
        )
        return moved if share is None else moved._drop_hidden(self, share, min_visible)

    def _drop_hidden(self, before: "Plan", share: tf.Tensor, min_visible: Any) -> "Plan":
        kept = (share > 0) & (share >= min_visible - 1e-5)
        if self.boxes_from_masks is False or fields.MASKS not in self.masks:
            return self.keep(kept)
        plan, earlier = self.keep(kept), before.masks[fields.MASKS].take(rows.where(kept))
        was_cut = tf.boolean_mask(share < 1, kept)
        boxes = plan.fields[fields.BOXES]

        def from_masks() -> tuple[tf.Tensor, tf.Tensor]:
            tight, found = enclosing_boxes(plan.masks[fields.MASKS].render())
            # An object that never had a mask keeps its box; one whose mask was cut away goes.
            suspects = rows.where(~found & was_cut)
            _, had = enclosing_boxes(earlier.take(suspects).render())
            stays = tf.tensor_scatter_nd_update(tf.ones_like(found), suspects[:, None], ~had)
            return tf.where(found[:, None], tight, boxes), stays

        fitted, stays = _if(self.boxes_from_masks, from_masks, (boxes, tf.ones_like(was_cut)))
        return plan.with_fields({fields.BOXES: fitted}).keep(stays)

    def recolor(self, step: Color, dtype: tf.DType | None = None) -> "Plan":
        """Changes the image's colors. A uint8 image is clipped to 0..255 unless `dtype` is set."""
        if dtype is None:
            dtype = self.image.dtype
            step = step.in_bytes() if dtype == tf.uint8 else step
        return self.replace(
            pictures={**self.pictures, fields.IMAGE: self.image.recolor(step, dtype)}
        )

    def map_image(self, change: Callable[[tf.Tensor], tf.Tensor]) -> "Plan":
        """Renders the image and replaces it by `change(image)`, which must keep its size."""
        image = tf.convert_to_tensor(change(self.image.render()))
        message = lambda: asserts.join(  # noqa: E731
            self.name(), ": a step on the pixels alone changed the image's size, which would "
            "leave the annotations behind. Use a geometric layer for that.",
        )  # fmt: skip
        size = asserts.require(
            tf.reduce_all(tf.equal(image_size(image), self.size)), message, self.size
        )
        picture = Picture.of(
            tf.reshape(image, tf.concat([size, [image.shape[-1]]], 0)), View.of(self.size)
        )
        return self.replace(pictures={**self.pictures, fields.IMAGE: picture})

    def matrix(self) -> tf.Tensor:
        """All moves so far, float32 `[3, 3]` on `(x, y, 1)`."""
        own = self.view.matrix()
        if self.transform is None:
            return own
        return tf.reduce_sum(own[:, :, None] * floats(self.transform), 1)

    def render(self, *, pad_masks: bool = True) -> Sample:
        """The sample. `pad_masks=False` leaves padding rows of masks to whoever batches it."""
        sample = self.fields | {key: picture.render() for key, picture in self.pictures.items()}
        masks = {key: self._render_masks(masks) for key, masks in self.masks.items()}
        if not self.gives_shares:
            sample.pop(fields.VISIBLE_SHARE, None)
        if self.geometric:
            if self.source_size is not None:
                sample.setdefault(fields.ORIGINAL_SHAPE, self.source_size)
            sample[fields.TRANSFORM] = self.matrix()
            sample[fields.TRUE_SHAPE] = tf.concat([self.view.bounds[1], [self.image.channels]], 0)
            if fields.MASKS in masks and fields.BOXES in sample:
                sample[fields.BOXES] = self._final_boxes(masks[fields.MASKS])
        if self.max_objects is None and self.min_rows is None:
            return sample | masks
        sample[fields.NUM_BOXES] = self.count
        if self.max_objects is not None:
            sample, masks = self._if_objects_fit(sample, masks)
        total = self.max_objects if self.max_objects is not None else self.min_rows
        if self.max_objects is None and isinstance(total, tf.Tensor):
            total = tf.maximum(total, self.count)
        if pad_masks:
            return rows.pad(sample | masks, self.table, total)
        return rows.pad(sample, self.table, total) | masks

    def _if_objects_fit(self, sample: Sample, masks: Sample) -> tuple[Sample, Sample]:
        def message() -> tf.Tensor:
            return asserts.join(
                self.name(), ": ", self.count, " objects do not fit in PadObjects(",
                self.max_objects, "). Raise max_objects, or pass truncate=True to keep the first.",
            )  # fmt: skip

        padded = {key: sample[key] for key in (*rows.keys(sample, self.table), fields.NUM_BOXES)}
        fits = self.count <= self.max_objects
        padded, masks = asserts.require(fits, asserts.rarely(message), (padded, masks))
        return sample | padded, masks

    def _render_masks(self, masks: Masks) -> tf.Tensor:
        if _is_one(self.mask_stride) or not self.geometric:
            return masks.render()
        known = tf.get_static_value(self.size)
        size = -(-(self.size if known is None else known) // self.mask_stride)
        return masks.move(
            masks.view.resized(tf.convert_to_tensor(size), masks.view.sampling)
        ).render()

    def _final_boxes(self, masks: tf.Tensor) -> tf.Tensor:
        """After a warp, boxes fit the masks as they are delivered, whatever resized them since."""
        boxes = self.fields[fields.BOXES]
        if self.boxes_from_masks is False:
            return boxes

        def from_masks() -> tf.Tensor:
            tight, found = enclosing_boxes(masks)
            return tf.where(found[:, None] & tf.equal(self.mask_stride, 1), tight, boxes)

        return _if(self.boxes_from_masks, from_masks, boxes)


def _if(condition: bool | tf.Tensor, then: Callable[[], Any], otherwise: Any) -> Any:
    return then() if condition is True else tf.cond(condition, then, lambda: otherwise)


def _is_one(stride: int | tf.Tensor) -> bool:
    return isinstance(stride, int) and stride == 1


def _pair(values: Sequence[Any]) -> tf.Tensor:
    return tf.stack([floats(value) for value in values])


def _fill(key: str, fill: Fill) -> Any:
    if key != fields.IMAGE:
        return BLACK
    return MEAN if isinstance(fill, str) else np.array(fill, np.float32).reshape(-1)
