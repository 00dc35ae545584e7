"""Reads Pascal VOC: one XML file an image, and lists of the splits."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Sequence
from xml.etree import ElementTree

from detection_ops import files
from detection_ops.datasets.annotations import LEFT_OUT, Annotations, Entry, Instance
from detection_ops.datasets.context import ReadContext
from detection_ops.datasets.folder import Folder, image_key, parts, split_named, stem
from detection_ops.datasets.formats import class_lists, values
from detection_ops.errors import DataError

_ROOT = re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
_DECLARATION = re.compile(r"\A\s*(<\?xml[^>]*>)?")
_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)")
_ONE_BYTE = re.compile(r"iso-?8859|latin|windows-125|cp125", re.IGNORECASE)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_CORNER_TAGS = tuple(f"<{tag}>" for tag in _CORNERS)
_BACKGROUND = ("background", "__background__", "_background_")


def find(folder: Folder) -> list[str]:
    paths = folder.with_ending(".xml")
    for path in paths:
        with open(path, "rb") as stream:
            if _ROOT.search(stream.read(8192).replace(b"\0", b"")):
                return paths
    return []


def read(context: ReadContext, paths: list[str]) -> Annotations:
    folder = context.folder
    paired = []
    for path, entry in zip(paths, context.parse(_read_files, paths), strict=True):
        if entry is None:
            context.notes.add(LEFT_OUT, "XML files that are not Pascal VOC", folder.short(path))
            continue
        entry.origin, entry.split = folder.short(path), folder.split_of(path)
        # Files get renamed in pairs while <filename> stays, so the XML file's own name comes first.
        own, stated = stem(path), entry.name
        agree = image_key((parts(stated) or [""])[-1]) == image_key(own)
        context.locate(entry, path, *((stated, own) if agree else (own, stated)))
        paired.append((path, entry))
    if not paired:
        raise DataError(
            f"{paths[0]} is not Pascal VOC, whose root element is <annotation>. "
            "Export the dataset as Pascal VOC, COCO or YOLO."
        )
    _enrol_lists(context)
    entries = context.complete(paired, whole=not folder.is_file)
    lists = [path for path in folder.around if class_lists.is_class_list(path)]
    names = class_lists.read(min(lists, key=len)) if lists else []
    used = {item.name for entry in entries for item in entry.objects}
    names = [name for name in names if name.lower() not in _BACKGROUND or name in used]
    return Annotations(entries, class_lists.number(names) if used & set(names) else {})


def _enrol_lists(context: ReadContext) -> None:
    texts = [path for path in context.folder.around if path.lower().endswith(".txt")]
    lists = [path for path in texts if split_named(stem(path)) or _is_trainval(path)]
    # VOC's other lists, for segmentation and layout, split the same images differently.
    main = [path for path in lists if os.path.basename(os.path.dirname(path)).lower() == "main"]
    for path in sorted(main or lists, key=_is_trainval):
        context.enrol_list(path, split_named(stem(path)) or "train", only_new=_is_trainval(path))


def _is_trainval(path: str) -> bool:
    return stem(path).lower() in ("trainval", "train_val")


def _read_files(paths: Sequence[str]) -> list[Entry | None]:
    return [_entry(path, _parse(path)) for path in paths]


def _text(path: str) -> str:
    with open(path, "rb") as stream:
        raw = stream.read()
    declared = _ENCODING.match(raw)
    tried = [declared[1].decode() if declared else "utf-8-sig", "utf-8-sig"]
    # Editors save UTF-8 whatever the declaration says, and a one-byte encoding would not notice.
    for encoding in reversed(tried) if _ONE_BYTE.match(tried[0]) else tried:
        with contextlib.suppress(UnicodeError, LookupError):
            if b"\0" not in raw:
                return raw.decode(encoding)
    return files.read_text(path)


def _parse(path: str) -> ElementTree.Element:
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), _text(path)).rstrip("\x1a")
    try:
        # Entities can only be declared in a DOCTYPE. Without one the fast parser is safe.
        if "<!DOCTYPE" not in text:
            return ElementTree.fromstring(text)
        from defusedxml import ElementTree as Defused

        return Defused.fromstring(text)
    except ElementTree.ParseError as error:
        raise DataError(f"{path}: not valid XML ({error}). Mend it, or save it again.") from None
    except ValueError:
        raise DataError(
            f"{path} declares XML entities, which are never expanded. Remove its <!DOCTYPE>."
        ) from None


@functools.lru_cache(maxsize=1024)
def _plain(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def _entry(path: str, root: ElementTree.Element) -> Entry | None:
    for element in root.iter():
        element.tag = _plain(element.tag)
    if root.tag != "annotation":
        return None
    objects = []
    for index, element in enumerate(root.iter("object")):
        try:
            objects += _instances(element)
        except DataError as error:
            raise DataError(f"{path}, object {index}: {error}") from None
    size = root.find("size")
    stated = None if size is None else values.stated_size(*map(size.findtext, ("width", "height")))
    return Entry(path, root.findtext("filename", "").strip() or stem(path), objects, size=stated)


def _instances(element: ElementTree.Element) -> list[Instance]:
    """Usually one. Some programs put several boxes under one name."""
    name = sys.intern(values.name(element.findtext("name")))
    if not name:
        raise DataError("it has no <name>. Add the name of its class.")
    difficult = values.flag(element.findtext("difficult"), "<difficult>")
    truncated = values.flag(element.findtext("truncated"), "<truncated>")
    instances = []
    for box in element.findall("bndbox"):
        x0, y0, x1, y1 = values.numbers([box.findtext(tag) for tag in _CORNERS], _CORNER_TAGS)
        instances.append(Instance(name, (x0, y0, x1, y1), difficult=difficult, truncated=truncated))
    if not instances:
        raise DataError("it has no <bndbox>. Add one with xmin, ymin, xmax and ymax.")
    return instances
