"""Matches anchors to the objects that they are trained on.

Anchors lie on a grid, so an overlap is the product of one along y and one along x. Working on those
two tables finds the few anchors near each object, and never builds the anchors-by-objects matrix.
"""

from collections.abc import Sequence

import tensorflow as tf

from detection_ops.ops.anchors import Level

BACKGROUND, IGNORED = -1, -2
_FAR = 1e9  # The center of the cells that pad a coarse level to the length of the finest.
_ATSS_CELLS = 9


class Matcher:
    """Matches boxes `[N, 4]` to the `A` anchors of `levels`, which have `S` shapes in all.

    A match is int32 `[A]`: the row of each anchor's box, `BACKGROUND` or `IGNORED`.
    """

    def __init__(self, levels: Sequence[Level]) -> None:
        counts = [level.sizes.shape[0] for level in levels]
        self._sizes = tf.concat([level.sizes for level in levels], 0)
        self._centers = []  # [S, rows] and [S, columns]
        for axis in ([level.y for level in levels], [level.x for level in levels]):
            missing = [[[0, tf.size(axis[0]) - tf.size(centers)]] for centers in axis]
            padded = [
                tf.pad(*pair, constant_values=_FAR) for pair in zip(axis, missing, strict=True)
            ]
            self._centers.append(tf.repeat(tf.stack(padded), counts, 0))
        steps, self._count = [], 0
        for level, count in zip(levels, counts, strict=True):
            steps += [[self._count + k, tf.size(level.x) * count, count] for k in range(count)]
            self._count += tf.size(level.y) * tf.size(level.x) * count
        self._steps = tf.convert_to_tensor(steps)

    def argmax(self, boxes: tf.Tensor, background: float, positive: float) -> tf.Tensor:
        """Matches by the best IoU. Anchors between `background` and `positive` are ignored."""
        tall, wide = self._overlaps(boxes)
        areas = self._sum_areas(boxes)
        reach = _iou(tall * tf.reduce_max(wide, 2, keepdims=True), areas[..., None])
        rows = tf.where(reach >= background)
        shared = tf.gather_nd(tall, rows)[:, None] * tf.gather_nd(wide, rows[:, :2])
        iou = _iou(shared, tf.gather_nd(areas, rows[:, :2])[:, None])
        near = tf.where(iou >= background)
        box, shape, y = tf.unstack(tf.cast(tf.gather(rows, near[:, 0]), tf.int32), axis=1)
        anchor = self._anchor_index(shape, y, tf.cast(near[:, 1], tf.int32))
        return self._assign_best(anchor, box, tf.gather_nd(iou, near), positive)

    def atss(self, boxes: tf.Tensor) -> tf.Tensor:
        """Matches each box to nearby anchors whose IoU is a standard deviation above their mean."""
        cells, distances = [], []
        for axis, centers in enumerate(self._centers):
            middle = (boxes[:, axis] + boxes[:, axis + 2])[:, None, None] / 2
            most = tf.minimum(_ATSS_CELLS, tf.shape(centers)[1])
            nearest = tf.math.top_k(-tf.square(centers - middle), most)
            cells.append(nearest.indices)
            distances.append(nearest.values)
        height, width = (tf.shape(each)[2] for each in cells)
        both = distances[0][..., None] + distances[1][..., None, :]
        both = tf.reshape(both, [tf.shape(boxes)[0], self._sizes.shape[0], height * width])
        nearest = tf.math.top_k(both, tf.minimum(_ATSS_CELLS, height * width))
        y = tf.gather(cells[0], nearest.indices // width, batch_dims=2)
        x = tf.gather(cells[1], nearest.indices % width, batch_dims=2)

        shared, inside = 1.0, True
        for axis, (at, overlaps) in enumerate(zip((y, x), self._overlaps(boxes), strict=True)):
            shared *= tf.gather(overlaps, at, batch_dims=2)
            centers = self._centers[axis]
            low, high = (boxes[:, end, None, None] for end in (axis, axis + 2))
            inside &= tf.gather(tf.minimum(centers - low, high - centers) > 0.01, at, batch_dims=2)
        iou = _iou(shared, self._sum_areas(boxes)[..., None])
        real = tf.cast(nearest.values > -_FAR, tf.float32)
        count = tf.reduce_sum(real, [1, 2], keepdims=True)
        mean = tf.reduce_sum(iou, [1, 2], keepdims=True) / count
        spread = tf.reduce_sum(real * tf.square(iou - mean), [1, 2], keepdims=True)
        # Where all IoUs are equal, rounding must not put their mean above them.
        threshold = mean + tf.sqrt(spread / tf.maximum(count - 1, 1)) - 1e-6
        chosen = tf.cast(tf.where(inside & (iou >= threshold)), tf.int32)
        anchor = self._anchor_index(chosen[:, 1], tf.gather_nd(y, chosen), tf.gather_nd(x, chosen))
        return self._assign_best(anchor, chosen[:, 0], tf.gather_nd(iou, chosen), 0.0)

    def force(self, match: tf.Tensor, boxes: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        """Gives each `wanted` box its best anchor. Of two that want one anchor, the first wins."""
        tall, wide = self._overlaps(boxes)
        iou = _iou(tf.reduce_max(tall, 2) * tf.reduce_max(wide, 2), self._sum_areas(boxes))
        y, x = (tf.argmax(each, 2, tf.int32) for each in (tall, wide))
        anchors = self._anchor_index(tf.range(self._sizes.shape[0]), y, x)
        is_best = iou >= tf.reduce_max(iou, 1, keepdims=True)
        anchor = tf.reduce_min(tf.where(is_best, anchors, self._count), 1)[wanted]
        box = tf.range(tf.shape(boxes)[0])[wanted]
        cleared = tf.tensor_scatter_nd_update(match, anchor[:, None], box)
        return tf.tensor_scatter_nd_min(cleared, anchor[:, None], box)

    def ignore(self, match: tf.Tensor, regions: tf.Tensor) -> tf.Tensor:
        """Ignores background anchors that have over half their height and width in one region."""
        tall, wide = (
            tf.cast(overlaps > self._sizes[:, axis, None] / 2, tf.float32)
            for axis, overlaps in enumerate(self._overlaps(regions))
        )
        within = tf.cast(tf.where(tf.einsum("nsy,nsx->syx", tall, wide) > 0), tf.int32)
        anchor = self._anchor_index(*tf.unstack(within, axis=1))
        anchor = anchor[tf.gather(match, anchor) < 0]
        return tf.tensor_scatter_nd_update(
            match, anchor[:, None], tf.fill(tf.shape(anchor), IGNORED)
        )

    def _overlaps(self, boxes: tf.Tensor) -> list[tf.Tensor]:
        """Returns the overlaps of boxes and anchors: `[N, S, rows]` and `[N, S, columns]`."""
        found = []
        for axis, centers in enumerate(self._centers):
            half = self._sizes[:, axis, None] / 2
            start = tf.maximum(boxes[:, axis, None, None], centers - half)
            end = tf.minimum(boxes[:, axis + 2, None, None], centers + half)
            found.append(tf.nn.relu(end - start))
        return found

    def _sum_areas(self, boxes: tf.Tensor) -> tf.Tensor:
        """Returns the area of each box plus that of each anchor shape, `[N, S]`."""
        own = tf.reduce_prod(boxes[:, 2:] - boxes[:, :2], 1)
        return own[:, None] + tf.reduce_prod(self._sizes, 1)

    def _anchor_index(self, shape: tf.Tensor, y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        first, per_row, per_column = tf.unstack(tf.gather(self._steps, shape), axis=-1)
        return first + y * per_row + x * per_column

    def _assign_best(
        self, anchor: tf.Tensor, box: tf.Tensor, iou: tf.Tensor, least: float
    ) -> tf.Tensor:
        """Gives each listed anchor its box of the highest IoU, or ignores it below `least`."""
        anchor, group = tf.unique(anchor)
        best = tf.math.unsorted_segment_max(iou, group, tf.size(anchor))
        box = tf.where(iou >= tf.gather(best, group), box, tf.int32.max)
        box = tf.math.unsorted_segment_min(box, group, tf.size(anchor))
        background = tf.fill([self._count], BACKGROUND)
        chosen = tf.where(best >= least, box, IGNORED)
        return tf.tensor_scatter_nd_update(background, anchor[:, None], chosen)


def _iou(intersection: tf.Tensor, areas: tf.Tensor) -> tf.Tensor:
    return intersection / (areas - intersection)
