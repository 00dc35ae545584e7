"""Bazel's entry point for the `detection-ops` command."""

import os
import sys

from detection_ops.cli.main import main

if __name__ == "__main__":
    # `bazel run` starts in its own tree, but paths are meant from where it was typed.
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    sys.exit(main())
