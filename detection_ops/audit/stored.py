"""Wraps a record with its file and number, and tells which optional fields it has."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from PIL import Image

from detection_ops.datasets import images
from detection_ops.datasets.reading import records as stored_records
from detection_ops.records import schema, tf_example
from detection_ops.records.tf_example import BYTES, FLOATS, INTS

_split_of = functools.lru_cache(maxsize=16)(stored_records.get_split)


class StoredRecord(tf_example.Record):
    """A record of the file at `path`, or a `frame` of a sequence.

    One that is made from an annotated image has that image's `path`, and no `index`.
    """

    def __init__(
        self, path: str, index: int | None, serialized: bytes, frame: int | None, features: Any
    ) -> None:
        super().__init__(features)
        self.path, self.index, self.serialized, self.frame = path, index, serialized, frame
        self.split = _split_of(path) if index is not None else ""

    @property
    def place(self) -> str:
        return self.path if self.index is None else f"{self.path}, record {self.index}"

    @property
    def name(self) -> str:
        """The image's file name, or else its source id."""
        names = (self.first(key, BYTES, b"") for key in (schema.FILENAME, schema.SOURCE_ID))
        return next(filter(None, names), b"")[:300].decode(errors="replace")

    @property
    def claimed_size(self) -> tuple[int | None, int | None]:
        """The `(width, height)` that the record states."""
        return self.first(schema.WIDTH, INTS, None), self.first(schema.HEIGHT, INTS, None)

    @functools.cached_property
    def image(self) -> Image.Image | None:
        """The image with only its header read, or None if Pillow cannot open it."""
        try:
            with images.ignore_warnings():
                return images.open_image(self.encoded)
        except Exception:  # Its plug-ins raise errors of many kinds; the reader says what is wrong.
            return None

    @property
    def has_masks(self) -> bool:
        feature = self._features.get(schema.MASK)
        return feature is not None and bool(feature.bytes_list.value or feature.float_list.value)

    @property
    def has_oriented_boxes(self) -> bool:
        return any(self.values(key, FLOATS) for key in schema.ORIENTED)

    @property
    def has_semantic_mask(self) -> bool:
        labels = [file for key in schema.SEMANTIC_KEYS for file in self.values(key, BYTES)]
        return bool(labels) and labels[0][25:26] == b"\0"  # The color type of a grey PNG.

    @property
    def num_keypoints(self) -> int:
        """Keypoints per object, rounded up so that a list of the wrong length is reported."""
        stored = max(len(self.values(k, FLOATS)) for k in (schema.KEYPOINT_Y, schema.KEYPOINT_X))
        return -(-stored // len(self.boxes)) if self.boxes else 0


def parse(
    path: str, index: int | None, serialized: bytes, frame: int | None = None
) -> Iterator[StoredRecord]:
    """Yields the record. With a `frame`, it yields every frame of the sequence."""
    for at, features in tf_example.parse(serialized, frame):
        yield StoredRecord(path, index, serialized, at, features)


def detect_options(records: Sequence[StoredRecord]) -> dict[str, Any]:
    """Returns the reader's options for the masks, keypoints and such that the records have."""
    counts = collections.Counter(filter(None, (record.num_keypoints for record in records)))
    found = {
        "masks": any(record.has_masks for record in records),
        "oriented_boxes": any(record.has_oriented_boxes for record in records),
        # Records for detection may have semantic masks for some images only.
        "semantic": bool(records) and all(record.has_semantic_mask for record in records),
        "num_keypoints": counts.most_common(1)[0][0] if counts else 0,
    }
    return {name: value for name, value in found.items() if value}


def collect_class_names(records: Iterable[StoredRecord]) -> dict[int, str]:
    """Returns `{id: name}` where the records store both. The first name of an id counts."""
    labels = list(itertools.chain.from_iterable(record.labels for record in records))
    return {number: text for text, number in reversed(labels) if text and number is not None}
