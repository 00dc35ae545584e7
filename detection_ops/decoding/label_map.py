"""Reads and writes label maps, which give class names their ids. It needs no TensorFlow."""

import copy
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import text_format

from detection_ops import files
from detection_ops.decoding import outline, text_proto
from detection_ops.errors import DataError
from detection_ops.protos.label_map_pb2 import StringIntLabelMap, StringIntLabelMapItem

_FORM = 'Write one block for each class, such as: item { id: 1 name: "cat" }'
_BACKGROUND = re.compile(
    r"(back_?ground|bg|none(_of_the_above)?|nothing|no_?object|empty|blank|void|null|n_?a"
    r"|unlabell?ed|unknown|ignored?(_regions?)?|)(_class)?"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_SIDE = re.compile(r"\b(left|right)|(left|right)\b|\b[lr]\b")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


class LabelMap:
    """The classes of a dataset.

    Args:
        proto: A `StringIntLabelMap` message, which is validated and copied.
        source: The file's name, for errors.
        text: The file's contents, so that an error can give the line.

    Attributes:
        ids: Name to id. An item without a `name` goes by its `display_name`.
        names: Id to the name to show, by rising id: the `display_name` if there is one. Of several
            items with one id, the first counts.
        num_classes: The largest id.
        bit_depth: The bits in use in the dataset's 16-bit images, or None. The file has it as the
            comment `# bit_depth: 12`, which the Object Detection API passes over.
        keypoint_names: The keypoints' names by slot, if the slots count from 0 without gaps.
        keypoint_permutation: For each slot, that of its twin in a mirror; None if that is unknown.
            It is the comment `# keypoint_permutation: [0, 2, 1]`, or else follows from names such
            as `left_eye` and `right_eye`.
        num_keypoints: How many slots there are.
        source_ids: For each split, the annotation file's own class ids with their ids here, if
            the two differ. The file has it as a comment in JSON, like the next.
        keypoint_orders: For each class id, the slots of its keypoints in the source's order, if
            that is not the order of all slots.
        proto: The message.

    Example:
        >>> decoding.LabelMap.load("label_map.pbtxt").ids
        {'circle': 1, 'square': 2, 'triangle': 3, 'star': 4}
    """

    def __init__(self, proto: Any, *, source: str = "The label map", text: str = "") -> None:
        self.proto = StringIntLabelMap.FromString(proto.SerializeToString())
        if not self.proto.item:
            raise DataError(f"{source} has no classes. {_FORM}")
        self.ids: dict[str, int] = {}
        names: dict[int, str] = {}
        for index, item in enumerate(self.proto.item):
            if error := _find_item_error(item, self.ids):
                nodes = outline.Reader(text_proto.tidy(text), source).read().all("item")
                place = f"line {nodes[index].line}" if nodes else f"item {index + 1}"
                raise DataError(f"{source}, {place}: {error}")
            self.ids[_item_name(item)] = item.id
            names.setdefault(item.id, item.display_name or _item_name(item))
        self.names = dict(sorted(names.items()))
        self.num_classes = max(names)
        depth = re.search(r"(?m)^# bit_depth: ([89]|1[0-6])\s*$", text)
        self.bit_depth = int(depth[1]) if depth else None
        self.source_ids: dict[str, dict[str, int]] = _read_comment(text, "source_ids", source)
        self.keypoint_orders: dict[str, list[int]] = _read_comment(text, "keypoint_orders", source)
        self._stated_twins: list[int] = _read_comment(text, "keypoint_permutation", source) or []
        if sorted(map(str, self._stated_twins)) != sorted(map(str, range(len(self._stated_twins)))):
            raise DataError(f"{source}: keypoint_permutation must list each slot once, from 0.")
        points = {(x.id, x.label) for item in self.proto.item for x in item.keypoints}
        slots = dict(sorted(points))
        self.keypoint_names = (*slots.values(),) if [*slots] == [*range(len(slots))] else ()
        # Names tell nothing if classes use one slot for different points.
        by_name = infer_flip_permutation(self.keypoint_names) if len(points) == len(slots) else None
        self.keypoint_permutation = tuple(self._stated_twins) or by_name
        self.num_keypoints = len(self._stated_twins or self.keypoint_names)

    @classmethod
    def load(cls, path: files.Path, encoding: str | None = None) -> "LabelMap":
        """Reads a `.pbtxt` file. What is ambiguous raises `DataError` with the file and line."""
        return cls.from_text(files.read_text_with_warning(path, encoding), source=os.fspath(path))

    @classmethod
    def from_text(cls, text: str, *, source: str = "The label map") -> "LabelMap":
        """Reads the contents of a `.pbtxt` file."""
        return cls(_parse(text, source), source=source, text=text)

    @classmethod
    def from_names(cls, names: Mapping[int, str]) -> "LabelMap":
        """Makes a label map from `{id: name}`."""
        items = [StringIntLabelMapItem(id=int(key), name=name) for key, name in names.items()]
        return cls(StringIntLabelMap(item=items))

    def with_keypoints(
        self, owners: Mapping[str, int], permutation: Sequence[int] | None = None
    ) -> "LabelMap":
        """Returns a copy with these keypoints, in the order of their slots.

        `owners` has each keypoint's name with the id of the one class that lists it, as the Object
        Detection API demands. `permutation` states their twins.
        """
        changed = copy.deepcopy(self)
        if (*owners,) != self.keypoint_names:
            items = {item.id: item for item in reversed(changed.proto.item)}
            for item in changed.proto.item:
                item.ClearField("keypoints")
            for slot, (name, owner) in enumerate(owners.items()):
                items[owner].keypoints.add(id=slot, label=name)
            if self.keypoint_names or self.num_keypoints != len(owners):
                changed._stated_twins = []
        changed._stated_twins = list(permutation or changed._stated_twins)
        return LabelMap.from_text(changed.to_text())

    def to_text(self) -> str:
        """Returns the contents of a `.pbtxt` file, from which `from_text` makes an equal map."""
        depth = f"# bit_depth: {self.bit_depth}\n" if self.bit_depth else ""
        facts: dict[str, Any] = {
            "source_ids": self.source_ids,
            "keypoint_orders": self.keypoint_orders,
            "keypoint_permutation": self._stated_twins,
        }
        comments = "".join(f"# {key}: {json.dumps(x)}\n" for key, x in facts.items() if x)
        return text_format.MessageToString(self.proto, as_utf8=True) + depth + comments

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LabelMap) and self.to_text() == other.to_text()

    def __hash__(self) -> int:
        return hash(self.proto.SerializeToString())

    def __repr__(self) -> str:
        return f"<LabelMap of {len(self.names)} classes, ids up to {self.num_classes}>"


