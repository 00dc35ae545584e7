"""Writes local or remote files atomically.

Output is written to a scratch folder and then renamed into place, so that a complete version, the
old or the new one, exists at every moment.
"""

import contextlib
import os
import pathlib
import shutil
import signal
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator

from detection_ops import files
from detection_ops.errors import UsageError

PARTIAL = ".partial-"


@contextlib.contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[str]:
    """Yields a new local folder, and removes it however the block ends.

    SIGTERM and SIGHUP, unless the program handles them, end the block and then the process.
    """
    with contextlib.ExitStack() as stack:
        for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
            if signal.getsignal(number := signal.Signals[name]) is signal.SIG_DFL:
                with contextlib.suppress(ValueError):  # Only the main thread can set a handler.
                    signal.signal(number, _unwind)
                    stack.callback(_restore_handler, number)
        home = parent or tempfile.gettempdir()
        folder = os.path.join(home, PARTIAL + uuid.uuid4().hex[:8])
        try:
            os.makedirs(folder, 0o777 if parent else 0o700)  # A draft may become the output folder.
        except OSError as error:
            raise UsageError(f"Cannot write in {home}: {error.strerror}. Choose another.") from None
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _unwind(number: int, _: object) -> None:
    signal.signal(number, _ignore_repeat)
    sys.exit(128 + number)


def _ignore_repeat(*_: object) -> None:
    """Ignores a repeated signal, as `timeout` sends one, so that the clean-up finishes."""


def _restore_handler(number: int) -> None:
    if (handler := signal.getsignal(number)) in (_unwind, _ignore_repeat):
        with contextlib.suppress(ValueError):
            signal.signal(number, signal.SIG_DFL)
            if handler is _ignore_repeat:
                signal.raise_signal(number)


def write_bytes(path: files.Path, content: bytes) -> None:
    """Writes a file, in place of any that has that path."""
    remote = files.is_url(path)
    target = os.fspath(path) if remote else os.path.realpath(os.path.expanduser(path))
    name = os.path.basename(target)
    folder = target.removesuffix(name)
    if not name or files.is_folder(target) or os.path.exists(target) != os.path.isfile(target):
        raise UsageError(f"{target} is a folder or a device. Give the path of a file to write.")
    with scratch_folder(None if remote else folder) as draft:
        pathlib.Path(draft, name).write_bytes(content)
        if remote:
            _swap_files(draft, folder, [name], [name] if files.exists(target) else [])
        else:
            os.replace(os.path.join(draft, name), target)


@contextlib.contextmanager
def staged_folder(
    path: files.Path, last: str, replaced: Callable[[list[str]], list[str]]
) -> Iterator[str]:
    """Yields an empty local folder, whose files appear in the folder `path` on success.

    Args:
        path: The folder or its URL. It need not exist.
        last: The file that marks the output as complete. It leaves first and arrives last.
        replaced: Given the new files' relative paths, returns those of the files that must go, or
            raises. No other file is touched. It is also asked before the work, with `last` alone.
    """
    target = os.path.expanduser(path)
    if not target:
        raise UsageError("The output path is empty. Name a folder to write to.")
    if files.exists(target) and not files.is_folder(target):
        raise UsageError(f"{target} is a file. Name a folder to write to.")
    replaced([last])
    remote, real = files.is_url(target), os.path.realpath(target)
    parent = None if remote else real if files.exists(target) else os.path.dirname(real)
    with scratch_folder(parent) as draft:
        yield draft
        if not remote and not files.exists(target):
            os.rename(draft, real)
            return
        paths = pathlib.Path(draft).rglob("*")
        found = [each.relative_to(draft).as_posix() for each in paths if each.is_file()]
        new = sorted(found, key=lambda name: (name == last, name))
        old = sorted(replaced(new), key=lambda name: name != last)
        for name in old:
            if files.is_folder(folder := files.join(target, name)):
                raise UsageError(f"{folder} is a folder. Choose another output.")
        _swap_files(draft, target, new, old)
        for name in sorted({*map(os.path.dirname, old)} - {""}, reverse=True):
            with contextlib.suppress(OSError):  # Only a folder that the old files leave empty goes.
                os.rmdir(os.path.join(target, name))


def _swap_files(draft: str, target: str, new: list[str], old: list[str]) -> None:
    """Replaces the files `old` of `target` by `new` of `draft`, and undoes that on failure."""
    remote = files.gfile(target) if files.is_url(target) else None
    side = files.join(target, PARTIAL + uuid.uuid4().hex[:8])

    def move(source: str, destination: str) -> None:
        if remote:
            remote.makedirs(destination.removesuffix(os.path.basename(destination)))
            (remote.rename if files.is_url(source) else remote.copy)(source, destination)
        else:
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            os.rename(source, destination)

    # The new version is whole in `side` while the old one moves out, and then the other way round.
    moves = [(files.join(target, name), files.join(side, f"old/{name}")) for name in old]
    moves += [(files.join(side, f"new/{name}"), files.join(target, name)) for name in new]
    begun, settled = [], False
    try:
        for name in new:
            move(os.path.join(draft, name), files.join(side, f"new/{name}"))
        for pair in moves:
            begun.append(pair)
            move(*pair)
        settled = True
    except BaseException as cause:
        try:
            for source, destination in reversed(begun):
                if files.exists(destination) and files.exists(source):
                    (remote or os).remove(destination)  # An object store copies, and then deletes.
                elif files.exists(destination):
                    move(destination, source)
        except Exception as error:
            raise OSError(
                f"Writing to {target} failed ({cause}), and so did undoing it ({error}). "
                f"The earlier files that it lacks are in {files.join(side, 'old')}: move them back."
            ) from error
        settled = True
        raise
    finally:
        if settled and files.exists(side):
            (remote or shutil).rmtree(side)
