"""Usage: detection-ops migrate PIPELINE_CONFIG [--output FILE]

Prints the input side of an Object Detection API pipeline.config as a config of ours, which loads
to the same layers. What the file's author may not have meant is noted on standard error.
"""

import os
import sys

from absl import flags

from detection_ops import files, staging
from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError


def define(values: flags.FlagValues) -> None:
    texts = {"output": "Write this file, and print nothing.", **options.ENCODING}
    options.add(values, "string", texts)
    options.add(values, "bool", {"overwrite": "Replace that file if it exists."}, default=False)


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    if len(arguments) != 1:
        raise UsageError("Name one file: detection-ops migrate pipeline.config")
    if any(files.is_url(path) for path in (arguments[0], values.output or "")):
        quiet.import_tensorflow()
    from detection_ops import config

    if values.output and files.exists(values.output) and not values.overwrite:
        raise UsageError(f"{values.output} exists. Choose another name, or pass --overwrite.")
    if values.output and os.path.realpath(values.output) == os.path.realpath(arguments[0]):
        raise UsageError(
            f"{values.output} would lose its model and optimizer. Choose another name."
        )
    text = config.migrate(arguments[0], encoding=values.encoding).encode()
    if values.output:
        staging.write_bytes(values.output, text)
    else:  # As bytes, since a path in it may not fit the terminal's encoding.
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
    return 0
