"""What a record stores, read in plain Python and taken as it is: nothing is validated."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from PIL import Image

from detection_ops.datasets import images
from detection_ops.records import schema, tfds

Box = tuple[float, float, float, float]


class StoredRecord:
    """A record, or a `frame` of a sequence. A list that is absent or of the wrong type is empty.

    One that is made from an annotated image has that file's `path`, no `index`, and a `split`.
    An object has `(ymin, xmin, ymax, xmax)` in `boxes` and `(text or "", id or None)` in `labels`.
    """

    def __init__(
        self,
        path: str,
        index: int | None,
        serialized: bytes,
        features: Any,
        frame: int | None = None,
    ) -> None:
        self.path, self.index, self.serialized, self.frame = path, index, serialized, frame
        self.split: str | None = None
        self._features = features
        corners = [self._list(key, "float_list") for key in schema.CORNERS]
        self.boxes: list[Box] = list(zip(*corners, strict=False))
        texts = [text.decode(errors="replace") for text in self._list(schema.TEXT, "bytes_list")]
        ids, count = self._list(schema.LABEL, "int64_list"), len(self.boxes)
        texts = texts if len(texts) == count else [""] * count
        ids = ids if len(ids) == count else [None] * count
        self.labels: list[tuple[str, int | None]] = list(zip(texts, ids, strict=True))

    def _list(self, key: str, kind: str) -> Sequence[Any]:
        feature = self._features.get(key)
        return () if feature is None else getattr(feature, kind).value[:]

    def _first(self, key: str, kind: str, default: Any) -> Any:
        return next(iter(self._list(key, kind)), default)

    @property
    def place(self) -> str:
        return self.path if self.index is None else f"{self.path}, record {self.index}"

    @property
    def keys(self) -> list[str]:
        return sorted(self._features)

    @property
    def name(self) -> str:
        """The image's file name, or else its source id."""
        names = (self._first(key, "bytes_list", b"") for key in (schema.FILENAME, schema.SOURCE_ID))
        return next(filter(None, names), b"")[:300].decode(errors="replace")

    @property
    def encoded(self) -> bytes:
        return self._first(schema.ENCODED, "bytes_list", b"")

    @property
    def claimed_size(self) -> tuple[int | None, int | None]:
        """`(width, height)` as the record states them."""
        width, height = (self._first(k, "int64_list", None) for k in (schema.WIDTH, schema.HEIGHT))
        return width, height

    @functools.cached_property
    def image(self) -> Image.Image | None:
        """The image with only its header read, or None if Pillow cannot open it."""
        try:
            with images.quietly():
                return images.open_image(self.encoded)
        except Exception:  # Its plug-ins raise errors of many kinds; the reader says what is wrong.
            return None

    @property
    def has_masks(self) -> bool:
        feature = self._features.get(schema.MASK)
        return feature is not None and bool(feature.bytes_list.value or feature.float_list.value)

    @property
    def switches(self) -> list[str]:
        """The reader's options that are needed for the oriented boxes and labels that it has."""
        has_corners = any(self._list(key, "float_list") for key in schema.ORIENTED)
        labels = [file for key in schema.SEMANTIC_KEYS for file in self._list(key, "bytes_list")]
        has_labels = bool(labels) and labels[0][25:26] == b"\0"  # The color type of a grey PNG.
        return ["oriented_boxes"] * has_corners + ["semantic"] * has_labels

    @property
    def num_keypoints(self) -> int:
        """Keypoints per object, rounded up so that a list of the wrong length is reported."""
        stored = max(
            len(self._list(k, "float_list")) for k in (schema.KEYPOINT_Y, schema.KEYPOINT_X)
        )
        return -(-stored // len(self.boxes)) if self.boxes else 0


def parse(
    path: str, index: int | None, serialized: bytes, frame: int | None = None
) -> Iterator[StoredRecord]:
    """Yields the record, or with a `frame` to read, that one and every other of the sequence."""
    message = tf.train.Example() if frame is None else tf.train.SequenceExample()
    try:
        message.ParseFromString(serialized)
    except (DecodeError, UnicodeDecodeError):
        message.Clear()
    if frame is None:
        yield StoredRecord(path, index, serialized, _with_tfds(message.features.feature))
        return
    lists = {name: each.feature for name, each in message.feature_lists.feature_list.items()}
    renamed = {name: key for key, name in schema.IN_SEQUENCE.items()}
    for at in sorted({*range(len(lists.get(schema.ENCODED, ()))), max(frame, 0)}):
        own = {renamed.get(name, name): each[at] for name, each in lists.items() if at < len(each)}
        yield StoredRecord(path, index, serialized, {**message.context.feature, **own}, at)


def _with_tfds(features: Any) -> Any:
    if schema.ENCODED in features:
        return features
    values: dict[str, Any] = {key: [] for key in features} | {
        key: kind.value for key, feature in features.items() for _, kind in feature.ListFields()
    }
    kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
    ours = {key: found for key, found in tfds.as_ours(values).items() if found}
    return dict(features) | {
        key: tf.train.Feature(**{kinds[type(found[0])]: {"value": found}})
        for key, found in ours.items()
    }


def extras(records: Iterable[StoredRecord]) -> dict[str, Any]:
    """The reader's options for what beside boxes some of the records have."""
    found: dict[str, Any] = {}
    counts: collections.Counter[int] = collections.Counter()
    all_labelled = True
    for record in records:
        switches = record.switches
        all_labelled &= "semantic" in switches
        if record.has_masks:
            found["masks"] = True
        found |= dict.fromkeys(switches, True)
        if count := record.num_keypoints:
            counts[count] += 1
    if not all_labelled:  # Records for detection may have semantic masks for some images only.
        found.pop("semantic", None)
    if counts:
        found["num_keypoints"] = counts.most_common(1)[0][0]
    return found


def class_names(records: Iterable[StoredRecord]) -> dict[int, str]:
    """Id to name, where the records store both. The first name of an id counts."""
    labels = list(itertools.chain.from_iterable(record.labels for record in records))
    return {number: text for text, number in reversed(labels) if text and number is not None}