def as_label_map(source: Any, encoding: str | None = None) -> LabelMap:
    """Returns the label map for a path, a file's contents, `{id: name}`, a message or a map."""
    if isinstance(source, LabelMap):
        return source
    if isinstance(source, str) and re.search(r"(?m)^\s*item\s*:?\s*[{<\[]\s*\w+\s*[:{]", source):
        return LabelMap.from_text(source)
    if isinstance(source, str | os.PathLike):
        return LabelMap.load(source, encoding)
    if isinstance(source, Mapping):
        return LabelMap.from_names(source)
    if hasattr(source, "SerializeToString"):
        return LabelMap(source)
    raise ValueError(
        "`label_map` must be a path, a LabelMap or a dict from id to name. "
        f"Received: label_map={source!r}"
    )


def load_lenient_proto(source: Any) -> StringIntLabelMap:
    """Returns the message for a path, a message or a map. Repeats and gaps are allowed."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        proto = _parse(files.read_text_with_warning(name), name, last_wins=True)
    else:
        name = "The label map"
        proto = StringIntLabelMap.FromString(getattr(source, "proto", source).SerializeToString())
    if not proto.item:
        raise DataError(f"{name} has no classes. {_FORM}")
    if (lowest := min(item.id for item in proto.item)) < 0:
        raise DataError(f"{name} has the id {lowest}. Number the classes from 1.")
    return proto


def get_keypoint_slots(proto: StringIntLabelMap) -> dict[str, int]:
    """Returns the slot of each keypoint name in any class. A name with two is an error."""
    slots: dict[str, int] = {}
    for item in proto.item:
        for point in item.keypoints:
            if slots.setdefault(point.label, point.id) != point.id:
                raise DataError(
                    f'The label map gives the keypoint "{point.label}" the ids '
                    f"{slots[point.label]} and {point.id}. Give each keypoint one id."
                )
    return slots


def infer_flip_permutation(names: Sequence[str]) -> tuple[int, ...] | None:
    """Pairs names such as left_eye and right_eye. Returns None unless all sides pair up."""
    words = [[x.lower() for x in _WORD.findall(name)] for name in names]
    own = [" ".join(each) for each in words]
    twins = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in own]
    pairs_up = twins != own and sorted(twins) == sorted(set(own))
    # Names such as "lwrist" and "rwrist" may be twins too, and half a swap would be wrong.
    single = {name for name, twin in zip(own, twins, strict=True) if name == twin}
    others = (f"{x[: at.start()]}r{x[at.end() :]}" for x in single for at in re.finditer("l", x))
    return tuple(map(own.index, twins)) if pairs_up and single.isdisjoint(others) else None


def _parse(text: str, source: str, *, last_wins: bool = False) -> StringIntLabelMap:
    if text.strip() and not re.search(r"(?i)\bitems?\b", text):
        raise DataError(f"{source}, line 1: this is not a label map. {_FORM}")
    return text_proto.parse(text, StringIntLabelMap(), source, last_wins=last_wins)


def _read_comment(text: str, key: str, source: str) -> Any:
    found = re.search(rf"(?m)^# {key}: ([{{\[].*)", text)
    try:
        return json.loads(found[1]) if found else {}
    except ValueError:
        raise DataError(f'{source}: the comment "{key}" is damaged. Remove it.') from None


def _item_name(item: StringIntLabelMapItem) -> str:
    return item.name or item.display_name or str(item.id)


def _find_item_error(item: StringIntLabelMapItem, earlier: Mapping[str, int]) -> str | None:
    name = _item_name(item)
    if not item.HasField("id"):
        return 'this item has no id. Add one, such as "id: 1".'
    if item.id < 0:
        return f'"{name}" has the id {item.id}. Number the classes from 1.'
    if item.id == 0 and not (_is_background(name) or _is_background(item.display_name or name)):
        return (
            f'"{name}" has the id 0, which stands for the background. Number the classes from 1, '
            'or name this item "background" if that is what it is.'
        )
    if earlier.get(name, item.id) != item.id:
        return (
            f'"{name}" has the id {item.id} here and {earlier[name]} above. '
            "Rename or remove one of the two."
        )
    return None


def _is_background(name: str) -> bool:
    return _BACKGROUND.fullmatch(re.sub(r"[\W_]+", "_", name.casefold()).strip("_")) is not None
