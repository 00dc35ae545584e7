"""The flags that say how to read records, which several commands share."""

import contextlib
from collections.abc import Iterator
from typing import Any

from absl import flags

from detection_ops.errors import DataError, UsageError


def define(values: flags.FlagValues, config_help: str) -> None:
    flags.DEFINE_string("config", None, config_help, flag_values=values)
    flags.DEFINE_bool(
        "eval", False, "Take the config's files and steps of evaluation.", flag_values=values
    )
    flags.DEFINE_string(
        "label_map", None, "The label map, in place of the config's.", flag_values=values
    )


def define_extras(values: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "masks", None, "Read masks, or with --nomasks not. By default, if the records have them.",
        flag_values=values,
    )  # fmt: skip
    flags.DEFINE_integer(
        "num_keypoints", None, "Keypoints an object. By default, as many as the records have.",
        flag_values=values,
    )  # fmt: skip


def options(values: flags.FlagValues, arguments: list[str], usage: str) -> dict[str, Any]:
    """The arguments that `audit.check` and `audit.preview` have in common."""
    if not arguments and not values.config:
        raise UsageError(f"Name the records: {usage}")
    if values.eval and not values.config:
        raise UsageError("--eval chooses a side of a config. Name one with --config.")
    named = ("label_map", "config", "masks", "num_keypoints")
    given = {name: values[name].value for name in named}
    return {"files": arguments or None, "training": not values.eval, **given}


@contextlib.contextmanager
def blaming(config: str | None) -> Iterator[None]:
    """Steps that do not fit together refuse only once they run, and then the config is at fault."""
    try:
        yield
    except ValueError as error:
        if config is None or type(error) is not ValueError:
            raise
        raise DataError(f"{config}: {error}") from None
