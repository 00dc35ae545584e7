"""Renders standalone HTML pages, with users' text escaped."""

import base64
import html
from typing import Any

import jinja2

from detection_ops.datasets.annotations import make_printable


def render(template: str, **values: Any) -> str:
    """Fills in `template`, a path inside the package. The filter `base64` takes bytes."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("detection_ops", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=_format_value,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(template).render(**values)


def frame(page: str, title: str) -> str:
    """Wraps a page in an iframe for a notebook, so that their styles stay separate."""
    return (
        f'<iframe sandbox title="{title}" style="width:100%;height:40rem;border:0" '
        f'srcdoc="{html.escape(page)}"></iframe>'
    )


def _format_value(value: Any) -> Any:
    """Spells out control characters, which could reorder or hide the text around them."""
    return (
        make_printable(value)
        if type(value) is str
        else f"{value:,}"
        if type(value) is int
        else value
    )
