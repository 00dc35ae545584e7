"""Finds the command, parses its flags and turns errors into messages and exit statuses.

A command is a module here with a docstring (its help), `define(flag_values)` and
`run(flag_values, arguments) -> int`. It imports TensorFlow only inside `run`, after
`quiet.import_tensorflow()`, so that help is instant.
"""

import functools
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from absl import flags

import detection_ops
from detection_ops.cli import quiet
from detection_ops.errors import DataError, UsageError, did_you_mean

_COMMANDS = {
    "run": "run a pipeline on records, time it and draw a batch",
    "migrate": "print an Object Detection API pipeline.config as a config of ours",
    "export": "write a pipeline, alone or with a model, as a SavedModel, LiteRT or ONNX",
    "convert": "turn a labelling tool's export into records, COCO or YOLO",
    "check": "list all errors and warnings in records",
    "preview": "draw records before and after augmentation",
    "train": "train a detector on a dataset or from a pipeline.config, and export it",
    "evaluate": "score a model or a COCO results file, and show its mistakes",
    "predict": "run a model on images or videos, and draw or label what it detects",
    "serve": "start a dispatcher or a worker of the tf.data service",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 if all is fine, 1 for bad data and 2 for bad usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names come in any script.
    try:
        with warnings.catch_warnings():
            # Each warning shows once, as a line without Python's file and source.
            show = functools.cache(
                lambda text: print(f"detection-ops: warning: {text}", file=sys.stderr)
            )
            warnings.showwarning = lambda message, *_, **__: show(str(message))
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except (UsageError, flags.Error) as error:
        return _print_error(str(error), 2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DataError, OSError) as error:
        return _print_error(str(error), 1)
    except KeyboardInterrupt:
        return _print_error("Interrupted.", 130)
    except Exception as error:
        message = quiet.get_tensorflow_message(error)
        if message is None:
            raise
        return _print_error(message, 1)


def _dispatch(words: list[str]) -> int:
    if not words:
        raise UsageError(f"Name a command.\n\n{_format_overview()}")
    name, *rest = words
    if name in ("-h", "--help", "help"):
        print(_format_overview())
        return 0
    if name == "--version":
        print(detection_ops.__version__)
        return 0
    if name not in _COMMANDS:
        raise UsageError(
            f'Unknown command "{name}".{did_you_mean(name, _COMMANDS)}\n\n{_format_overview()}'
        )
    command = importlib.import_module(f"detection_ops.cli.{name}")
    values = flags.FlagValues()
    command.define(values)
    if "-h" in rest or "--help" in rest:
        print(_format_help(command, values))
        return 0
    return command.run(values, values([name, *_normalise_flags(rest, values)])[1:])


def _normalise_flags(words: list[str], values: flags.FlagValues) -> list[str]:
    """Rewrites `--label-map` as `--label_map` and `--no-masks` as `--nomasks`, but no value."""
    spelled: list[str] = []
    is_value = False
    for index, word in enumerate(words):
        if word == "--" and not is_value:
            return spelled + words[index:]
        is_flag = word.startswith("--") and not is_value
        name, equals, value = word[2:].partition("=")
        name = name.replace("-", "_")
        if name.startswith("no_") and name not in values:
            name = "no" + name[3:]
        spelled.append(f"--{name}{equals}{value}" if is_flag else word)
        is_value = is_flag and not equals and name in values and not values[name].boolean
    return spelled


def _format_overview() -> str:
    rows = "\n".join(f"  {name:<10}{summary}" for name, summary in _COMMANDS.items())
    return f"Usage: detection-ops COMMAND [--help]\n\n{rows}"


def _format_help(command: ModuleType, values: flags.FlagValues) -> str:
    rows = [(command.__doc__ or "").strip(), ""]
    for name in values:
        flag = values[name]
        default = "" if flag.default in (None, False, []) else f" (default: {flag.default})"
        text = flags.text_wrap(flag.help + default, length=96, indent=" " * 6)
        rows.append(f"  --{name}\n{text}")
    return "\n".join(rows)


def _print_error(message: str, status: int = 0) -> int:
    print(f"detection-ops: {message}", file=sys.stderr)
    return status
