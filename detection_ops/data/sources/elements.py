"""Dicts as elements: each travels as one string, as a record does."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from detection_ops import fields
from detection_ops.errors import DataError

Specs = Mapping[str, tf.TensorSpec | None]
"""Keys, with "/" between nested ones, and for each its spec if that is known beforehand."""

SAMPLE: Specs = {
    fields.BOXES: tf.TensorSpec([None, 4]),
    fields.CLASSES: tf.TensorSpec([None], tf.int64),
}
_MOST_COORDINATES = 4


def pack(element: Any) -> tf.Tensor:
    leaves = tf.nest.flatten(element, expand_composites=True)
    return tf.io.serialize_tensor([tf.io.serialize_tensor(leaf) for leaf in leaves])


def unpack(packed: tf.Tensor, spec: Any) -> Any:
    specs = tf.nest.flatten(spec, expand_composites=True)
    parts = tf.unstack(tf.io.parse_tensor(packed, tf.string), len(specs))
    leaves = [tf.io.parse_tensor(part, s.dtype) for part, s in zip(parts, specs, strict=True)]
    for leaf, each in zip(leaves, specs, strict=True):
        leaf.set_shape(each.shape)
    return tf.nest.pack_sequence_as(spec, leaves, expand_composites=True)


class Converter:
    """Turns Python dicts into what `unpack` reads. Types and ranks come from `examples`.

    Args:
        examples: Some elements. A list that is empty in all of them is taken for float32 `[N]`.
        image: The key of the image, which is made RGB if Pillow holds it.
        known: What is known of some keys.
        only_known: Whether to leave out all other keys.

    Attributes:
        spec: The elements' structure, as nested dicts.
    """

    def __init__(self, examples: Sequence[Any], image: str, known: Specs, only_known: bool) -> None:
        self._image, self._specs = image, {}
        self.spec: dict[str, Any] = {}
        flat = [flattened(example) for example in examples]
        for key in known if only_known else dict.fromkeys(key for each in flat for key in each):
            try:
                arrays = [self._array(key, each[key]) for each in flat if key in each]
            except ValueError as error:
                if key in known or key == image:
                    raise DataError(f"The first elements cannot be read: {error}") from None
                warnings.warn(f"{key} is left out of every element: {error}", stacklevel=2)
                continue
            # An empty list of objects has no keys of its own.
            if not (arrays or (known.get(key) and all(key.rpartition("/")[0] in x for x in flat))):
                found = sorted(set().union(*flat))
                raise DataError(f'No element has the key "{key}". They have: {found}')
            filled = [array for array in arrays if array.size]
            if known.get(key) and filled and all(array.dtype == object for array in filled):
                raise DataError(
                    f'"{key}" holds texts, such as {filled[0].flat[0]!r}. Turn them into numbers '
                    "first: for classes, their place in your list of names."
                )
            self._specs[key] = known.get(key) or _spec_of(arrays)
            *outer, last = key.split("/") if key not in examples[0] else [key]
            level = self.spec
            for name in outer:
                level = level.setdefault(name, {})
            level[last] = key
        self._order = tf.nest.flatten(self.spec)
        self.spec = tf.nest.map_structure(self._specs.get, self.spec)

    def pack(self, element: Any) -> bytes:
        flat = flattened(element)
        leaves = [_serialised(self._conform(key, flat)) for key in self._order]
        return _serialised(np.array(leaves, object))

    def _conform(self, key: str, flat: Mapping[str, Any]) -> np.ndarray:
        spec = self._specs[key]
        if key not in flat and key.rpartition("/")[0] not in flat:
            raise ValueError(f'it lacks the key "{key}", which the first elements have.')
        array = self._array(key, flat.get(key, []))
        dtype = spec.dtype.as_numpy_dtype
        if not array.size and spec.shape.rank and array.ndim != spec.shape.rank:
            return np.zeros([size or 0 for size in spec.shape], dtype)
        same_kind = (array.dtype == object) == (spec.dtype == tf.string) or not array.size
        cast = array.astype(dtype, copy=False) if same_kind else array
        exact = cast is array or spec.dtype.is_floating or np.array_equal(cast, array)
        if not (same_kind and exact and spec.shape.is_compatible_with(array.shape)):
            raise ValueError(
                f'"{key}" is {array.dtype} of shape {array.shape}, where {spec.dtype.name} of '
                f"shape {spec.shape} is expected. Give it one type and rank in every element."
            )
        return cast

    def _array(self, key: str, value: Any) -> np.ndarray:
        if isinstance(value, Image.Image) and key == self._image:
            if value.mode.startswith("I") or value.mode == "F":
                raise ValueError(f'"{key}" has the mode {value.mode}. Scale it to 8 bits.')
            value = value.convert("RGB") if value.mode != "RGB" else value
        leaves = [] if hasattr(value, "dtype") else tf.nest.flatten(value)
        try:
            # NumPy's own type for bytes would drop their trailing zeros.
            array = np.asarray(value, object if _are_texts(leaves[:1]) else None)
        except ValueError:
            raise ValueError(f'"{key}" holds lists of different lengths.') from None
        if array.dtype.kind in "SUO" and not _are_texts(array.flat) and array.size:
            raise ValueError(
                f'"{key}" holds other things than numbers or texts, such as None. Fill them in, '
                "or use another key."
            )
        if key == self._image and array.ndim == 2:
            array = np.repeat(array[..., None], 3, 2)
        return array.astype(object) if array.dtype.kind in "SU" else array


def flattened(element: Any, prefix: str = "") -> dict[str, Any]:
    """A nested dict with keys such as "objects/bbox". A list of dicts counts as a dict of lists."""
    if isinstance(element, list) and element and all(isinstance(x, Mapping) for x in element):
        element = {key: [each.get(key) for each in element] for key in element[0]}
    if not isinstance(element, Mapping):
        return {prefix[:-1]: element}
    return {
        key: value
        for name, inner in element.items()
        for key, value in flattened(inner, f"{prefix}{name}/").items()
    }


def _are_texts(values: Iterable[Any]) -> bool:
    kinds = {isinstance(value, str | bytes) for value in values}
    return kinds == {True}


def _spec_of(arrays: Sequence[np.ndarray]) -> tf.TensorSpec:
    """Every axis may vary, but for a last one of channels or coordinates."""
    filled = [array for array in arrays if array.size] or [max(arrays, key=np.ndim)]
    dtype = np.result_type(*(array.dtype for array in filled))
    shape: list[int | None] = [None] * filled[0].ndim
    if len(shape) > 1 and all(x.shape[-1:] == filled[0].shape[-1:] for x in filled):
        shape[-1] = last if 0 < (last := filled[0].shape[-1]) <= _MOST_COORDINATES else None
    return tf.TensorSpec(shape, tf.float32 if dtype == np.float64 else tf.as_dtype(dtype))


def _serialised(array: np.ndarray) -> bytes:
    return tf.make_tensor_proto(array).SerializeToString()
