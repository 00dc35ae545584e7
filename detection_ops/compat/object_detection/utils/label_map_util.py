"""Label maps as messages, dicts and lists of categories. This module does not import TensorFlow."""

import collections
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from detection_ops.decoding.label_map import get_keypoint_slots, load_lenient_proto
from detection_ops.errors import DataError
from detection_ops.protos import label_map_pb2

Category = dict[str, Any]

_FREQUENCIES = {label_map_pb2.FREQUENT: "f", label_map_pb2.COMMON: "c", label_map_pb2.RARE: "r"}


def load_labelmap(path: Any) -> label_map_pb2.StringIntLabelMap:
    """Reads a `.pbtxt` file. Ids start at 1; only "background" may have the id 0."""
    label_map = load_lenient_proto(path)
    for item in label_map.item:
        if item.id == 0 and "background" not in (item.name, item.display_name):
            source = os.fspath(path) if isinstance(path, str | os.PathLike) else "The label map"
            raise DataError(
                f'{source} gives "{item.name or item.display_name}" the id 0, which is reserved '
                'for an item named "background". Number the classes from 1.'
            )
    return label_map


def get_label_map_dict(
    label_map_path_or_proto: Any,
    use_display_name: bool = False,
    fill_in_gaps_and_background: bool = False,
) -> dict[str, int]:
    """Returns `{name: id}`. Filling adds "background" for 0 and `str(id)` for each unused id."""
    items = load_labelmap(label_map_path_or_proto).item
    ids = {item.display_name if use_display_name else item.name: item.id for item in items}
    if fill_in_gaps_and_background:
        used = set(ids.values())
        ids |= {str(i) if i else "background": i for i in range(max(used)) if i not in used}
    return ids


def get_max_label_map_index(label_map: Any) -> int:
    """Returns the largest id of a message."""
    return max(item.id for item in label_map.item)


def convert_label_map_to_categories(
    label_map: Any, max_num_classes: int, use_display_name: bool = True
) -> list[Category]:
    """Returns `{"id", "name"}` for the first item of each id from 1 to `max_num_classes`.

    A category also has "frequency", "instance_count" and "keypoints" if its item does. With
    `None` for the map, the names are "category_1" and so on.
    """
    if label_map is None:
        return [{"id": i, "name": f"category_{i}"} for i in range(1, max_num_classes + 1)]
    categories: dict[int, Category] = {}
    for item in label_map.item:
        if 0 < item.id <= max_num_classes and item.id not in categories:
            categories[item.id] = _category(item, use_display_name)
    return list(categories.values())


def _category(item: Any, use_display_name: bool) -> Category:
    shown = use_display_name and item.HasField("display_name")
    category = {"id": item.id, "name": item.display_name if shown else item.name}
    if item.frequency in _FREQUENCIES:
        category["frequency"] = _FREQUENCIES[item.frequency]
    if item.HasField("instance_count"):
        category["instance_count"] = item.instance_count
    if item.keypoints:
        _refuse_repeats("id", (point.id for point in item.keypoints))
        category["keypoints"] = {point.label: point.id for point in item.keypoints}
    return category


def _refuse_repeats(what: str, values: Iterable[Any]) -> None:
    for value, count in collections.Counter(values).items():
        if count > 1:
            raise DataError(f"The label map has the keypoint {what} {value!r} twice. Keep one.")


def create_category_index(categories: Iterable[Category]) -> dict[int, Category]:
    """Returns `{id: category}`."""
    return {category["id"]: category for category in categories}


def create_categories_from_labelmap(
    label_map_path: Any, use_display_name: bool = True
) -> list[Category]:
    """Returns every category of a file."""
    label_map = load_labelmap(label_map_path)
    largest = get_max_label_map_index(label_map)
    return convert_label_map_to_categories(label_map, largest, use_display_name)


def create_category_index_from_labelmap(
    label_map_path: Any, use_display_name: bool = True
) -> dict[int, Category]:
    """Returns `{id: category}` for every category of a file."""
    return create_category_index(create_categories_from_labelmap(label_map_path, use_display_name))


def create_class_agnostic_category_index() -> dict[int, Category]:
    """Returns the index of a detector whose one class is "object"."""
    return create_category_index([{"id": 1, "name": "object"}])


def get_keypoint_label_map_dict(label_map_path_or_proto: Any) -> dict[str, int]:
    """Returns `{label: id}` for the keypoints of all items. Neither may repeat."""
    label_map = load_labelmap(label_map_path_or_proto)
    points = [point for item in label_map.item for point in item.keypoints]
    _refuse_repeats("label", (point.label for point in points))
    _refuse_repeats("id", (point.id for point in points))
    return get_keypoint_slots(label_map)


def get_label_map_hierarchy_lut(
    label_map_path_or_proto: Any, include_identity: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ancestors and the descendants: `[max_id, max_id]`, 1 at `[id-1, related-1]`."""
    label_map = load_labelmap(label_map_path_or_proto)
    size = get_max_label_map_index(label_map)
    ancestors, descendants = np.zeros((2, size, size))
    for item in label_map.item:
        for table, related in ((ancestors, item.ancestor_ids), (descendants, item.descendant_ids)):
            for other in related:
                if item.id == 0 or not 0 < other <= size:
                    raise DataError(
                        f"The label map relates the id {item.id} to the id {other}. "
                        f"Both must be from 1 to {size}."
                    )
                table[item.id - 1, other - 1] = 1
    if include_identity:
        return ancestors + np.eye(size), descendants + np.eye(size)
    return ancestors, descendants
