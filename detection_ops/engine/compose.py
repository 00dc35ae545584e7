"""Sources that are made of several pictures, each rendered at its final size."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from detection_ops.engine.color import Color
from detection_ops.engine.render import Picture
from detection_ops.engine.resample import convert, reorient
from detection_ops.engine.view import View, floats


@dataclasses.dataclass(frozen=True, eq=False)
class Quartered:
    """Four pictures on one canvas, in reading order, each shown in its quarter around `centre`."""

    pictures: Sequence[Picture]
    centre: tf.Tensor

    def draw(self, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
        upright = _upright(view)
        centre = tf.cast(upright.points(floats(self.centre)) + 0.5, tf.int32)
        edges = tf.stack([[0, 0], tf.clip_by_value(centre, 0, upright.size), upright.size])
        channels = self.pictures[0].channels
        tiles = []
        for index, picture in enumerate(self.pictures):
            row, column = divmod(index, 2)
            start = tf.stack([edges[row, 0], edges[column, 1]])
            size = tf.stack([edges[row + 1, 0], edges[column + 1, 1]]) - start
            quarter = upright.then(View.of(size, offset=-floats(start), cuts=True))
            tile = picture.move(quarter).render(dtype if color is None else tf.float32)
            tiles.append(tf.reshape(tile, size * [1, channels]))
        rows = tf.concat([tf.concat(tiles[:2], 1), tf.concat(tiles[2:], 1)], 0)
        pixels = tf.reshape(rows, tf.concat([upright.size, [channels]], 0))
        pixels.set_shape([None, None, channels])
        return convert(reorient(pixels, view), color, dtype)


def _upright(view: View) -> View:
    """`view` before its mirroring and transposing."""
    scale, size = view.full_scale, floats(view.size)
    mirrored = scale < 0
    visible = tf.where(mirrored, size - tf.reverse(view.visible, [0]), view.visible)
    return dataclasses.replace(
        view,
        size=view.orient(view.size),
        visible=view.orient(visible),
        scale=view.orient(tf.abs(scale)),
        offset=view.orient(tf.where(mirrored, size - view.full_offset, view.full_offset)),
        swapped=None,
        flips=False,
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Blended:
    """`share` of `first` and the rest of `second`, which lie on one canvas."""

    first: Picture
    second: Picture
    share: tf.Tensor

    def draw(self, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
        first, second = (p.move(view).render(tf.float32) for p in (self.first, self.second))
        return convert(first * self.share + second * (1 - self.share), color, dtype)
