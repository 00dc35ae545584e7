"""Usage: detection-ops run --config C [--input GLOB] [--preview OUT.png]

Runs a pipeline on records, and prints a batch's shapes and the images a second. C is a file or the
name of a ready config, such as jitter_640. If neither --input nor the config names records, it
runs on shapes that it draws itself.
"""

from absl import flags

from detection_ops.cli import quiet, reading
from detection_ops.errors import UsageError


def define(values: flags.FlagValues) -> None:
    reading.define(values, "A config of ours, a pipeline.config, or the name of a ready config.")
    flags.DEFINE_multi_string(
        "input", [], "Records in place of the config's. It may be repeated.", flag_values=values
    )
    flags.DEFINE_integer("batches", 20, "The batches to take.", lower_bound=1, flag_values=values)
    flags.DEFINE_integer(
        "batch_size", None, "In place of the config's.", lower_bound=1, flag_values=values
    )
    flags.DEFINE_integer("seed", None, "Another order and other augmentation.", flag_values=values)
    flags.DEFINE_string(
        "preview", None, "Draw the first batch into this picture.", flag_values=values
    )
    flags.DEFINE_boolean(
        "profile",
        False,
        "Show the time of each step, and which force a render.",
        flag_values=values,
    )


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

    given = [*values.input, *arguments]  # The shell expands a glob without quotes into these.
    options = {name: values[name].value for name in ("batch_size", "seed") if values[name].present}
    side = {"training": not values.eval, "label_map": values.label_map}
    with reading.blaming(values.config), runs.prepared(values.config, given, **side) as found:
        config, files = found
        result = runs.run(config, files, batches=values.batches, **options)
        print(result)
        if values.profile:
            print(f"\n{runs.profile(config, files)}")
        if values.preview is not None:
            grids.save(runs.picture(result, config, files), values.preview)
            print(f"Drew the first batch in {values.preview}")
    return 0
