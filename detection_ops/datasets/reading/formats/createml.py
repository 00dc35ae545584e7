"""Reads CreateML's JSON: a list of images, whose boxes are given by their centre."""

from detection_ops.datasets.annotations import Annotations, Entry, Instance
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import class_lists, documents, values

NAME = "CreateML"

_BOX = ("x", "y", "width", "height")
_SIGN = (
    rb'"coordinates"\s*:\s*\{\s*"(x|y|width|height)"'
    rb'|\A\s*\[\s*\{\s*"image(filename)?"\s*:\s*"[^"]*",[^\[{]*"annotations?"\s*:\s*\[\s*\]'
)


def find(context: ReadContext) -> list[str]:
    return documents.find_matching(context, ".json", _SIGN)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    documents.note_other_json(context, paths, NAME)
    folder, entries = context.folder, []
    for path in paths:
        rows = documents.parse_json(path, context.texts.read(path))
        rows = rows if isinstance(rows, list) else [rows]
        is_per_image = len(rows) <= 1 and len(paths) > 3  # Its name is then an image's.
        split = folder.get_split(path) if is_per_image else folder.get_table_split(path)
        for index, row in enumerate(rows):
            with documents.locate_errors(f"{path}, image {index}", NAME):
                name = row.get("imagefilename") or row.get("imageFilename") or row["image"]
                listed = row["annotation"] if "annotation" in row else row["annotations"]
                objects = [*map(_parse_object, documents.expect_list(listed or []))]
                entries.append(Entry(folder.shorten(path), str(name), objects, split=split))
    return Annotations(entries, class_lists.read_ids(context, entries))


def _parse_object(item: dict) -> Instance:
    x, y, width, height = values.parse_numbers([item["coordinates"][key] for key in _BOX], _BOX)
    box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Instance(values.parse_class(item["label"]), box)
