"""Scales a config's steps from the size and the epochs that its `recipe` block states."""

from collections.abc import Callable, Iterator
from typing import Any

from detection_ops.config import messages
from detection_ops.config.document import Document
from detection_ops.errors import UsageError

_SIDES: dict[str, tuple[str, ...]] = {
    "Resize": ("height", "width"),
    "RandomResize": ("sizes", "widths"),
    "ResizeShortestSide": ("min_size", "max_size"),
    "LimitSize": ("min_side", "max_side"),
    "RandomPad": ("min_size", "max_size", "max_padding"),
} | dict.fromkeys(("Letterbox", "Mosaic", "RandomAffine", "RandomTile", "ScaleJitter"), ("size",))
_EPOCHS = {"Schedule": ("start_epoch", "stop_epoch")}
_STRIDE = 32


def scale(document: Document, size: int | None, epochs: int | None) -> None:
    """Scales the document's steps in place, and updates its `recipe` block."""
    recipe = document.message.recipe

    def scale_side(side: int) -> int:
        assert size is not None
        unit = _STRIDE if side % _STRIDE == size % _STRIDE == 0 else 1  # As feature pyramids need.
        return max(round(side * size / recipe.size / unit), 1) * unit

    def scale_epoch(epoch: int) -> int:
        assert epochs is not None
        scaled = round(epoch * epochs / recipe.epochs)
        return min(scaled, max(epochs - 1, 1)) if epoch < recipe.epochs else scaled

    for name, wanted, table, change in (
        ("size", size, _SIDES, scale_side),
        ("epochs", epochs, _EPOCHS, scale_epoch),
    ):
        if wanted is None:
            continue
        found = list(_find_fields(document.message, table))
        if not getattr(recipe, name) and (found or name == "size"):
            raise UsageError(
                f"{document.source} does not state the {name} that it is written for, so "
                f"`{name}` cannot scale it. In a config of ours, add: recipe {{ {name}: N }}"
            )
        for message, field in found:
            _change_field(message, field, change)
        setattr(recipe, name, wanted)


def _find_fields(message: Any, table: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    for field, value in message.ListFields():
        if field.name in table.get(message.DESCRIPTOR.name, ()):
            yield message, field
        elif field.message_type is not None:
            for inner in value if messages.is_repeated(field) else [value]:
                yield from _find_fields(inner, table)


def _change_field(message: Any, field: Any, change: Callable[[int], int]) -> None:
    """Applies `change` to a field, except to 0 and to -1, which means no limit."""
    value = getattr(message, field.name)
    if messages.is_repeated(field):
        value[:] = [change(each) if each > 0 else each for each in value]
    elif value > 0:
        setattr(message, field.name, change(value))
