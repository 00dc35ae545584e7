"""Progress bars that stay out of log files."""

import sys
from typing import Any


def show_progress(
    title: str | None, items: Any = None, enabled: bool = True, **options: Any
) -> Any:
    """Returns a tqdm bar, which appears after a second, and only on a terminal or in a notebook.

    Args:
        items: What to iterate over. Without them, call the bar's `update`.
        **options: Further arguments of tqdm.
    """
    import tqdm

    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm.tqdm(items, title, delay=1, disable=not (enabled and is_watched), **options)
