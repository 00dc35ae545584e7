"""Writes the API reference from signatures and docstrings.

Usage: python tools/write_api.py DOCS_FOLDER
"""

import dataclasses
import importlib
import inspect
import re
import sys
import textwrap
from pathlib import Path

import keras

from detection_ops import errors, fields
from detection_ops.decoding.options import Options

PACKAGES = (
    "layers",
    "losses",
    "data",
    "config",
    "export",
    "evaluation",
    "callbacks",
    "training",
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
    "layers.Plan": ("place", "flip", "transpose", "warp", "keep", "with_fields", "map_image"),
    "layers.Context": ("uniform", "integer", "chance", "seed"),
}
"""What `apply` receives. Only these of their methods are public, and not their constructors."""
HEAD = """# API reference

Every public name, under `detection_ops`. What is not listed may change between releases; the
[migration page](migration.md) lists `compat`. `make docs` writes this page from the docstrings.

Every layer is called as `layer(x, training=False, seed=None)` and takes Keras's `name`.
[Samples and layers](pipelines.md#fields-of-your-own) explains `fields`, and the
[layer reference](layers.md#geometric-layers) explains `fill`, `method` and `sampling`.
A layer [compiles with XLA](layers.md#xla) unless its entry says otherwise.

The examples assume `np`, `tf`, `keras` and the subpackages are imported, and run in a folder
filled by `datasets.draw_shapes(".", count=16)`.
"""


def public_names() -> dict:
    """Every public class and function, by its path under `detection_ops`."""
    modules = {name: importlib.import_module(f"detection_ops.{name}") for name in PACKAGES}
    exported = {
        f"{package}.{name}": getattr(module, name)
        for package, module in modules.items()
        for name in module.__all__
    }
    return exported | OTHERS


def _is_called_by_users(value) -> bool:
    """False for errors, results and what `apply` receives, which only the package makes."""
    if not isinstance(value, type) or value in (fields.Field, Options):
        return True
    is_result = dataclasses.is_dataclass(value) or issubclass(value, (BaseException, tuple))
    return not is_result and f"layers.{value.__name__}" not in FOR_OWN_LAYERS


def parameters(value) -> list[inspect.Parameter]:
    """The arguments that a user passes, without annotations."""
    if not _is_called_by_users(value):
        return []
    signature = inspect.signature(value.__init__ if isinstance(value, type) else value)
    return [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "args", "kwargs")
    ]


def _signature(value) -> str:
    return str(inspect.Signature(parameters(value))).replace(", /", "")


def _prose(value) -> str:
    text = re.sub(r"```.*?```\n*", "", inspect.cleandoc(value.__doc__ or ""), flags=re.DOTALL)
    # Odd parts are examples: the indented lines under the heading.
    parts = re.split(r"^Example:\n((?:(?: .*)?\n)+)", f"{text}\n", flags=re.MULTILINE)
    blocks = [
        f"```pycon\n{textwrap.dedent(part).strip()}\n```" if index % 2 else _markdown(part)
        for index, part in enumerate(parts)
    ]
    return "\n\n".join(filter(None, blocks))


def _markdown(text: str) -> str:
    lines, listing = [], False
    for line in text.splitlines():
        if heading := re.fullmatch(r"(Args|Attributes|Returns|Raises|Yields):", line):
            listing = heading[1] not in ("Returns", "Yields")
            lines += [f"{heading[1]}:", ""] if listing else [f"{heading[1]}:"]
        elif listing and (item := re.match(r"    ([\w.*]+(?:, \w+)*): (.*)", line)):
            lines.append(f"- `{item[1]}`: {item[2]}")
        else:
            lines.append(("  " if listing and line.startswith(" ") else "") + line.strip())
    # Outside code, Markdown would take "<class name>" for an HTML tag.
    return re.sub(r"(`[^`]*`)|<(?=\w)", lambda found: found[1] or "&lt;", "\n".join(lines).strip())


def _public_methods(name: str, value) -> list[str]:
    if name in FOR_OWN_LAYERS:
        return list(FOR_OWN_LAYERS[name])
    if not isinstance(value, type) or name in OTHERS:
        return []
    if issubclass(value, keras.layers.Layer):  # The two hooks are the same in every layer.
        hooks = ("apply", "max_zoom") if name == "layers.SampleLayer" else ()
        return [hook for hook in hooks if hasattr(value, hook)]
    return [key for key in vars(value) if key[0] != "_" and callable(getattr(value, key))]


def _entry(name: str, value) -> str:
    call = f"`{name.rpartition('.')[2]}{_signature(value)}`\n\n" * _is_called_by_users(value)
    parts = [f"### {name}\n\n{call}{_prose(value)}\n"]
    if reason := name != "layers.SampleLayer" and getattr(value, "not_compiled", None):
        parts.append(f"XLA cannot compile it. {reason}\n")
    for key in _public_methods(name, value):
        method = getattr(value, key)
        parts.append(f"`.{key}{_signature(method)}`: {_prose(method)}".removesuffix(": ") + "\n")
    return "\n".join(parts)


def page() -> str:
    sections: dict[str, list[str]] = {}
    for name, value in public_names().items():
        title = "Fields, errors and reader options" if name in OTHERS else name.partition(".")[0]
        sections.setdefault(title, [f"## {title}\n"]).append(_entry(name, value))
    return "\n".join([HEAD, *(part for parts in sections.values() for part in parts)])


if __name__ == "__main__":
    Path(sys.argv[1], "api.md").write_text(page(), encoding="utf-8")
