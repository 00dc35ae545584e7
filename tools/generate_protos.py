"""Writes detection_ops/protos from protos/, or with --check fails if it is out of date.

Needs grpcio-tools 1.62.3, whose output loads on every protobuf from 3.20 on.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "detection_ops/protos"


def main() -> int:
    sources = sorted(f"{PACKAGE}/{path.name}" for path in (ROOT / "protos").glob("*.proto"))
    with tempfile.TemporaryDirectory() as out:
        options = [f"-I{PACKAGE}={ROOT / 'protos'}", f"--python_out={out}", f"--pyi_out={out}"]
        if protoc.main(["protoc", *options, *sources]):
            return 1
        stale = [
            fresh
            for fresh in Path(out, PACKAGE).iterdir()
            if not (kept := ROOT / PACKAGE / fresh.name).exists()
            or kept.read_bytes() != fresh.read_bytes()
        ]
        if "--check" in sys.argv:
            for fresh in stale:
                print(f'{PACKAGE}/{fresh.name} is out of date; run "make protos".')
            return 1 if stale else 0
        for fresh in stale:
            shutil.copy(fresh, ROOT / PACKAGE)
    return 0


if __name__ == "__main__":
    sys.exit(main())
