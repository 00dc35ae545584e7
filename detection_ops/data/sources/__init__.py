"""Where `load` gets its elements. This module does not import TensorFlow.

Users subclass `Source`. The rest of `data` sees any input as a `base.BaseSource`.
"""

import abc
import os
import sys
from collections.abc import Mapping
from typing import Any

from detection_ops import files as paths
from detection_ops.records import framing


class Source(abc.ABC):
    """A base for an input of your own: elements by index, each a record (bytes) or a dict.

    `data.load` takes any object with `__len__` and `__getitem__`, and reads it from one thread. A
    subclass of this one is read from several threads at once, and is called `name` in errors.

    Example:
        >>> class Greys(data.Source):
        ...     def __len__(self):
        ...         return 5
        ...
        ...     def __getitem__(self, index):
        ...         return {"image": np.full([8, 8, 3], index, np.uint8)}
        >>> [len(batch["image"]) for batch in data.load(Greys(), layers.Letterbox(4), batch_size=3)]
        [3, 2]
    """

    @property
    def name(self) -> str:
        return type(self).__name__

    def _without_masks(self) -> "Source":
        """The same records for a reader that takes no masks, which may then be left unmade."""
        return self

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, index: int) -> Any: ...


def count(files: Any) -> int:
    """Returns the number of elements in `files`, which is any input of `load`.

    Of plain TFRecord files it reads only the headers. One that is cut short raises
    `errors.DataError`. A `tf.data.Dataset` that does not know its length is read once.

    Example:
        >>> data.count("train-*.tfrecord")
        16
    """
    parts = merged(entries(files))
    return sum(_count_files(part) if is_paths(part) else _count(part) for part in parts)


def _count(source: Any) -> int:
    if not is_dataset(source):
        return len(source)
    if (known := int(source.cardinality())) == -1:
        raise ValueError("This tf.data.Dataset is endless, so it has no count. Take out `repeat`.")
    return known if known >= 0 else sum(1 for _ in source)


def _count_files(found: list[str]) -> int:
    empty = []
    total = 0
    for path in found:
        try:
            total += framing.count(path)
        except framing.DamagedFileError as error:
            empty.append(path)
            if error.damage.code != framing.EMPTY or len(empty) == len(found):
                raise
    return total


def is_dataset(value: Any) -> bool:
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(value, tf.data.Dataset)


def is_paths(entry: Any) -> bool:
    """Whether one of the `entries` is a list of files."""
    return isinstance(entry, list) and isinstance(entry[0], str)


def entries(files: Any) -> list[Any]:
    """The parts of an input that weights refer to: lists of paths, datasets and sequences."""
    if not _is_indexed(files) and not _is_entry(files):
        files = _listed(files)
    several = isinstance(files, list | tuple) and files and _is_entry(files[0])
    return [_entry(each) for each in (files if several else [files])]


def merged(parts: list[Any]) -> list[Any]:
    """`entries` without weights: all files are one part, and each comes once."""
    found = list(dict.fromkeys(path for part in parts if is_paths(part) for path in part))
    first = next((index for index, part in enumerate(parts) if is_paths(part)), None)
    return [
        found if index == first else part
        for index, part in enumerate(parts)
        if index == first or not is_paths(part)
    ]


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_indexed(value: Any) -> bool:
    return hasattr(value, "__len__") and hasattr(value, "__getitem__")


def _is_entry(value: Any) -> bool:
    """Whether it is an input, rather than an element of one: a record, a dict or a tuple."""
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_path, value))
    is_element = isinstance(value, bytes | Mapping) or hasattr(value, "dtype")
    return _is_path(value) or is_dataset(value) or (_is_indexed(value) and not is_element)


def _listed(files: Any) -> list[Any]:
    """The paths of a set or a generator."""
    try:
        listed = [first := next(iterator := iter(files))]
    except StopIteration:
        return []
    except TypeError:
        first = None
    if not _is_entry(first):
        raise ValueError(
            "`files` must be paths, a tf.data.Dataset, or an object with __len__ and __getitem__. "
            "For a stream, use tf.data.Dataset.from_generator. "
            f"Received: {type(files).__name__}"
        )
    return [*listed, *iterator]


def _entry(value: Any) -> Any:
    if isinstance(value, Mapping):
        raise ValueError(
            "`files` is a dict. Pass one of its splits, or a list of dicts. "
            f"Received: a {type(value).__name__} with the keys {list(value)[:10]}"
        )
    if _is_path(value):
        return paths.match(value)
    if is_dataset(value):
        return value
    value = value if _is_indexed(value) else _listed(value)
    is_list = isinstance(value, list | tuple) or hasattr(value, "dtype")
    return paths.match(list(value)) if is_list and all(map(_is_path, value)) else value
