"""What a reader works with: the files, the notes, and the pairing of annotations with images."""

import dataclasses
import os

from detection_ops.datasets.annotations import Entry, Notes
from detection_ops.datasets.folder import Folder, parts
from detection_ops.errors import DataError


@dataclasses.dataclass
class Source:
    folder: Folder
    notes: Notes
    workers: int | None = None
    progress: bool = False

    def locate(self, entry: Entry, origin: str, *names: str) -> None:
        """Sets `entry.path` to the image of the first of `names` that leads to one."""
        tied: list[str] = []
        for name in names:
            found = self.folder.find_image(name, origin, entry.split)
            if len(found) == 1:
                entry.path = found[0]
                entry.split = entry.split or self.folder.split_of(entry.path)
                written = parts(entry.name)
                base = os.path.basename(entry.path)
                # A record keeps folders that tell images apart, but not someone's home folder.
                foreign = ":" in entry.name or entry.name.startswith(("/", "\\")) or ".." in written
                entry.name = "/".join([*([] if foreign else written[:-1]), base])
                return
            tied = tied or found
        if tied:
            shown = " or ".join(self.folder.short(path) for path in tied[:3])
            raise DataError(
                f'{origin}: the image "{entry.name}" may be {shown}. '
                "Name the right folder with --images, or remove the file that is not meant."
            )
