"""`python -m detection_ops` is the `detection-ops` command."""

import sys

from detection_ops.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
