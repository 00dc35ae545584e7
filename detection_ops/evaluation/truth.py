"""The ground truth: a source's images and objects, and the protocol that it calls for."""

import itertools
import os
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops import data, fields, files, layers
from detection_ops.data import sources
from detection_ops.datasets import images
from detection_ops.datasets.lookup import paths
from detection_ops.datasets.source import FolderSource
from detection_ops.decoding import LabelMap
from detection_ops.engine import lazy
from detection_ops.errors import DataError
from detection_ops.evaluation import objects, samples
from detection_ops.evaluation.objects import ObjectTable
from detection_ops.export.metadata import ExportMetadata
from detection_ops.images import exif
from detection_ops.images.codecs import EncodedImage
from detection_ops.layers import composer

_POSE_AREA = 0.53  # Of its box, for a pose whose area is unknown, as in xtcocotools.


class ImageInfo(NamedTuple):
    """An image of `(height, width)`. `path` is where it lies, or else its split and its name.

    `is_clipped` says that an annotated box crossed the image's edge. `root` is its dataset's
    folder, and `shrunk_from` its size before `max_side` reduced it.
    """

    source_id: str
    name: str
    size: tuple[int, int]
    path: str
    split: str | None
    is_clipped: bool = False
    root: str = ""
    shrunk_from: tuple[int, ...] = ()


