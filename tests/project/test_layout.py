import ast
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2] / "detection_ops"
ORDER = [
    "errors", "tensorflow_io", "files", "staging", "protos", "fields", "asserts",
    "records", "ops", "images", "engine", "decoding", "layers", "data",
    "config", "datasets", "drawing", "export", "evaluation", "callbacks", "audit",
    "cli", "compat", "__main__",
]  # fmt: skip


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "detection_ops":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("detection_ops."):
            yield node.module.split(".")[1]


def test_imports_point_one_way():
    backwards = [
        (str(path.relative_to(PACKAGE)), part)
        for path in PACKAGE.rglob("*.py")
        if (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) != "__init__"
        for part in imported_parts(path)
        if ORDER.index(part) > ORDER.index(own)
    ]
    assert backwards == []
