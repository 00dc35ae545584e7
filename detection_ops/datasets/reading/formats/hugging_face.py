"""Reads Hugging Face's layouts: `metadata.jsonl` beside the images, and parquet files."""

import functools
import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from detection_ops.datasets.annotations import Annotations, Entry, Instance
from detection_ops.datasets.lookup.paths import get_extension, get_stem
from detection_ops.datasets.reading import box_formats
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import class_lists, documents, values
from detection_ops.errors import DataError, UsageError

NAME = "Hugging Face"

_IMAGES = ("image", "img", "image_bytes", "image_path", "filename")
_BOXES = ("bbox", "bboxes", "boxes", "box")
_CLASSES = ("category", "categories", "label", "labels", "category_id", "class", "classes")
_READ = {*_BOXES, *_CLASSES, "id", "area"}


def find(context: ReadContext) -> list[str]:
    rows = documents.find_matching(context, ".jsonl", rb'"(\w+_)?file_name"\s*:')
    return rows + documents.find_matching(context, ".parquet", rb"\APAR1", 4)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries: list[Entry] = []
    declared = class_lists.read_names(context)
    for path in paths:
        rows = _read_json_rows(context, path)
        if get_extension(path) == ".parquet":
            declared = _read_class_names(_open_parquet(path)) or declared
            rows = _read_parquet_rows(path)
        origin, split = context.folder.shorten(path), context.folder.get_table_split(path)
        for place, row, content in rows:
            with documents.locate_errors(f"{path}, {place}", NAME):
                name, encoded = _find_image(row)
                if not (name or encoded):
                    raise DataError('it has no image. Add a "file_name", or the file as "image".')
                entry = Entry(origin, str(name or f"{get_stem(path)}-{place[4:]}"), [])
                entry.split = _choose_split(row.get("split"), split)
                entry.size = values.parse_size(row.get("width"), row.get("height"))
                entry.source_id = None if row.get("image_id") is None else _to_text(row["image_id"])
                entry.objects = _parse_objects(context, row, declared, f"{origin}, {place}")
            if encoded:
                entry.path, entry.content = f"{path}, {place}", content
                entry.content_size = len(encoded)
            entries.append(entry)
    written = ((f"{x.origin}: {x.name}", item.box) for x in entries for item in x.objects)
    in_fractions = not context.box_format and box_formats.are_fractions(
        context.folder.source, written
    )
    for entry in entries:
        entry.normalised, entry.box_formats = in_fractions, box_formats.ANY
    if declared:
        return Annotations(entries, {name: number for number, name in enumerate(declared, 1)})
    used = {item.name for entry in entries for item in entry.objects}
    if not all(re.fullmatch(r"0|[1-9][0-9]{0,8}", name) for name in used):
        return Annotations(entries)
    reason = "no names in a classes.txt, so class n has the id n + 1; see --label_map"
    context.notes.warn(reason, context.folder.source)
    return Annotations(entries, ids := {name: int(name) + 1 for name in used}, numbered=ids)


def _find_image(row: dict[str, Any]) -> tuple[Any, bytes | None]:
    """Returns the name and the bytes of a row's image. Either may be None."""
    cells = [row[key] for key in row if key.endswith("file_name")]
    for cell in map(row.get, _IMAGES):
        cells += [cell.get("path"), cell.get("bytes")] if isinstance(cell, dict) else [cell]
    name = next((cell for cell in cells if isinstance(cell, str | int) and cell), None)
    return name, next((cell for cell in cells if isinstance(cell, bytes)), None)


def _choose_split(cell: Any, of_file: str | None) -> str | None:
    """Returns a row's split. The Hub calls any undivided file "train", so that name yields."""
    is_stated = isinstance(cell, str) and cell and of_file in (None, "train")
    return values.parse_split_name(cell) if is_stated else of_file


