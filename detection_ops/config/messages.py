"""Small questions about config messages, and their text."""

from typing import Any

from google.protobuf import text_format

from detection_ops.protos import config_pb2

_WIDTH = 100


def is_repeated(field: Any) -> bool:
    # Protobuf 7 has only the first, and protobuf 4 only the second.
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == 3


def runs(step: Any, training: bool) -> bool:
    mode = config_pb2.Step.TRAINING if training else config_pb2.Step.EVALUATION
    return not step.HasField("only") or step.only == mode


def to_text(message: Any) -> str:
    """The text format, with each block on one line where it fits."""
    return "".join(f"{line}\n" for line in _lines(message, ""))


def _lines(message: Any, indent: str) -> list[str]:
    lines = []
    for field, value in message.ListFields():
        if field.message_type is None:
            lines += [indent + line for line in _text(type(message)(**{field.name: value}))]
            continue
        for item in value if is_repeated(field) else [value]:
            inner = _lines(item, indent + "  ")
            body = " ".join(line.strip() for line in inner)
            line = f"{indent}{field.name} {{ {body} }}" if body else f"{indent}{field.name} {{}}"
            fits = len(line) <= _WIDTH
            lines += [line] if fits else [f"{indent}{field.name} {{", *inner, f"{indent}}}"]
    return lines


def _text(message: Any) -> list[str]:
    text = text_format.MessageToString(message, as_utf8=True, use_short_repeated_primitives=True)
    return text.rstrip("\n").split("\n")
