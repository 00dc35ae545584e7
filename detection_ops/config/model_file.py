"""The model and the training of a `pipeline.config`, read field by field.

These blocks have hundreds of fields, of which training needs a few dozen. So there is no schema: a
field has the type of its default, and what nobody asked for is listed afterwards.
"""

import difflib
import math
import re
from collections.abc import Iterator
from typing import Any

from detection_ops import files
from detection_ops.config import document, pipeline_file
from detection_ops.decoding import outline
from detection_ops.errors import DataError

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Block:
    """A block of a `pipeline.config`, which is empty if the file does not have it."""

    def __init__(self, source: str, text: str, node: outline.Node) -> None:
        self.name, self._source, self._text, self._node = node.name, source, text, node
        self._asked: set[str] = set()
        self._inner: list[Block] = []

    def error(self, text: str, name: str = "") -> DataError:
        """Returns an error on the line of the field `name`, or else of this block."""
        return DataError(f"{self._source}, line {self._node.find(name).line}: {text}")

    def contents(self) -> list[str]:
        """Returns the words of the model and of its training, which stay when files are moved."""
        nodes = [*self._node.all("model"), *self._node.all("train_config")]
        return [word for node in nodes for word in self._text[node.start : node.end].split()]

    def has(self, name: str) -> bool:
        return bool(self._node.all(name))

    def skip(self, *names: str) -> None:
        """Marks fields as read, since they are read elsewhere or change no result."""
        self._asked.update(names)

    def block(self, name: str) -> "Block":
        """Returns the block `name`, with its repeats merged as protobuf does."""
        node = self._node.find(name) if self.has(name) else outline.Node(name, self._node.line)
        return self._open(name, [node])[0]

    def blocks(self, name: str) -> list["Block"]:
        return self._open(name, self._node.all(name))

    def choice(self, *names: str) -> "Block":
        """Returns the last of the blocks `names` in this one, or raises if it has none."""
        given = [node.name for node in self._node.children if node.is_block]
        if chosen := [name for name in given if name in names]:
            self.skip(*names)
            return self.block(chosen[-1])
        cause = f"cannot train with {given[0]}" if given else f"needs {self.name} in this file"
        raise self.error(f"detection-ops {cause}. It takes: {', '.join(names)}.", *given[:1])

    def values(self, name: str, kind: type = float) -> list[Any]:
        """Returns all values of a repeated field. Numbers are 0 or more."""
        self.skip(name)
        found = []
        for node in self._node.all(name):
            whole = self._text[node.start : node.end].partition(":")[2]
            if not (written := whole.strip(" \n,;[]")) and "[" not in whole:
                raise self.error(f'{name} has no value. Write it as "{name}: VALUE".', name)
            for word in filter(None, map(str.strip, written.split(","))):
                try:
                    found.append(_parse(word, kind))
                except (KeyError, ValueError):
                    rule = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
                    rule += "" if kind is bool else " of 0 or more"
                    raise self.error(f"{name} is {word[:80]}. Make it {rule}.", name) from None
        return found

    def get(self, name: str, default: Any) -> Any:
        """Returns the last value of a field, in the type of `default`."""
        return [default, *self.values(name, type(default))][-1]

    def unread(self) -> Iterator[str]:
        """Yields the fields that nobody asked for. A likely misspelling is an error."""
        for name in dict.fromkeys(node.name for node in self._node.children):
            if not name.isidentifier():
                raise self.error(
                    f'"{name[:80]}" is no field. Write numbers without commas, like 0.08.',
                    name,
                )
            if name not in self._asked:
                absent = [each for each in self._asked if not self.has(each)]
                if near := difflib.get_close_matches(name.lower(), absent, 1, 0.88):
                    raise self.error(f'unknown field "{name}". Did you mean "{near[0]}"?', name)
                yield name
        for block in self._inner:
            yield from block.unread()

    def _open(self, name: str, nodes: list[outline.Node]) -> list["Block"]:
        self.skip(name)
        opened = [Block(self._source, self._text, node) for node in nodes]
        self._inner += opened
        return opened


def read(path: files.Path, encoding: str | None) -> Block | None:
    """Returns the top level of a `pipeline.config`, or None for a config of ours."""
    text = outline.tidy(document.read_text(path, encoding))
    root = outline.Reader(text, str(path)).read()
    return Block(str(path), text, root) if pipeline_file.is_pipeline_config(root) else None


def _parse(word: str, kind: type) -> Any:
    if kind is str:
        return word.strip("\"'")
    if kind is bool:
        return _BOOLEANS[word.lower()]
    number = float(word.lower().removesuffix("f"))
    if not 0 <= number < math.inf or (kind is int and (number % 1 or re.search(r"\.000", word))):
        raise ValueError(word)
    return kind(number)
