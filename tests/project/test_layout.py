"""The package's structure, read from its source. A made-up package shows that each check fails."""

import ast
import graphlib
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import keras
import pytest

PACKAGE = Path(__file__).resolve().parents[2] / "detection_ops"
ORDER = [
    "base", "records", "ops", "images", "engine", "decoding", "layers", "losses", "data",
    "config", "datasets", "drawing", "export", "evaluation", "callbacks", "audit", "training",
    "cli", "compat", "__main__",
]  # fmt: skip
"""A part imports only from earlier ones. "base" is protos/ and the other files at the top."""
PRIVATE_MODULES = {"tensorflow": {"python", "core", "compiler", "__internal__"}, "keras": {"src"}}
OF_PYTHON = {"_asdict", "_exit", "_field_defaults", "_fields", "_make", "_replace"}


class Package:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        self.paths = {self._module(path): path for path in sorted(folder.rglob("*.py"))}
        self.nodes = {
            module: list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
            for module, path in self.paths.items()
        }

    def _module(self, path):
        parts = path.relative_to(self.folder.parent).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    def imported_names(self, module):
        """The dotted name of everything that `module` imports, in any form and at any depth."""
        is_folder = self.paths[module].stem == "__init__"
        parent = module if is_folder else module.rpartition(".")[0]
        for node in self.nodes[module]:
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=source, names=names, level=level):
                    source = resolve_name("." * level + (source or ""), parent)
                    yield from (f"{source}.{alias.name}" for alias in names)
                case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        yield resolve_name(name, parent)
                # An __init__.py that loads its modules on first use names them in a table.
                case ast.Constant(value=str(name)) if is_folder:
                    if f"{module}.{name}" in self.paths:
                        yield f"{module}.{name}"

    def imports(self):
        """The modules that each module imports. The package itself only loads them on first use."""
        found = {module: set() for module in self.paths if module != self.name}
        for module, targets in found.items():
            for name in self.imported_names(module):
                while name and name not in self.paths:
                    name = name.rpartition(".")[0]
                targets |= {name} - {"", self.name, module}
        return found

    def rank(self, module):
        part = module.split(".")[1]
        is_base = part == "protos" or (part not in ORDER and not (self.folder / part).is_dir())
        assert is_base or part in ORDER, f"give {part} its place in ORDER"
        return 0 if is_base else ORDER.index(part)


def backward_imports(package):
    return [
        f"{module} imports {target}"
        for module, targets in package.imports().items()
        for target in sorted(targets)
        if package.rank(target) > package.rank(module)
    ]


def cycle(package):
    try:
        graphlib.TopologicalSorter(package.imports()).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def tensorflow_in_records(package):
    """Also what loads through other modules, for which it takes a fresh process."""
    modules = [module for module in package.paths if module.split(".")[1:2] == ["records"]]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code], cwd=package.folder.parent, text=True
    ).split()
    named = [name for module in modules for name in package.imported_names(module)]
    return sorted({name.partition(".")[0] for name in loaded + named} & set(PRIVATE_MODULES))


def private_apis(package):
    """Private modules, and attributes with an underscore that the package does not define."""
    own = set(OF_PYTHON)
    for nodes in package.nodes.values():
        for node in nodes:
            match node:
                case (
                    ast.FunctionDef(name=name)
                    | ast.ClassDef(name=name)
                    | ast.Name(id=name, ctx=ast.Store())
                    | ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store())
                ):
                    own.add(name)
    # A layer that sets or overrides one of these has not made it its own.
    own_in_layers = own - set(dir(keras.layers.Layer()))

    found = set()
    for module, nodes in package.nodes.items():
        if module.endswith(("._tf_compat", "_pb2")):
            continue
        for name in package.imported_names(module):
            library, *parts = name.split(".")
            if PRIVATE_MODULES.get(library, set()) & set(parts):
                found.add(f"{module}: {name}")
        allowed = own_in_layers if module.split(".")[1:2] == ["layers"] else own
        for node in nodes:
            match node:
                case (
                    ast.Attribute(attr="__internal__" as name)
                    | ast.Attribute(
                        value=ast.Name(id="keras" | "tf"), attr="src" | "python" as name
                    )
                ):
                    found.add(f"{module}: {name}")
                case (
                    ast.Attribute(attr=name)
                    | ast.FunctionDef(name=name)
                    | ast.Call(
                        func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                        args=[_, ast.Constant(value=name), *_],
                    )
                ) if name.startswith("_") and not name.endswith("__") and name not in allowed:
                    found.add(f"{module}: {name}")
    return sorted(found)


CHECKS = [backward_imports, cycle, tensorflow_in_records, private_apis]


@pytest.fixture(scope="module")
def package():
    return Package(PACKAGE)


@pytest.mark.parametrize("check", CHECKS)
def test_the_package_has_no(check, package):
    found = check(package)
    assert not found, "\n".join(found)


VALID = {
    "made_up/__init__.py": "",
    "made_up/errors.py": "",
    "made_up/_tf_compat.py": "from tensorflow.python import x\ntf.__internal__.y._z",
    "made_up/records/__init__.py": "",
    "made_up/records/index.py": "from made_up import errors",
    "made_up/ops/__init__.py": "_HOMES = {'area': 'a'}",
    "made_up/ops/a.py": "from . import b\nb._own(row._replace())",
    "made_up/ops/b.py": "import tensorflow as tf\ndef _own(): ...",
    "made_up/layers/__init__.py": "from made_up.ops import area",
    "tensorflow.py": "",
}


@pytest.mark.parametrize(
    ("file", "code", "failing"),
    [
        ("errors", "", None),
        ("ops/c", "import made_up.layers", backward_imports),
        ("ops/c", "import os, made_up.layers as x", backward_imports),
        ("ops/c", "from made_up import errors, layers", backward_imports),
        ("ops/c", "from made_up.layers import Resize", backward_imports),
        ("ops/c", "from .. import layers", backward_imports),
        ("ops/c", "def f():\n    from ..layers import Resize", backward_imports),
        ("ops/c", "importlib.import_module('made_up.layers')", backward_imports),
        ("files", "from made_up import ops", backward_imports),
        ("ops/b", "def _own():\n    from made_up.ops.a import x", cycle),
        ("ops/b", "from made_up.ops import area\ndef _own(): ...", cycle),
        ("records/index", "def f():\n    import keras", tensorflow_in_records),
        ("errors", "import tensorflow", tensorflow_in_records),
        ("ops/c", "from tensorflow.python.util import nest", private_apis),
        ("ops/c", "from keras import src", private_apis),
        ("ops/c", "tf.__internal__.nest", private_apis),
        ("ops/c", "keras.src.backend", private_apis),
        ("ops/c", "model._flatten_layers()", private_apis),
        ("ops/c", "getattr(dataset, '_variant_tensor')", private_apis),
        ("layers/base", "self._convert_input_args = False", private_apis),
    ],
)
def test_each_check_can_fail(file, code, failing, tmp_path):
    for name, text in (VALID | {f"made_up/{file}.py": code}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    package = Package(tmp_path / "made_up")
    assert [check for check in CHECKS if check(package)] == ([failing] if failing else [])
