"""Usage: detection-ops preview FILES [--config C] --output OUT.png

Draws records with their boxes, names, masks and keypoints, and beside each what the config makes
of it. FILES are paths, globs or a folder of records, or the folder or annotation file of annotated
images.
"""

from absl import flags

from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError

_USAGE = "detection-ops preview FILES --output OUT.png"
_NUMBERS = {
    "count": "Records to draw, from the files in turn. By default 4 with a config, and else 12.",
    "start": "The first record to take from each file, counted from 0.",
    "draws": "Random results to show of each record; 3 by default.",
    "seed": "Another seed gives other results.",
    "size": "The longer side of each image; 400 pixels by default.",
}


def define(values: flags.FlagValues) -> None:
    options.add(values, "string", {"output": "The picture: .png, .jpg or .webp."})
    options.add_config(values, "The config to augment with. Without FILES, its files are drawn.")
    options.add_input(values, "The same as FILES", "all, in order")
    options.add_decoding(values)
    options.add(values, "integer", _NUMBERS)


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    from detection_ops import audit
    from detection_ops.drawing import grids

    given = options.get_audit_arguments(values, arguments, _USAGE)
    if not values.output:
        raise UsageError(f"Name the picture to write: {_USAGE}")
    grids.picture_format(values.output)
    given |= options.given(values, *_NUMBERS)
    quiet.import_tensorflow()
    with options.config_errors(values.config):
        grids.save(audit.preview(**given), values.output)
    print(f"Drew {values.output}")
    return 0
