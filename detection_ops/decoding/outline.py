"""Finds the blocks and fields of a text proto and their line numbers, without a schema."""

import bisect
import dataclasses
import re
from collections.abc import Iterable

from detection_ops.decoding import text_proto
from detection_ops.errors import DataError

_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[^\s{}<>\[\]:,;"']+|\S""")
_OPENERS = ("{", "<")
_ENDS_VALUE = ("", "}", ">", ",", ";", "[", "{", "<")
_MAX_DEPTH = 40
_PATH = re.compile(
    r"""(?P<head>\b(?:\w+_path|\w*files|label_map|\w*checkpoint|\w+_dir)\s*:\s*\[?\s*)
    (?P<quote>["'])(?P<body>(?:(?!(?P=quote))[^\n])*)(?P=quote)""",
    re.VERBOSE,
)
_INNER_QUOTES = re.compile(r'(_path\s*:\s*")((?:[^"\n]*/"[\w .()-]+"(?=[/"]))+[^"\n]*)"')
# What protobuf's own printer writes into a path: a backslash, a quote, and UTF-8 in octal.
_ESCAPED = re.compile(r"""(?:[^\\]|\\[\\"']|\\3[0-7]{2}(?:\\2[0-7]{2})+)*""")


@dataclasses.dataclass
class Node:
    """A field, or a block with its `children`. `start` and `end` are offsets in the text."""

    name: str
    line: int
    start: int = 0
    end: int = 0
    children: list["Node"] = dataclasses.field(default_factory=list)
    is_block: bool = False

    def all(self, name: str) -> list["Node"]:
        return [child for child in self.children if child.name == name]

    def at(self, name: str, index: int) -> "Node":
        """Returns the block at `index` of a repeated field, or this node if there is none."""
        found = self.all(name)
        return found[index] if index < len(found) else self

    def find(self, *path: str) -> "Node":
        """Returns the node at `path`, or its deepest ancestor. Repeats merge as in protobuf."""
        node = self
        for name in path:
            if not (found := node.all(name)):
                break
            merged = [child for repeat in found for child in repeat.children]
            node = dataclasses.replace(found[-1], children=merged)
        return node


def tidy(text: str) -> str:
    """Applies `text_proto.tidy`, but keeps backslashes in paths and drops quotes inside them."""
    text = _INNER_QUOTES.sub(lambda path: path[1] + path[2].replace('"', "") + '"', text)
    # Once before, for a backslash ahead of the closing quote, and once after, for curly quotes.
    return _PATH.sub(_escape_path, text_proto.tidy(_PATH.sub(_escape_path, text)))


def _escape_path(path: re.Match[str]) -> str:
    body, quote = path["body"], path["quote"]
    rest_of_line = path.string[path.end() :].partition("\n")[0]
    goes_on = body.endswith("\\") and quote in rest_of_line  # That quote was an escaped one.
    if goes_on or _ESCAPED.fullmatch(body) or re.match(r"\s*item\s*\{", body):
        return path[0]
    return path["head"] + quote + body.replace("\\", "\\\\") + quote


def blank_out(text: str, nodes: Iterable[Node]) -> str:
    """Replaces `nodes` in `text` with spaces, so that every line keeps its number."""
    characters = list(text)
    for node in nodes:
        characters[node.start : node.end] = re.sub(r".", " ", text[node.start : node.end])
    return "".join(characters)


class Reader:
    """Builds the outline of tidied text. It checks only that brackets pair up."""

    def __init__(self, text: str, source: str) -> None:
        self.source = source
        self.tokens = list(_TOKEN.finditer(text))
        self.breaks = [found.start() for found in re.finditer("\n", text)]
        self.at = 0

    def read(self) -> Node:
        root = Node("", 1, is_block=True)
        self._read_children(root, 0)
        if self._peek():
            raise DataError(
                f'{self.source}, line {self._line()}: this "{self._peek()}" closes no block. '
                'Remove it, or add the "{" that is missing above.'
            )
        return root

    def _peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead][0] if self.at + ahead < len(self.tokens) else ""

    def _line(self, ahead: int = 0) -> int:
        return bisect.bisect(self.breaks, self.tokens[self.at + ahead].start()) + 1

    def _starts_field(self) -> bool:
        return self._peek().isidentifier() and self._peek(1) in (":", "{", "<")

    def _read_children(self, parent: Node, depth: int) -> None:
        while self._peek() not in ("", "}", ">"):
            first, made = self.at, Node(self._peek(), self._line())
            self.at += made.name not in _OPENERS
            self.at += self._peek() == ":"
            if self._peek() in _OPENERS:
                nodes = [self._read_block(made.name, made.line, depth)]
            else:
                nodes = self._skip_value(made, depth) or [made]
            self.at += self._peek() in (",", ";")
            for node in nodes:
                node.start, node.end = self.tokens[first].start(), self.tokens[self.at - 1].end()
            parent.children += nodes

    def _read_block(self, name: str, line: int, depth: int) -> Node:
        if depth > _MAX_DEPTH:
            raise DataError(
                f'{self.source}, line {line}: blocks nest too deeply. Close every "{{".'
            )
        node = Node(name, line, is_block=True)
        self.at += 1
        self._read_children(node, depth + 1)
        if not self._peek():
            raise DataError(
                f'{self.source}, line {line}: the block "{name}" is never closed. Add the "}}" '
                "that is missing in it or at its end."
            )
        self.at += 1
        return node

    def _skip_value(self, field: Node, depth: int) -> list[Node]:
        """Skips a value or a list, and returns the blocks in it."""
        blocks = []
        if self._peek() == "[":
            while self._peek() not in ("", "]", "}") and not self._starts_field():
                if self._peek() in _OPENERS:
                    blocks.append(self._read_block(field.name, self._line(), depth))
                else:
                    self.at += 1
            self.at += self._peek() == "]"
            return blocks
        taken = 0
        # All that follows on the line is the value's, however it is quoted.
        while self._peek() not in _ENDS_VALUE and not self._starts_field():
            if taken and self._line() != self._line(-1) and self._peek()[0] not in "\"'":
                break
            self.at, taken = self.at + 1, taken + 1
        return blocks