class Truth:
    """A source as the first steps of `pipeline` read it, with its choice and numbering of classes.

    Attributes:
        names: The class names by id: the label map's, or else the records' own.
        label_map: The one that the source is read with, or else the source's own.
        regions: The ignored regions.
        checked: The classes that each image was checked for, or None if it was checked for all.
        incomplete: The classes of which an image has objects without a box.
        protocol: The rules that these call for, in words.
    """

    def __init__(self, source: Any, pipeline: layers.Pipeline, label_map: Any = None) -> None:
        self.entries, every = sources.entries(source), pipeline.flat_layers()
        self.reading = every[: len(composer.reading_steps(every, raw=True))]
        read = samples.read(self.entries, self.reading)
        self.images, self._is_plain = [*map(_image_info, read)], samples.ORIGIN in read[0]
        self.objects, self.regions = _objects(read), _regions(read)
        self.num_keypoints = max(sample.get(samples.NUM_KEYPOINTS, 0) for sample in read)
        self.own_label_map = find_label_map(self.entries)
        self.facts = ExportMetadata.from_pipeline(pipeline, label_map)
        maps = [getattr(step, "label_map", None) for step in self.reading]
        maps += [None if self.facts.remap else label_map, self.own_label_map]
        self.label_map: LabelMap | None = next(filter(None, maps), None)
        self.names = self.label_map.names if self.label_map else _stored_names(read)
        self._extras: dict[str, ObjectTable | None] = {}
        self._new_ids: list[Callable[[int], int | None]] = []
        self._read_lists(read)
        if self.facts.remap or label_map:
            self.relabel(
                self.facts.model_id, self.facts.names or self.facts.remap_names(self.names)
            )
        if not self.objects.required.any():
            first = self.entries[0]
            name = first[0] if sources.is_paths(first) else getattr(first, "name", "The input")
            raise DataError(f"{name}: the records hold no object to score against.")

    def _read_lists(self, read: list[samples.Sample]) -> None:
        absent, labelled = (
            _classes(read, key) for key in (fields.VERIFIED_NEG_CLASSES, fields.IMAGE_CLASSES)
        )
        self.incomplete = _classes(read, fields.NOT_EXHAUSTIVE_CLASSES)
        is_federated = any(any(x.get(samples.FEDERATED, ())) for x in read)
        is_federated |= bool(len(absent) or len(self.incomplete))
        # The Object Detection API stores a label that was verified as absent with a confidence 0.
        is_federated |= any(0 in x.get(fields.IMAGE_CONFIDENCES, ()) for x in read)
        self.checked, self.protocol = None, "COCO"
        if is_federated:
            self.checked = ObjectTable.concatenate([absent, labelled, self.incomplete])
            self.protocol = "LVIS"
        if self.objects.groups.any() or (is_federated and len(labelled)):
            self.protocol = "Open Images"
        self.protocol += ", with ignored regions" * bool(len(self.regions))
        self.protocol += ", without difficult objects" * bool(self.objects.optional.any())

    def new_id(self, number: int | None) -> int | None:
        """The id under which a class of `label_map` is scored, or None if it is left out."""
        for step in self._new_ids:
            number = None if number is None else step(number)
        return number

    def keypoint_orders(self) -> dict[int | None, list[int]]:
        """The slots of each class's own keypoints, where the source's classes differ in them."""
        own, read_with = self.own_label_map or self.label_map, self.label_map
        if not (own and read_with):
            return {}
        orders = {name: own.keypoint_orders.get(str(number)) for name, number in own.ids.items()}
        return {self.new_id(read_with.ids.get(name)): x for name, x in orders.items() if x}

    def relabel(self, new_id: Callable[[int], int | None], names: dict[int, str]) -> None:
        self._new_ids.append(new_id)
        self.objects, self.incomplete = (x.relabel(new_id) for x in (self.objects, self.incomplete))
        self.checked = None if self.checked is None else self.checked.relabel(new_id)
        self.names = names

    def detection_limit(self, usual: int | None = None) -> int:
        """The protocol's own limit, or twice the objects of the fullest image if they exceed it."""
        usual = usual or (300 if self.protocol.startswith("LVIS") else 100)
        most = int(np.bincount(self.objects.images, minlength=1).max())
        return usual if most <= usual else -(-2 * most // 100) * 100

    def with_extra(self, what: str, num_keypoints: int = 0) -> ObjectTable | None:
        """`objects` with "masks", "keypoints" or "oriented_boxes". Else None, with a warning."""
        if what not in self._extras:
            found, cause = None, "the source has none"
            try:
                read = samples.read(self.entries, self.reading, what, num_keypoints)
                found = _objects(read, what)
            except (tf.errors.InvalidArgumentError, DataError) as error:
                cause = getattr(error, "message", str(error))
            if found is None or getattr(found, what) is None:
                warnings.warn(f"The detected {what} are not scored: {cause}", stacklevel=2)
                found = None
            self._extras[what] = found and found.relabel(self.new_id)
        return self._extras[what]

    def stored(self, as_files: str) -> Iterator[bytes | np.ndarray]:
        """Yields each image as training sees it: its pixels, or its file.

        `as_files` says which stay files: "none", "jpeg" (those without an EXIF rotation) or "all".
        """
        steps = [*self.reading, _KeepImage(as_files), lambda x: (x["file"], x["pixels"])]
        for file, pixels in data.load(self.entries, steps, batch_size=1).as_numpy_iterator():
            yield file[0] or pixels[0]

    def pixels(self, wanted: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Yields the index and pixels of the `wanted` images, and decodes no other."""
        elements: Any = samples.read_records(self.entries) if self._is_plain else self.stored("all")
        for index, image in enumerate(itertools.islice(elements, max(wanted, default=-1) + 1)):
            if index not in wanted:
                continue
            if self._is_plain:
                origin, element = image
                record = origin[element] if isinstance(origin, FolderSource) else element
                image = samples.parse(record).encoded
            is_file = isinstance(image, bytes)
            yield index, images.decode_rgb(image, exif=False) if is_file else image[..., :3]


def find_label_map(entries: list[Any]) -> LabelMap | None:
    """The source's own, or the one that `convert` wrote beside its records."""
    if not sources.is_paths(first := entries[0]):
        return getattr(first, "label_map", None)
    folder, name = os.path.split(first[0])
    path = files.join(folder or ".", paths.LABEL_MAP)
    return LabelMap.load(path) if paths.SHARD.fullmatch(name) and files.exists(path) else None


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _image_info(sample: samples.Sample) -> ImageInfo:
    source_id, name = (_text(sample.get(key, "")) for key in (fields.SOURCE_ID, fields.FILENAME))
    (origin, index), path = sample.get(samples.ORIGIN, ("", None)), name or source_id
    if isinstance(origin, FolderSource):
        entry = origin.entries[index]
        split, path = entry.split, path if entry.content else str(entry.path)
        root = origin.image_root
    else:
        root = ""
        split = paths.parse_split(paths.get_stem(origin), loosely=True)
        path = f"{split}/{path}" if split else path
    height, width = map(int, sample[fields.ORIGINAL_SHAPE])
    is_clipped, earlier = any(sample.get(samples.CLIPPED, ())), sample.get(samples.SHRUNK_FROM, ())
    return ImageInfo(
        source_id or name, name, (height, width), path, split, is_clipped, root, (*earlier,)
    )


def _stored_names(read: list[samples.Sample]) -> dict[int, str]:
    pairs = (zip(x[fields.CLASSES], x.get(samples.TEXT, ()), strict=False) for x in read)
    return dict(sorted({int(n): _text(text) for own in pairs for n, text in own if text}.items()))


def _objects(read: list[samples.Sample], extra: str = "") -> ObjectTable:
    counts = [len(sample[fields.CLASSES]) for sample in read]

    def column(key: str, dtype: Any, default: Any = 0) -> np.ndarray:
        rows = (x.get(key, [default] * count) for x, count in zip(read, counts, strict=True))
        return np.array([row for own in rows for row in own], dtype)

    owners = np.repeat(np.arange(len(read)), counts)
    sizes = np.array([sample[fields.ORIGINAL_SHAPE] for sample in read])[owners]
    boxes = objects.pixel_boxes(column(fields.BOXES, np.float32).reshape(-1, 4), sizes)
    areas, box_areas = column(fields.AREA, np.float32), boxes[:, 2] * boxes[:, 3]
    groups = column(fields.GROUP_OF, bool)
    table = ObjectTable(
        owners,
        boxes,
        column(fields.CLASSES, np.int64),
        areas=np.where(areas > 0, areas, box_areas),
        crowds=column(fields.IS_CROWD, bool) | groups,
        groups=groups,
        optional=column(fields.DIFFICULT, bool),
    )
    present = {key for sample, count in zip(read, counts, strict=True) if count for key in sample}
    if extra == "masks" and fields.MASKS in present:
        has_mask = column(fields.MASK_WEIGHTS, float, 1) > 0
        return table.replace(masks=np.where(has_mask, column(fields.MASKS, object, None), None))  # type: ignore[call-overload]
    if extra == "oriented_boxes" and fields.ORIENTED_BOXES in present:
        points = column(fields.ORIENTED_BOXES, float, np.zeros((4, 2)))
        return table.replace(oriented_boxes=objects.pixel_points(points, sizes[:, None]))
    if extra == "keypoints" and fields.KEYPOINTS in present:
        count = max(x[fields.KEYPOINTS].shape[1] for x in read if fields.KEYPOINTS in x)
        points = column(fields.KEYPOINTS, float, np.full((count, 2), np.nan))
        seen = column(fields.KEYPOINT_VISIBILITIES, bool, np.ones(count))
        is_known = column(samples.AREA_IS_STATED, bool) | ~np.isclose(table.areas, box_areas, 1e-3)
        return table.replace(
            keypoints=objects.pixel_keypoints(points, seen, sizes[:, None]),
            areas=np.where(is_known, table.areas, _POSE_AREA * box_areas),
        )
    return table


def _classes(read: list[samples.Sample], key: str) -> ObjectTable:
    """A list of classes that images have, as a table without boxes."""
    pairs = [(index, number) for index, x in enumerate(read) for number in x.get(key, ())]
    owners, classes = np.array(pairs, np.int64).reshape(-1, 2).T
    return ObjectTable(owners, np.zeros((len(owners), 4)), classes)


def _regions(read: list[samples.Sample]) -> ObjectTable:
    counts = [len(sample.get(samples.REGIONS, ())) // 4 for sample in read]
    owners = np.repeat(np.arange(len(read)), counts)
    sizes = np.array([sample[fields.ORIGINAL_SHAPE] for sample in read])[owners]
    boxes = np.reshape([value for x in read for value in x.get(samples.REGIONS, ())], (-1, 4))
    return ObjectTable(owners, objects.pixel_boxes(boxes, sizes), owners * 0)


class _KeepImage(layers.SampleLayer):
    """Adds the fields `file` and `pixels`, of which one is empty."""

    geometric = False

    def __init__(self, as_files: str) -> None:
        super().__init__()
        self.as_files = as_files

    def apply(self, plan: layers.Plan, context: layers.Context) -> layers.Plan:
        source = plan.image.source
        image = source.image if isinstance(source, lazy.StoredImage) else None

        def pixels() -> tuple[tf.Tensor, tf.Tensor]:
            drawn = plan.state.renderer.draw_image(plan.image)
            drawn = tf.saturate_cast(
                tf.round(drawn) if drawn.dtype.is_floating else drawn, tf.uint8
            )
            return tf.constant(""), tf.repeat(drawn, 3, 2) if drawn.shape[2] == 1 else drawn

        if self.as_files == "none" or not isinstance(image, EncodedImage):
            file, drawn = pixels()
        else:
            as_it_is = image.is_jpeg & tf.equal(exif.orientation(image), 1)
            nothing = lambda: (image.data, tf.zeros([0, 0, 3], tf.uint8))  # noqa: E731
            file, drawn = tf.cond(as_it_is | (self.as_files == "all"), nothing, pixels)
        return plan.with_fields({"file": file, "pixels": drawn})
