"""Usage: detection-ops run --config C [--input FILES] [--preview OUT.png]

Runs a pipeline on records or annotated images, and prints a batch's shapes and images per second.
C is a file or the name of a ready config, such as jitter_640. If neither --input nor the config
names any, it runs on shapes that it draws itself.
"""

import functools

from absl import flags

from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError


def define(values: flags.FlagValues) -> None:
    options.add_config(
        values, "A config of ours, a pipeline.config, or the name of a ready config."
    )
    add = functools.partial(options.add, values)
    options.add_input(values, "In place of the config's", "train, or with --eval val")
    add("integer", {"batches": "The batches to take."}, default=20, lower_bound=1)
    add("integer", {"batch_size": "In place of the config's."}, lower_bound=1)
    add("integer", {"seed": "Another order and other augmentation."})
    add("string", {"preview": "Draw the first batch into this picture."})
    add("bool", {"profile": "Show the time of each step, and what draws it."}, default=False)


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    from detection_ops import config as configs
    from detection_ops.drawing import grids

    if not values.config:
        ready = ", ".join(configs.ready_names())
        raise UsageError(f"Name a config with --config: a file, or one of {ready}.")
    if arguments and not values.input:
        raise UsageError(f'"{arguments[0]}" belongs to no flag. Name records with --input GLOB.')
    if values.preview is not None:
        grids.picture_format(values.preview)
    quiet.import_tensorflow()
    from detection_ops.audit import runs

    paths = [*values.input, *arguments]  # The shell expands a glob without quotes into these.
    loading = options.given(values, "label_map", "encoding") | {"training": not values.eval}
    prepared = runs.prepare(values.config, paths, values.split, **loading)
    with options.config_errors(values.config), prepared as (config, files):
        batching = options.given(values, "batch_size", "seed")
        first, summary = runs.run(config, files, batches=values.batches, **batching)
        print(summary)
        if values.profile:
            print(f"\n{runs.profile(config, files)}")
        if values.preview is not None:
            grids.save(runs.draw_batch(first, config, files), values.preview)
            print(f"Drew the first batch in {values.preview}")
    return 0
