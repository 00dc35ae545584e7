"""Prints config messages as text."""

from typing import Any

from google.protobuf.text_format import MessageToString

_WIDTH = 100


def is_repeated(field: Any) -> bool:
    # Protobuf 7 has only the first, and protobuf 4 only the second.
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == 3


def to_text(message: Any) -> str:
    """Returns a message in protobuf's text format, with each block on one line where it fits."""
    return "".join(f"{line}\n" for line in _format_lines(message, ""))


def _format_lines(message: Any, indent: str) -> list[str]:
    lines = []
    for field, value in message.ListFields():
        if field.message_type is None:
            one = type(message)(**{field.name: value})
            text = MessageToString(one, as_utf8=True, use_short_repeated_primitives=True)
            lines += [indent + line for line in text.rstrip("\n").split("\n")]
            continue
        for item in value if is_repeated(field) else [value]:
            inner = _format_lines(item, indent + "  ")
            body = " ".join(line.strip() for line in inner)
            line = f"{indent}{field.name} {{ {body} }}" if body else f"{indent}{field.name} {{}}"
            fits = len(line) <= _WIDTH
            lines += [line] if fits else [f"{indent}{field.name} {{", *inner, f"{indent}}}"]
    return lines
