"""Usage: detection-ops check FILES [--label_map F] [--json] [--html OUT]

Reads and decodes every record as training does, and lists all errors and warnings. FILES are
paths, globs or a folder of records, or the folder, .zip file or annotation file of annotated
images. The exit status is 1 if there is an error.
"""

import sys

from absl import flags

from detection_ops import staging
from detection_ops.cli import options, quiet


def define(values: flags.FlagValues) -> None:
    options.add_config(
        values, "Validate with this config's reader. Without FILES, check its files."
    )
    options.add_input(values, "The same as FILES", "all")
    options.add_decoding(values)
    options.add(values, "bool", {"json": "Print every finding as JSON."}, default=False)
    options.add(values, "string", {"html": "Also write a page with pictures and statistics here."})


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    given = options.get_audit_arguments(values, arguments, "detection-ops check FILES")
    options.check_page_name(values.html)
    quiet.import_tensorflow()
    from detection_ops import audit

    report = audit.check(**given)
    if values.json:
        report.write_json(sys.stdout)
    else:
        print(report)
    if values.html is not None:
        staging.write_bytes(values.html, report.to_html().encode())
        print(f"Wrote {values.html}", file=sys.stderr)
    return 0 if report.ok else 1
