"""Unpacks a dataset's .zip file into a scratch folder."""

import contextlib
import os
import shutil
import weakref
import zipfile
import zlib

from detection_ops import files, staging
from detection_ops.datasets.lookup.paths import get_extension, split_path
from detection_ops.errors import DataError

MAX_MEMBERS = 1_000_000
MAX_BYTES = 100 * 10**9
MAX_RATIO, _ALWAYS_ALLOWED = 100, 10**9  # Images hardly shrink, so a higher ratio is no dataset.


class Archives:
    """Keeps unpacked files until `close` is called, it is collected, or the program ends."""

    def __init__(self) -> None:
        self._folders: dict[str, str] = {}
        self._stack = contextlib.ExitStack()
        self.close = weakref.finalize(self, self._stack.close)

    def __reduce__(self) -> tuple:
        return Archives, (), {"_folders": self._folders}  # A copy does not own the files.

    def unpack(self, path: files.Path) -> files.Path:
        """Unpacks a .zip file and returns the folder. Any other path is returned unchanged."""
        name = os.path.expanduser(path)
        if get_extension(name) != ".zip" or not os.path.isfile(name):
            return path
        scratch = self._stack.enter_context(staging.scratch_folder())
        os.mkdir(folder := os.path.join(scratch, os.path.basename(name)))
        self._folders[folder] = name
        try:
            with zipfile.ZipFile(name) as archive:
                for member, target in _plan_extraction(name, archive, folder).items():
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    with archive.open(member) as packed, open(target, "xb") as stream:
                        shutil.copyfileobj(packed, stream)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
            raise DataError(
                f"{name} cannot be unpacked: {self.restore_paths(str(error))}. Download it again, "
                "or unpack it yourself and name the folder."
            ) from None
        return folder

    def restore_paths(self, text: str) -> str:
        """Rewrites paths of unpacked files in `text` as paths inside their archive."""
        for folder, name in self._folders.items():
            text = text.replace(folder, name)
        return text


def _plan_extraction(
    name: str, archive: zipfile.ZipFile, folder: str
) -> dict[zipfile.ZipInfo, str]:
    """Returns each member's target path. zipfile reads no more than the sizes checked here."""
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    limit = min(MAX_BYTES, max(_ALWAYS_ALLOWED, MAX_RATIO * os.path.getsize(name)))
    fix = "If you trust it, unpack it yourself and name the folder."
    if len(members) > MAX_MEMBERS:
        raise DataError(
            f"{name} has {len(members):,} members, over the limit of {MAX_MEMBERS:,}. {fix}"
        )
    if size > limit:
        raise DataError(f"{name} unpacks to {size:,} bytes, over the limit of {limit:,}. {fix}")
    if size > shutil.disk_usage(folder).free:
        raise DataError(f"{name} unpacks to {size:,} bytes. Set TMPDIR to a folder with that room.")
    targets = {}
    for member in members:
        stated = member.filename
        if not member.flag_bits & 0x800:  # macOS and Linux write UTF-8 without saying so.
            with contextlib.suppress(UnicodeError):
                stated = stated.encode("cp437").decode()
        target = os.path.normpath(os.path.join(folder, *split_path(stated)))
        if stated.endswith(("/", "\\")):
            continue
        if not target.startswith(folder + os.sep) or stated.startswith(("/", "\\")):
            raise DataError(f"{name} has the member {stated!r}, which leads out of it. {fix}")
        targets[target, member.CRC] = member  # Some tools add the same file twice.
    return {member: target for (target, _), member in targets.items()}
