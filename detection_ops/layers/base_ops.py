"""Layers that wrap the functions of `ops`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from detection_ops import fields, ops
from detection_ops.engine import batching
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import to_float
from detection_ops.layers import arguments, composer
from detection_ops.layers.base import TensorLayer, as_tensor, call_with_options
from detection_ops.layers.context import Context
from detection_ops.layers.sample_layer import SampleLayer
from detection_ops.ops.map_fn import batch_size
from detection_ops.ops.oriented import shrink_to_windows


class MapFn(TensorLayer):
    """Calls `layer` on each element of a batch, through `ops.static_or_dynamic_map_fn`.

    The input is a tensor, or a list, tuple or dict of them. In training each element gets a seed
    of its own. Samples of different sizes are padded to the largest.

    Example:
        >>> layers.MapFn(tf.reduce_sum)(tf.ones([2, 3])).numpy().tolist()
        [3.0, 3.0]
    """

    takes_batches = True

    def __init__(self, layer: Callable[..., Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if isinstance(layer, type) or not callable(layer):
            raise arguments.refuse("layer", "a layer or a function", layer)
        self.layer = layer
        self.supports_jit &= getattr(layer, "supports_jit", True)

    def _as_tensors(self, x: Any) -> Any:
        if isinstance(x, list | tuple) and all(
            hasattr(item, "shape") for item in tf.nest.flatten(x)
        ):
            return tf.nest.map_structure(as_tensor, x)
        return as_tensor(x)

    def call(self, x: Any, training: bool = False, seed: Any = None) -> Any:
        if isinstance(self.layer, SampleLayer) and (batching.is_sample(x) or hasattr(x, "dtype")):
            return composer.call(self.layer, x, training, seed, batched=True)
        self._build_layer(x)
        if not training or seed is None:
            return ops.static_or_dynamic_map_fn(
                lambda one: self._call_layer(one, training, None), x
            )
        first = tf.nest.flatten(x)[0]
        seeds = composer.element_seeds(seed, batch_size(first))
        return ops.static_or_dynamic_map_fn(
            lambda pair: self._call_layer(pair[0], True, pair[1]), (x, seeds)
        )

    def _call_layer(self, element: Any, training: bool, seed: Any) -> Any:
        return call_with_options(self.layer, element, training=training, seed=seed)

    def _build_layer(self, x: Any) -> None:
        """Builds the inner layer first, because weights cannot be made inside a loop."""
        if isinstance(self.layer, keras.layers.Layer) and not self.layer.built:
            element = tf.nest.map_structure(
                lambda t: keras.KerasTensor(t.shape[1:], t.dtype.name), x
            )
            with tf.init_scope():
                self.layer(element)


class BoxClip(SampleLayer):
    """Clips boxes to their image.

    Given `(boxes, im_info)` it is `ops.box_clip`. Given a sample, or a batch of them, it clips
    `groundtruth_boxes` to `true_image_shape`, or to the image if there is none, and drops nothing.
    `fields` is as in `SampleLayer`.

    Args:
        oriented: What becomes of oriented boxes that stick out. "keep" leaves them whole. "soft"
            gives the smallest of the same angle around the visible part, whose corners may still
            lie outside. "clamp" moves each corner onto the image, which changes the shape.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[-0.5, 0.25, 0.5, 1.5]]}
        >>> result = layers.BoxClip()(sample)
        >>> result["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.25, 0.5, 1.0]]
    """

    geometric = False
    reads_boxes = True

    def __init__(
        self, *, fields: Iterable[Any] | None = None, oriented: str = "keep", **kwargs: Any
    ) -> None:
        super().__init__(fields=fields, **kwargs)
        self.oriented = arguments.one_of(oriented, "oriented", ("keep", "soft", "clamp"))

    def _as_tensors(self, x: Any) -> Any:
        if not isinstance(x, list | tuple):
            return as_tensor(x)
        if len(x) != 2:
            raise ValueError(
                f"BoxClip takes (boxes, im_info) or a sample. Received: {len(x)} items"
            )
        boxes = as_tensor(x[0])
        return boxes, tf.convert_to_tensor(x[1], dtype_hint=boxes.dtype)

    def call(self, x: Any, training: bool = False, seed: Any = None) -> Any:
        return ops.box_clip(*x) if isinstance(x, list | tuple) else super().call(x, training, seed)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if fields.BOXES not in plan.fields:
            return plan
        window = tf.concat([[0.0, 0.0], to_float(plan.view.bounds[1]) / to_float(plan.size)], 0)
        changed = {fields.BOXES: ops.clip_to_window(plan.fields[fields.BOXES], window)}
        if self.oriented != "keep" and fields.ORIENTED_BOXES in plan.fields:
            corners = to_float(plan.fields[fields.ORIENTED_BOXES])
            if self.oriented == "soft":
                corners = shrink_to_windows(corners, to_float(changed[fields.BOXES]))
            else:
                corners = tf.minimum(tf.maximum(corners, 0.0), window[2:])
            changed[fields.ORIENTED_BOXES] = corners
        return plan.with_fields(changed)


class _Blocks(TensorLayer):
    takes_batches = True

    def __init__(self, block_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.block_shape = arguments.integers(block_shape, "block_shape")

    def _check_edges(self, value: Any, name: str) -> list[list[int]]:
        if np.shape(value) != (len(self.block_shape), 2):
            raise arguments.refuse(name, "a (start, end) pair for each blocked axis", value)
        return np.reshape(arguments.integers(np.ravel(value).tolist(), name, 0), (-1, 2)).tolist()

    def _require_tensor(self, x: Any) -> tf.Tensor:
        if isinstance(x, Mapping):
            raise ValueError(
                f'{type(self).__name__} takes a batched tensor, such as batch["image"]. '
                f"Received: a dict with the keys {sorted(x)}"
            )
        return x


class BatchToSpaceND(_Blocks):
    """`ops.batch_to_space_nd` on a batched tensor.

    Args:
        block_shape: The block's size along each of the `M` axes after the batch.
        crops: `[M, 2]`: what is cut from the start and the end of each of those axes.

    Example:
        >>> layers.BatchToSpaceND([2, 2], [[0, 0], [0, 1]])(tf.zeros([8, 3, 5, 3])).shape
        TensorShape([2, 6, 9, 3])
    """

    def __init__(self, block_shape: Sequence[int], crops: Any, **kwargs: Any) -> None:
        super().__init__(block_shape, **kwargs)
        self.crops = self._check_edges(crops, "crops")

    def call(self, x: Any, training: bool = False, seed: Any = None) -> tf.Tensor:
        blocks, crops = np.array(self.block_shape), np.array(self.crops)
        return ops.batch_to_space_nd(self._require_tensor(x), blocks, crops)


class SpaceToBatchND(_Blocks):
    """`ops.space_to_batch_nd` on a batched tensor.

    Args:
        block_shape: The block's size along each of the `M` axes after the batch.
        paddings: `[M, 2]`: the zeros before and after each of those axes.

    Example:
        >>> layers.SpaceToBatchND([2, 2], [[0, 0], [0, 1]])(tf.zeros([2, 6, 9, 3])).shape
        TensorShape([8, 3, 5, 3])
    """

    def __init__(self, block_shape: Sequence[int], paddings: Any, **kwargs: Any) -> None:
        super().__init__(block_shape, **kwargs)
        self.paddings = self._check_edges(paddings, "paddings")

    def call(self, x: Any, training: bool = False, seed: Any = None) -> tf.Tensor:
        blocks, paddings = np.array(self.block_shape), np.array(self.paddings)
        return ops.space_to_batch_nd(self._require_tensor(x), blocks, paddings)
