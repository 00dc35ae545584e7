"""Checks on constructor arguments. Each is named for what it accepts, and returns that value."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Range = float | Sequence[float]
Size = int | Sequence[int]
Values = float | Sequence[float]


def refuse(name: str, rule: str, value: Any) -> ValueError:
    return ValueError(f"`{name}` must be {rule}. Received: {name}={value!r}")


def _refuse_variables(value: Any, name: str) -> None:
    if any(hasattr(x, "assign") for x in (value if isinstance(value, list | tuple) else [value])):
        raise ValueError(
            f"`{name}` is read once, so it cannot be a variable. Pass a number. To change the "
            "steps during training, use Schedule, or call data.load again with start_step."
        )


def optional(check: Callable[..., Any], value: Any, *details: Any, **options: Any) -> Any:
    """Returns what `check` makes of `value` and the further arguments, or None for None."""
    return None if value is None else check(value, *details, **options)


def numbers(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf
) -> tuple[float, ...]:
    """Accepts one or more finite numbers from `low` to `high`."""
    _refuse_variables(value, name)
    within = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}"
    rule = f"a number{within if low > -math.inf else ''}, or several"
    try:
        array = np.array(value, np.float64, ndmin=1)
    except (TypeError, ValueError, NotImplementedError):  # The last from a symbolic tensor.
        raise refuse(name, rule, value) from None
    fits = np.isfinite(array) & (array >= low) & (array <= high)
    if isinstance(value, str) or array.ndim != 1 or not array.size or not fits.all():
        raise refuse(name, rule, value)
    return tuple(array.tolist())


def number(value: Any, name: str, low: float = 0, high: float = math.inf) -> float:
    _refuse_variables(value, name)
    try:
        (single,) = numbers(value, name, low, high)
    except ValueError:
        within = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
        raise refuse(name, f"a number {within}", value) from None
    return single


def fraction(value: Any, name: str) -> float:
    return number(value, name, 0, 1)


def integers(value: Any, name: str, low: float = 1) -> tuple[int, ...]:
    given = numbers(value, name, low)
    if any(item % 1 for item in given):
        raise refuse(name, "whole numbers", value)
    return tuple(int(item) for item in given)


def integer(value: Any, name: str, low: float = 1) -> int:
    if number(value, name, low) % 1:
        raise refuse(name, "a whole number", value)
    return integers(value, name, low)[0]


def size(value: Any, name: str = "size", low: int = 1) -> tuple[int, int]:
    """Accepts the side of a square, or `(height, width)`."""
    sides = integers(value, name, low)
    if len(sides) > 2:
        raise refuse(name, "one side or (height, width)", value)
    return sides[0], sides[-1]


def span(
    value: Any,
    name: str,
    low: float = -math.inf,
    high: float = math.inf,
    around: float | None = None,
) -> tuple[float, float]:
    """Accepts `(min, max)`. One number is a fixed value, or with `around` a distance from it."""
    if around is not None and np.size(value) == 1:
        distance = number(value, name)
        return max(around - distance, low), min(around + distance, high)
    ends = numbers(value, name, low, high)
    if len(ends) > 2 or ends[0] > ends[-1]:
        raise refuse(name, "one number or (least, most)", value)
    return ends[0], ends[-1]


def factors(value: Any, name: str, high: float = math.inf) -> tuple[float, float]:
    """Accepts a `span` above 0."""
    ends = span(value, name, 0, high)
    if ends[0] == 0:
        raise refuse(name, "above 0", value)
    return ends


def fill(value: Any) -> tuple[float, ...]:
    return numbers(value, "fill")


def permutation(value: Any, name: str = "keypoint_permutation") -> tuple[int, ...] | None:
    if value is None:
        return None
    order = integers(value, name, 0)
    if sorted(order) != list(range(len(order))):
        raise refuse(name, f"each of 0 to {len(order) - 1} once", value)
    return order


def one_of(value: Any, name: str, options: Sequence[Any]) -> Any:
    if value not in options:
        raise refuse(name, f"one of {tuple(options)}", value)
    return value