def _to_text(value: Any) -> str:
    """Returns "7" for 7.0 too, since pandas makes floats of a column that has gaps."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _read_json_rows(context: ReadContext, path: str) -> Iterator[tuple[str, Any, Any]]:
    for number, line in enumerate(context.texts.read(path).split("\n"), 1):
        if line := line.strip():
            yield f"line {number}", documents.parse_json(path, line, number), None


def _open_parquet(path: str) -> Any:
    try:
        from pyarrow import parquet
    except ImportError:
        raise UsageError(f'{path} needs pyarrow: pip install "detection-ops[parquet]"') from None
    try:
        return parquet.ParquetFile(path)
    except (OSError, ValueError) as error:
        raise DataError(f"{path}: not a whole parquet file ({error}). Fetch it again.") from None


def _read_parquet_rows(path: str) -> Iterator[tuple[str, Any, Any]]:
    file, numbers = _open_parquet(path), itertools.count()
    for group in range(file.num_row_groups):
        try:
            batches = file.iter_batches(64, [group])
            for index, row in enumerate(x for batch in batches for x in batch.to_pylist()):
                content = functools.partial(_read_image, path, group, index)
                yield f"row {next(numbers)}", row, content
        except (OSError, ValueError) as error:
            raise DataError(f"{path}, row group {group}: {error}. Fetch it again.") from None


def _read_image(path: str, group: int, index: int) -> bytes:
    [row] = _read_image_columns(path, group, os.stat(path).st_mtime_ns).slice(index, 1).to_pylist()
    return _find_image(row)[1] or b""


@functools.lru_cache(maxsize=1)
def _read_image_columns(path: str, group: int, _: int) -> Any:
    return _open_parquet(path).read_row_group(group, _IMAGES, use_threads=False)


def _read_class_names(file: Any) -> list[str]:
    """Returns the names of the objects' ClassLabel feature."""
    stored = (file.schema_arrow.metadata or {}).get(b"huggingface", "{}")
    with documents.locate_errors("The features of a parquet file", NAME):
        node = json.loads(stored).get("info", {}).get("features", {})
        for keys in (("objects", "annotations"), _CLASSES, ()):
            while isinstance(node, list) or "feature" in node:
                node = node[0] if isinstance(node, list) else node["feature"]
            node = next((node[key] for key in keys if key in node), node)
        return class_lists.make_unique([*map(values.parse_class, node.get("names", []))])


def _parse_objects(
    context: ReadContext, row: Any, declared: list[str], where: str
) -> list[Instance]:
    """Returns a row's objects. Their boxes are still the four numbers as written."""
    key = next(filter(row.__contains__, ("objects", "annotations")), None)
    given = row[key] or [] if key else {x: row[x] for x in row if x in (*_BOXES, *_CLASSES)}
    if not (key or given):
        raise KeyError("objects")
    if isinstance(given, dict):
        columns = {
            x: documents.expect_list(column) for x, column in given.items() if column is not None
        }
        if len({*map(len, columns.values())}) > 1:
            counts = ", ".join(f"{len(column)} {x}" for x, column in columns.items())
            raise DataError(f"it has {counts}. Give one of each for every object.")
        given = [dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True)]
    objects = []
    for item in documents.expect_list(given):
        box, label = (item[next(filter(item.__contains__, x), x[0])] for x in (_BOXES, _CLASSES))
        if declared and isinstance(label, int | float):
            if label not in range(len(declared)):
                raise DataError(
                    f"there is no class {label} among the {len(declared)} names. Add it."
                )
            label = declared[int(label)]
        label = _to_text(label) if isinstance(label, float) else label
        a, b, c, d = values.parse_numbers(documents.expect_list(box), ['a value of "bbox"'] * 5)
        known, others = values.split_attributes({x: item[x] for x in item if x not in _READ})
        for other in others:
            context.notes.warn(values.UNUSED, f"{where}: {other}")
        area = values.parse_number(item.get("area") or 0, '"area"') or None
        objects.append(Instance(values.parse_class(label), (a, b, c, d), area=area, **known))
    return objects
