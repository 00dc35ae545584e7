"""Writes the API reference from signatures and docstrings.

Usage: python tools/write_api.py DOCS_FOLDER
"""

import dataclasses
import importlib
import inspect
import re
import sys
from pathlib import Path

from detection_ops import errors, fields, layers
from detection_ops.decoding.options import Options
from detection_ops.engine.plan import Plan
from detection_ops.layers.context import Context

PACKAGES = (
    "layers",
    "data",
    "config",
    "export",
    "callbacks",
    "datasets",
    "audit",
    "decoding",
    "ops",
)
OTHERS = {
    "fields.Field": fields.Field,
    "errors.DataError": errors.DataError,
    "errors.UsageError": errors.UsageError,
    "decoding.options.Options": Options,
}
FOR_OWN_LAYERS = {
    "plan": (Plan, ("place", "flip", "transpose", "warp", "keep", "with_fields", "map_image")),
    "context": (Context, ("uniform", "integer", "chance", "seed")),
}
HEAD = """# API reference

Every public name, under `detection_ops`. What is not listed may change between releases; the
[migration page](migration.md) lists `compat`. `make docs` writes this page from the docstrings.

Every layer is called as `layer(x, training=False, seed=None)` and takes Keras's `name`.
[Samples and pipelines](pipelines.md) explains `fields`, `fill`, `method` and `sampling`.
"""


def _signature(value) -> str:
    try:
        parameters = list(
            inspect.signature(
                value.__init__ if isinstance(value, type) else value
            ).parameters.values()
        )
    except ValueError:
        return ""
    bare = [
        p.replace(annotation=p.empty)
        for p in parameters
        if p.name not in ("self", "args", "kwargs")
    ]
    return str(inspect.Signature(bare)).replace(", /", "")


def _prose(value) -> str:
    text = re.sub(r"```.*?```\n*", "", inspect.cleandoc(value.__doc__ or ""), flags=re.DOTALL)
    lines, listing = [], False
    for line in text.splitlines():
        if heading := re.fullmatch(r"(Args|Attributes|Returns|Raises|Yields):", line):
            listing = heading[1] not in ("Returns", "Yields")
            lines += [f"{heading[1]}:", ""] if listing else [f"{heading[1]}:"]
        elif listing and (item := re.match(r"    ([\w.*]+): (.*)", line)):
            lines.append(f"- `{item[1]}`: {item[2]}")
        else:
            lines.append(("  " if listing and line.startswith(" ") else "") + line.strip())
    return "\n".join(lines).strip()


def _entry(name: str, value) -> str:
    is_result = dataclasses.is_dataclass(value) and name not in OTHERS
    is_error = isinstance(value, type) and issubclass(value, BaseException)
    call = "" if is_result or is_error else f"`{name.rpartition('.')[2]}{_signature(value)}`\n\n"
    parts = [f"### {name}\n\n{call}{_prose(value)}\n"]
    if (
        isinstance(value, type)
        and not issubclass(value, layers.base.TensorLayer)
        and name not in OTHERS
    ):
        methods = [m for m in vars(value) if m[0] != "_" and inspect.isroutine(getattr(value, m))]
        parts += [_method(f".{method}", getattr(value, method)) for method in methods]
    return "\n".join(parts)


def _method(name: str, value) -> str:
    return f"`{name}{_signature(value)}`: {_prose(value)}".removesuffix(": ") + "\n"


def page() -> str:
    parts = [HEAD]
    for package in PACKAGES:
        module = importlib.import_module(f"detection_ops.{package}")
        parts.append(f"## {package}\n")
        parts += [_entry(f"{package}.{name}", getattr(module, name)) for name in module.__all__]
    parts.append("## Fields, errors and reader options\n")
    parts += [_entry(name, value) for name, value in OTHERS.items()]
    parts.append("## Inside `apply(plan, context)`\n")
    parts.append(
        "`plan.size` is the canvas, int32 `(height, width)`; `plan.fields` holds the annotations; "
        "`context.training` is the mode.\n"
    )
    for name, (owner, methods) in FOR_OWN_LAYERS.items():
        parts += [_method(f"{name}.{method}", getattr(owner, method)) for method in methods]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(sys.argv[1], "api.md").write_text(page(), encoding="utf-8")
