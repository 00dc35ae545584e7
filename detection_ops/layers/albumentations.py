"""Runs transforms of the Albumentations package as a step. It imports that only when used."""

import copy
import json
import os
import random
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import kinds
from detection_ops.engine.kinds import Sample
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.moves import NanPointFilter
from detection_ops.engine.plan import Plan
from detection_ops.engine.render.tensorflow import filters
from detection_ops.engine.view import View, image_size, to_float
from detection_ops.layers import arguments, composer
from detection_ops.layers.color import require_unnormalized
from detection_ops.layers.context import Context
from detection_ops.layers.flip_rotate import RandomFlip
from detection_ops.layers.sample_layer import SampleLayer
from detection_ops.ops import boxes as box_ops

_IMAGE, _BOXES, _POINTS = fields.IMAGE, fields.BOXES, fields.KEYPOINTS
_NAMES = {fields.MASKS: "masks", fields.SEMANTIC_MASK: "mask"}
_MIRRORS = {"HorizontalFlip", "VerticalFlip", "Transpose", "D4", "SquareSymmetry"}
_CONVERTERS = {"Normalize", "ToFloat", "FromFloat", "ToTensorV2"}


class Albumentations(SampleLayer):
    """Runs transforms of the `albumentations` package in training, with draws from our seed.

    Boxes, masks, keypoints and every plain field follow, and what a dropout erases leaves them all.
    It does nothing outside training, so exports leave it out: resize and normalise with our layers.

    Args:
        transforms: A list of its transforms, or of the JSON of their `albumentations.to_dict`.
        min_visible: Objects with less than this fraction of their box left are dropped.
        keypoint_permutation: As for `RandomFlip`, for transforms that mirror the image.

    Example:
        >>> import albumentations as A
        >>> sample = {"image": np.zeros([4, 8, 3], "uint8"), "groundtruth_boxes": [[0, 0, 1, 0.25]]}
        >>> result = layers.Albumentations([A.HorizontalFlip(p=1)])(sample, training=True)
        >>> result["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.75, 1.0, 1.0]]
    """

    needs_pixels = True
    not_compiled = not_on_workers = "It runs Python."

    def __init__(
        self,
        transforms: Sequence[Any],
        *,
        min_visible: float = 0.0,
        keypoint_permutation: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        library = _import_library()
        is_list = isinstance(transforms, list | tuple) and len(transforms) > 0
        self._transforms = tuple(map(_as_transform, transforms if is_list else [transforms]))
        self.min_visible = arguments.fraction(min_visible, "min_visible")
        self.keypoint_permutation = arguments.permutation(keypoint_permutation)
        leaves = list(_flatten(self._transforms))
        self.geometric = not all(isinstance(x, library.ImageOnlyTransform) for x in leaves)
        self._mirrors = any(map(_can_mirror, leaves))

    @property
    def transforms(self) -> list[str]:
        """The transforms as JSON, which is how configs and `.keras` files hold them."""
        try:
            texts = [json.dumps(_import_library().to_dict(each)) for each in self._transforms]
            list(map(_as_transform, texts))
        except (NotImplementedError, TypeError, ValueError) as error:
            raise ValueError(f"Albumentations cannot save these transforms. {error}") from error
        return texts

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        require_unnormalized(self, plan)
        seed = context.seed()
        if not self.geometric:
            return plan.map_image(lambda image: self._run({_IMAGE: image}, seed, plan)[_IMAGE])
        found = self._run(_draw_targets(plan), seed, plan)
        rows, mirrored = found.pop("rows"), found.pop("mirrored")
        view, values = View.from_size(image_size(found[_IMAGE])), plan.fields
        if _BOXES in values:
            values = {key: kinds.get(key, plan.table).take(v, rows) for key, v in values.items()}
            before = box_ops.area(to_float(values[_BOXES])) * to_float(tf.reduce_prod(plan.size))
            after = box_ops.area(found[_BOXES]) * to_float(tf.reduce_prod(view.size))
            if fields.AREA in values:
                values[fields.AREA] = to_float(values[fields.AREA]) * after / (before + 1e-9)
        values |= {key: kinds.get(key, plan.table).wrap(v, view) for key, v in found.items()}
        plan = plan.replace(values=values, view=view, transform=tf.fill([3, 3], float("nan")))
        least = plan.state.min_rows  # As a tensor it allows for objects that were repeated.
        least = None if least is None else tf.convert_to_tensor(least)
        plan, _ = plan.with_state(rows_vary=True, min_rows=least).apply_move(NanPointFilter())
        if not (self._mirrors and _POINTS in values):
            return plan
        # Mirrored twice, the image is as it was, and left and right have swapped names.
        flip, own = RandomFlip(1, self.keypoint_permutation), context.branch()
        swaps = [lambda: plan, lambda: flip.apply(plan.flip(x=True), own.rewind())]
        return composer.choose(mirrored, swaps, [flip], plan, context)

    def _run(self, given: Sample, seed: tf.Tensor, plan: Plan) -> Sample:
        """Calls `_Runner` from the graph. Albumentations takes bytes, or floats from 0 to 1."""
        image, white = given[_IMAGE], plan.image.white_level()
        targets = [kinds.get(key, plan.table).field for key in given]
        run = _Runner(self._transforms, self.min_visible, targets)
        given = given if image.dtype == tf.uint8 else given | {_IMAGE: to_float(image) / white}
        types = [*(value.dtype for value in given.values()), tf.int32, tf.int32]
        *results, rows, mirrored = tf.numpy_function(run, [seed, *given.values()], types, False)
        for target, result, value in zip(targets, results, given.values(), strict=True):
            resized = 3 if target.key in plan.masks else 1 if target.per_object else 2
            result.set_shape([*[None] * resized, *value.shape[resized:]])
        found = dict(zip(given, results, strict=True))
        if image.dtype != tf.uint8:
            found[_IMAGE] = filters.cast_like(found[_IMAGE] * white, image)
        return found | {"rows": tf.reshape(rows, [-1]), "mirrored": tf.reshape(mirrored, [])}


def _draw_targets(plan: Plan) -> Sample:
    """Renders everything that Albumentations is to move, as tensors."""
    renderer, targets = plan.state.renderer, {}
    for key, value in plan.values.items():
        if isinstance(value, LazyImage):
            targets[key] = renderer.draw_image(value)
        elif isinstance(value, LazyMasks):
            targets[key] = renderer.draw_masks(value.resize(plan.size))
        elif key in (_BOXES, _POINTS):
            targets[key] = to_float(value)
        elif key != fields.AREA and kinds.get(key, plan.table).field.kind != "plain":
            raise ValueError(
                f"Albumentations cannot move {key}. Give it only transforms that change pixels, "
                "and move the image with our layers."
            )
    return targets


class _Runner:
    """Runs the transforms in Python. Returns the targets, the kept rows, and 1 if it mirrored."""

    def __init__(self, transforms: Any, min_visible: float, targets: list[fields.Field]) -> None:
        self._transforms, self._min_visible = transforms, min_visible
        self._keys, self._local = [target.key for target in targets], threading.local()
        rest = [target for target in targets if target.key not in (_IMAGE, _BOXES, _POINTS)]
        self._masks = [target.key for target in rest if target.per_object]
        self._paddings = {target.key: target.padding for target in rest if not target.per_object}

    def __call__(self, seed: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        given = dict(zip(self._keys, arrays, strict=True))
        compose, generator = self._get_compose(), np.random.default_rng(seed.view(np.uint64))
        # `set_random_seed` would give all transforms the same draws.
        compose.set_random_state(generator, random.Random(generator.bytes(16)))
        leaves = list(_flatten(compose.transforms))
        for leaf in leaves:
            leaf.params = {}  # Those that run then hold what they drew.
        try:
            found, rows = self._unpack(compose(**self._pack(given)), given)
        except Exception as error:  # TensorFlow and the loader pass on only some kinds.
            raise ValueError(f"Albumentations failed. {type(error).__name__}: {error}") from error
        if _BOXES in given and fields.MASKS in given and any(map(_has_erased, leaves)):
            found, rows = self._fit_to_masks(found, rows, given[fields.MASKS])
        mirrors = sum(
            leaf.params.get("group_element", "h") in ("h", "v", "t", "hvt")
            for leaf in leaves
            if leaf.params and _can_mirror(leaf)
        )
        results = [np.array(found[key], value.dtype) for key, value in given.items()]
        return [*results, rows, np.array(mirrors % 2, np.int32)]

    def _get_compose(self) -> Any:
        """Returns this thread's own copy, since transforms hold their random state."""
        if not hasattr(self._local, "compose"):
            library = _import_library()
            names = dict.fromkeys(self._masks, "masks")
            names |= dict.fromkeys([*self._paddings, "inside"], "mask")
            boxes = library.BboxParams("albumentations", min_visibility=self._min_visible)
            transforms = copy.deepcopy(list(self._transforms))
            for leaf in _flatten(transforms):
                if hasattr(leaf, "fill_mask"):  # Padding and holes belong to no object.
                    leaf.fill_mask = 0
                if hasattr(leaf, "mask_drop_value"):  # It hits other pixels than in the image.
                    leaf.mask_drop_value = None
            self._local.compose = library.Compose(
                transforms,
                boxes if _BOXES in self._keys else None,
                library.KeypointParams("xy") if _POINTS in self._keys else None,
                {key: kind for key, kind in names.items() if key not in _NAMES},
            )
        return self._local.compose

    def _pack(self, given: Sample) -> Sample:
        """Builds Albumentations' arguments. Boxes and keypoints end in an index column."""
        size = np.array(given[_IMAGE].shape[1::-1])
        packed = {"image": given[_IMAGE].copy()}
        for key in self._masks:
            if len(given[key]):
                packed[_NAMES.get(key, key)] = given[key].copy()
        for key in self._paddings:
            labels = given[key].astype(np.float32)  # OpenCV cannot warp every integer type.
            packed[_NAMES.get(key, key)] = labels[..., 0] if labels.shape[2] == 1 else labels
        if self._paddings:  # This mask shows afterwards where padding and holes are.
            packed["inside"] = np.ones(size[::-1], np.uint8)
        if _BOXES in given:  # It refuses boxes without area, and those that stick out.
            start, end = np.split(given[_BOXES][:, [1, 0, 3, 2]], 2, 1)
            start = start.clip(0, 1 - (thin := 0.01 / size))
            corners = [start, end.clip(start + thin, 1), np.arange(len(start))]
            packed["bboxes"] = np.column_stack(corners).astype(np.float32)
        if _POINTS in given:  # It counts from the centre of the first pixel.
            points = given[_POINTS].reshape(-1, 2)[:, ::-1]
            shown = np.flatnonzero((np.abs(points - 0.5) <= 0.5).all(1))
            points = (points[shown] * size - 0.5).clip(0, size - 1)
            packed["keypoints"] = np.column_stack([points, shown]).astype(np.float32)
        return packed

    def _unpack(self, result: Sample, given: Sample) -> tuple[Sample, np.ndarray]:
        image, before = np.atleast_3d(result["image"]), given[_IMAGE]
        if (image.dtype, image.shape[2]) != (before.dtype, before.shape[2]):
            raise ValueError(
                "The transforms must keep the image's type and channels. Received: "
                f"{image.dtype} of shape {image.shape} from {before.dtype} of {before.shape}"
            )
        found, size = {_IMAGE: image}, image.shape[:2]
        boxes = np.reshape(result.get("bboxes", []), [-1, 5])
        found[_BOXES], rows = boxes[:, [1, 0, 3, 2]], boxes[:, 4].astype(np.int32)
        if len(set(rows)) < len(rows) and (self._masks or _POINTS in given):
            raise ValueError(
                "A transform repeated or split an object, whose masks and keypoints cannot "
                "follow. Pad with a constant, not with a reflection."
            )
        kept = rows if _BOXES in given else slice(None)
        for key in self._masks:
            found[key] = np.reshape(result.get(_NAMES.get(key, key), []), [-1, *size])[kept]
        for key, padding in self._paddings.items():
            inside = np.atleast_3d(result["inside"]) > 0
            found[key] = np.where(inside, np.atleast_3d(result[_NAMES.get(key, key)]), padding)
        if _POINTS in given:
            x, y, index = np.reshape(result["keypoints"], [-1, 3]).T
            points = np.full([given[_POINTS].size // 2, 2], np.nan)
            points[index.astype(int)] = (np.stack([y, x], 1) + 0.5) / size
            points[(points > 1 + 1e-6).any(1)] = np.nan
            found[_POINTS] = points.reshape(given[_POINTS].shape)[kept]
        return found, rows

    def _fit_to_masks(
        self, found: Sample, rows: np.ndarray, before: np.ndarray
    ) -> tuple[Sample, np.ndarray]:
        """Takes each box from what is left of its mask, and drops objects that lost their mask."""
        kept = ~np.asarray(before.any((1, 2)))[rows]  # An object without a mask keeps its box.
        for row, mask in enumerate(found[fields.MASKS]):
            ys, xs = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
            if len(ys):
                corners = [ys[0], xs[0], ys[-1] + 1, xs[-1] + 1]
                found[_BOXES][row], kept[row] = corners / np.tile(mask.shape, 2), True
        per_object = found.keys() & {_BOXES, _POINTS, *self._masks}
        return found | {key: found[key][kept] for key in per_object}, rows[kept]


def _import_library() -> Any:
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # Or it asks the internet for news.
    try:
        import albumentations
    except ImportError as error:
        raise ImportError('This step needs a package: run "pip install albumentations".') from error
    return albumentations


def _as_transform(given: Any) -> Any:
    library = _import_library()
    if isinstance(given, str):
        try:
            given = library.from_dict(json.loads(given))
        except (KeyError, TypeError, ValueError) as error:
            rule = f"what albumentations.to_dict gave, as JSON ({error!r})"
            raise arguments.refuse("transforms", rule, given) from None
    if not isinstance(given, library.BasicTransform | library.BaseCompose):
        raise arguments.refuse("transforms", "a list of Albumentations' transforms", given)
    if isinstance(given, library.Compose) and given.processors:
        rule = "without `bbox_params` and `keypoint_params`, which this layer sets"
        raise arguments.refuse("transforms", f"{rule}: pass the Compose's `.transforms`", given)
    for leaf in _flatten([given]):
        if type(leaf).__name__ in _CONVERTERS:
            rule = "augmentations only, as evaluation leaves them out: use layers.Normalize"
            raise arguments.refuse("transforms", rule, leaf)
        if getattr(leaf, "bbox_labels", None):
            rule = "without `bbox_labels`, as the transforms are not given the classes"
            raise arguments.refuse("transforms", rule, leaf)
    return given


def _flatten(transforms: Iterable[Any]) -> Iterator[Any]:
    for each in transforms:
        yield from _flatten(each.transforms) if hasattr(each, "transforms") else [each]


def _has_erased(transform: Any) -> bool:
    """Returns whether a transform has just run as a dropout, which erases part of the image."""
    return any(np.any(transform.params.get(name)) for name in ("holes", "dropout_mask"))


def _can_mirror(transform: Any) -> bool:
    return any(base.__name__ in _MIRRORS for base in type(transform).__mro__)
