"""Reads the masks of Pascal VOC, beside its XML files or alone, as CVAT and LabelMe export them."""

import os
import re

import numpy as np

from detection_ops import fields
from detection_ops.datasets import label_images
from detection_ops.datasets.annotations import (
    Annotations,
    Entry,
    Instance,
    SemanticMask,
    compute_bounds,
)
from detection_ops.datasets.label_images import pack_color
from detection_ops.datasets.lookup.paths import (
    ANNOTATION_FOLDERS,
    fold_case,
    get_extension,
    get_stem,
)
from detection_ops.datasets.reading.context import ReadContext, TextReader, find_split_lists
from detection_ops.datasets.reading.formats import class_lists, documents, values
from detection_ops.errors import DataError

_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip
_COLOR = re.compile(r"([^#].*):([^:]+):[^:]*:[^:]*")  # CVAT's label:color:parts:actions.
_ROOT = re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)


def has_xml(context: ReadContext) -> bool:
    return any(
        _ROOT.search(documents.read_head(x, 8192)) for x in context.folder.find_files(".xml")
    )


def find(context: ReadContext) -> list[str]:
    found = [*_find_masks(context.folder.files, "segmentationclass").values()]
    return found if found and not has_xml(context) else []


def read(context: ReadContext, paths: list[str]) -> Annotations:
    folder = context.folder
    classes, objects = (_find_masks(folder.files, f"segmentation{x}") for x in ("class", "object"))
    folder.hide({*folder.hidden, *paths, *objects.values()})
    tables = _read_class_tables(context, set(), paths[0])
    masks = [SemanticMask(path, *tables) for path in classes.values()]
    parsed = context.parse(_read_objects, map(objects.get, classes), masks)
    entries = []
    for (_, name), mask, found in zip(classes, masks, parsed, strict=True):
        origin, split = folder.shorten(mask.source), folder.get_split(mask.source)
        entries.append(Entry(origin, name, found, split=split, semantic=mask))
    read_split_lists(context, "segmentation")
    return Annotations(entries, class_lists.read_ids(context, entries), per_image=True)


def read_split_lists(context: ReadContext, task: str) -> None:
    """Reads the split lists of one VOC task, since each task splits the images differently."""
    every = context.folder.all_files
    own = (path for path in every if os.path.basename(os.path.dirname(path)).lower() == task)
    context.read_split_lists(find_split_lists(own) or find_split_lists(every), stems=True)


def attach_masks(context: ReadContext, entries: list[Entry]) -> None:
    """Gives the entries of XML files their semantic masks."""
    folder = context.folder
    unread = _find_masks(folder.all_files, "segmentationobject").values()
    for home in sorted({*map(os.path.dirname, unread)}):
        context.notes.warn("instance masks of Pascal VOC, not read", folder.shorten(home))
    if not (found := _find_masks(folder.all_files, "segmentationclass")):
        return
    used = {item.name for entry in entries for item in entry.objects}
    tables = _read_class_tables(context, used, next(iter(found.values())))
    folded = {(home, fold_case(name)): path for (home, name), path in found.items()}
    for entry in entries:
        origin = os.path.join(folder.root, entry.origin)
        home, name = os.path.dirname(origin), get_stem(origin)
        places = (
            _split_at_folder(origin, ANNOTATION_FOLDERS) or (os.path.dirname(home), name),
            (home, name),
        )
        if path := next(filter(None, (folded.get((x, fold_case(y))) for x, y in places)), None):
            entry.semantic = SemanticMask(path, *tables)


def _split_at_folder(path: str, names: tuple[str, ...]) -> tuple[str, str] | None:
    """Splits a path at its last folder in `names`, and drops that folder and the extension."""
    steps = os.path.splitext(path)[0].split(os.sep)
    at = max((at for at, step in enumerate(steps[:-1]) if step.lower() in names), default=None)
    return None if at is None else (os.sep.join(steps[:at]), "/".join(steps[at + 1 :]))


def _find_masks(paths: list[str], name: str) -> dict[tuple[str, str], str]:
    pngs = (path for path in paths if name in path.lower() and get_extension(path) == ".png")
    return {place: path for path in pngs if (place := _split_at_folder(path, (name,)))}


def _read_objects(texts: TextReader, path: str | None, semantic: SemanticMask) -> list[Instance]:
    """Makes an object of each color in an instance mask, of the class that covers most of it."""
    if path is None:
        return []
    try:
        codes = label_images.read_codes(path)
        names, classes, _ = label_images.read_class_names(semantic)
        if codes.shape != classes.shape:
            raise DataError(f"{path} is not as large as {semantic.source}")
    except DataError as error:
        texts.left_out("instance masks that cannot be used", str(error))
        return []
    objects = []
    for code in np.unique(codes[codes > 0]).tolist():
        ys, xs = np.nonzero(codes == code)
        name = names[np.bincount(classes[ys, xs]).argmax()]
        if name and code != _voc_color(fields.IGNORE):
            box = compute_bounds([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]])
            objects.append(Instance(name, box, label_images.Segment(path, code)))
    return objects


def _read_class_tables(context: ReadContext, used: set[str], example: str) -> tuple:
    """Returns the tables of a `SemanticMask`, from the class list or VOC's twenty classes.

    There are none if the dataset has other classes and no list. The values are then class ids.
    """
    listed = class_lists.find_outermost(context)
    known = (
        {name for i, name in context.label_map.names.items() if i} if context.label_map else used
    )
    if not listed and not known <= set(_CLASSES):
        reason = "semantic masks with no labelmap.txt, whose values are taken for class ids"
        context.notes.warn(reason, context.folder.shorten(example))
        return ()
    if not (listed or known):
        raise DataError(
            f"{example}: nothing names the classes of this mask. List them in a labelmap.txt, or "
            "pass --label_map."
        )
    names = class_lists.read(context.texts, listed) if listed else list(_CLASSES)
    names = ["" if x.lower() in class_lists.BACKGROUND else x for x in names if x != "__ignore__"]
    by_index: dict[int, str | None] = {fields.IGNORE: None}
    by_index.update(enumerate(names if "" in names else ["", *names]))
    by_color = {_voc_color(index): name for index, name in by_index.items()}
    lines = context.texts.read(listed).split("\n") if listed else []
    if stated := [
        found for line in lines if (found := _COLOR.fullmatch(line.replace('"', "").strip()))
    ]:
        by_color = {_voc_color(fields.IGNORE): None, 0: ""}
        labels = class_lists.make_unique([values.clean_name(found[1]) for found in stated])
        for name, found in zip(labels, stated, strict=True):
            if not (color := re.fullmatch(r"\s*(\d{1,3})\W+(\d{1,3})\W+(\d{1,3})\s*", found[2])):
                raise DataError(f'{listed}: "{found[0]}" has no color. Write it like cat:255,0,0::')
            by_color[pack_color(*map(int, color.groups()))] = name if name in names else ""
    return by_index, by_color, bool(stated)


def _voc_color(index: int) -> int:
    """Returns VOC's color for an index, whose bits go to red, green and blue in turn."""
    channels = (
        sum((index >> (3 * bit + at) & 1) << (7 - bit) for bit in range(3)) for at in range(3)
    )
    return pack_color(*channels)
