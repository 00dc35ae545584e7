"""Reads Label Studio's JSON: tasks, whose coordinates are percent of the image."""

import re
import urllib.parse
from typing import Any

import numpy as np

from detection_ops.datasets import boxes, masks
from detection_ops.datasets.annotations import Annotations, Entry, Instance, Keypoints, bounds
from detection_ops.datasets.lookup.index import Reference
from detection_ops.datasets.lookup.paths import IMAGE_ENDINGS, ending
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import class_lists, documents, outlines, values
from detection_ops.errors import DataError

NAME = "Label Studio"

_SHAPES = ("rectangle", "polygon", "ellipse", "keypoint", "brush")
_MOST_PIXELS = 179_000_000


def find(context: ReadContext) -> list[str]:
    return [x for x in context.folder.with_ending(".json") if holds_tasks(documents.head(x))]


def holds_tasks(head: bytes) -> bool:
    if re.search(rb'"(images|categories|coordinates)"\s*:\s*[\[{]\s*(\{|"[xy]")', head):
        return False
    return bool(
        re.search(rb'"(annotations|completions|predictions)"\s*:\s*\[', head)
        and re.search(rb'"result"\s*:\s*\[|"data"\s*:\s*\{', head)
    )


def read(context: ReadContext, paths: list[str]) -> Annotations:
    documents.note_others(context, paths, NAME)
    listed: list[tuple[str, Entry]] = []
    skipped: list[Reference] = []
    tags, drawn_on = _image_tags(context), set()
    for path in paths:
        tasks = documents.parse_json(path, context.texts.read(path))
        origin, split = context.folder.short(path), context.folder.split_of_table(path)
        for index, task in enumerate(tasks if isinstance(tasks, list) else [tasks]):
            with documents.at(f"{path}, task {index}", NAME):
                results = _chosen(context, task, f"{origin}, task {index}")
                shapes = [x for x in results or () if x["type"].lower().startswith(_SHAPES)]
                images = _images(task["data"], {x for each in shapes for x in _keys(each, tags)})
                if results is None:
                    skipped += [Reference(name, path) for name in images.values()]
                    continue
                by_image: dict[tuple[str, int], list] = {place: [] for place in images}
                for result in results:
                    if result["type"].lower().removesuffix("labels") in (*_SHAPES, ""):
                        by_image[place := _target(result, images, tags)].append(result)
                        drawn_on.add(place[0])
                    else:
                        reason = f'results of the type "{result["type"][:40]}", not stored'
                        context.notes.warn(reason, f"{origin}, task {index}")
                for place, own in by_image.items():
                    entry = Entry(
                        origin, images[place], [], None, split, normalised=True, tool=NAME
                    )
                    _fill(context, entry, own)
                    listed.append((place[0] if len({x for x, _ in images}) > 1 else "", entry))
    # An image of a kind that nobody ever drew on, such as a thumbnail, is not background.
    entries = [entry for key, entry in listed if not key or key in drawn_on]
    context.reported = {x.path for x in context.folder.index.match(skipped) if x.path}
    if skipped and not listed:
        raise DataError(
            f"{paths[0]}: no task has a submitted annotation, and predictions are not labels. "
            "Submit some, and export again."
        )
    return Annotations(entries, class_lists.ids(context, entries))


def _images(data: dict[str, Any], drawn_on: set[Any]) -> dict[tuple[str, int], str]:
    """A task's images, by their key and their place in its list."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in data.items()}
    names = {
        (key, index): _file_name(value.strip())
        for key, listed in lists.items()
        for index, value in enumerate(listed)
        if isinstance(value, str)
    }
    keys = {"image", *drawn_on}
    found = {x: name for x, name in names.items() if ending(name) in IMAGE_ENDINGS or x[0] in keys}
    if not found and len(names) != 1:
        raise DataError(f'cannot tell which of {", ".join(data)} is the image. Call it "image".')
    return found or names


def _image_tags(context: ReadContext) -> dict[str, str]:
    """The data key of each <Image> in a labelling config that lies beside the export."""
    configs = [path for path in context.folder.around if ending(path) == ".xml"]
    return {
        tag.get("name", ""): (tag.get("value") or tag.get("valueList", "")).lstrip("$")
        for path in configs
        if re.search(rb"<View[\s>]", documents.head(path, 1024))
        for tag in documents.parse_xml(context.texts, path).iter("Image")
    }


def _keys(result: dict[str, Any], tags: dict[str, str]) -> tuple:
    """What may be the data key of a region's image. `to_name` is the name of its <Image> tag."""
    tag = str(result.get("to_name"))
    return str(result.get("source")).lstrip("$"), tags.get(tag, tag)


def _target(
    result: dict[str, Any], images: dict[tuple[str, int], str], tags: dict[str, str]
) -> tuple[str, int]:
    """The image that a region was drawn on."""
    keys, tag = [*dict.fromkeys(key for key, _ in images)], result.get("to_name")
    key = next((x for x in _keys(result, tags) if x in keys), None) if keys[1:] else keys[0]
    if key is None:
        raise DataError(
            f'a region is drawn on "{tag}", which may show any of {", ".join(keys)}. '
            "Save the project's labelling config as an .xml file beside the export."
        )
    index: Any = result.get("item_index", None if (key, 1) in images else 0)
    if (key, index) not in images:
        raise DataError(
            f'a region\'s "item_index" names none of the images of "{key}". Export again.'
        )
    return key, index


def _file_name(url: str) -> str:
    if local := re.search(r"local-files/?\?d=([^&]*)", url):
        return urllib.parse.unquote(local[1])
    if re.match(r"https?://|/data/", url):
        # The server's own folders say nothing of where the files are now.
        return re.sub(r"^/data/upload/(\d+/)?", "", urllib.parse.unquote(url.partition("?")[0]))
    return url


def _chosen(context: ReadContext, task: dict[str, Any], where: str) -> list[Any] | None:
    """The results of the annotation that is marked as ground truth, or else of the newest."""
    given = documents.listed(task.get("annotations") or task.get("completions") or [])
    submitted = [x for x in given if not (x.get("was_cancelled") or x.get("skipped"))]
    if task.get("predictions"):
        context.notes.warn("tasks with predictions, which are not labels and were not read", where)
    if not submitted:
        context.notes.left_out("tasks whose annotation was cancelled or never submitted", where)
        return None
    if given[1:]:
        reason = "tasks with several annotations; the ground truth or the newest submitted was read"
        context.notes.warn(reason, where)
    best = max(
        submitted[::-1], key=lambda x: (bool(x.get("ground_truth")), str(x.get("created_at", "")))
    )
    return documents.listed(best["result"])


def _fill(context: ReadContext, entry: Entry, results: list[Any]) -> None:
    where = f"{entry.origin}: {entry.name}"
    regions: dict[Any, dict[str, Any]] = {}
    for index, result in enumerate(results):  # A region's shape and its label may be two results.
        kind = result["type"].lower()
        region = regions.setdefault(result.get("id") or index, {"value": {}})
        region |= result | {"value": region["value"] | result["value"]}
        region["shape"] = kind.removesuffix("labels") or region.get("shape")
    drawn, marked = {}, []
    for number, region in regions.items():
        value = region["value"]
        names = [x for key in value if key.endswith("labels") for x in documents.listed(value[key])]
        if not (names and region["shape"]):
            context.notes.left_out("regions without a label or a shape", f"{where}, {number}")
            continue
        if len(set(names)) > 1:
            context.notes.warn("regions with several labels; the first was read", where)
        name = values.class_name(names[0])
        entry.size = values.stated_size(*map(region.get, ("original_width", "original_height")))
        if region["shape"] == "keypoint":
            x, y = np.divide(values.numbers([value["x"], value["y"]], "xy"), 100).tolist()
            marked.append(outlines.Point(name, x, y, region.get("parentID")))
        else:
            drawn[number, name] = _instance(name, region["shape"], value, entry.size)
    marked = [x if x.group else x._replace(group=_holder(drawn, x)) for x in marked]
    entry.objects, lone = outlines.with_points(drawn, marked)
    for name, x, y, _ in lone:
        context.notes.warn("keypoints of no object, each stored as a small object", where)
        reach = outlines.DOT / np.maximum(entry.size or (500, 500), 1)
        box = bounds([np.subtract((x, y), reach), np.add((x, y), reach)])
        entry.objects.append(Instance(name, box, None, Keypoints((name,), np.array([[x, y, 2]]))))


def _holder(drawn: dict[Any, Instance], point: outlines.Point) -> Any:
    """The region whose box holds `point`, if only one does."""
    found = [
        number
        for (number, _), (_, (left, top, right, bottom), *_) in drawn.items()
        if left <= point.x <= right and top <= point.y <= bottom
    ]
    return found[0] if len(found) == 1 else None


def _instance(name: str, shape: str, value: dict[str, Any], size: Any) -> Instance:
    def fractions(*keys: str) -> np.ndarray:
        return np.divide(values.numbers([value[key] for key in keys], keys), 100)

    if shape == "polygon":
        return outlines.filled(name, [outlines.points(value["points"], 1) / 100])
    degrees = values.number(value.get("rotation") or 0, "rotation") % 360
    if not (size and min(size) >= 1 and size[0] * size[1] <= _MOST_PIXELS):
        if degrees or shape == "brush":
            raise DataError("a region lacks a usable original_width and original_height. Add them.")
        size = (1, 1)
    if shape == "brush":
        rle = masks.to_rle(_brush(value["rle"], int(size[0]), int(size[1])))
        return Instance(name, bounds([np.reshape(masks.box_of(rle), (2, 2)) / size]), rle)
    start = fractions("x", "y") * size  # Turning is right only in pixels.
    if shape == "ellipse":
        radii = fractions("radiusX", "radiusY") * size
        return outlines.filled(name, [outlines.ellipse(start, radii, degrees) / size])
    sides = [[0, 0], [1, 0], [1, 1], [0, 1]] * fractions("width", "height") * size
    corners = (boxes.rotate_offsets(sides, start, degrees) / size).ravel()
    return Instance(name, bounds([corners]), corners=corners if degrees else None)


def _brush(packed: list[int], width: int, height: int) -> np.ndarray:
    """Decodes runs of RGBA values, in fields of a few bits each, to the `[H, W]` painted pixels."""
    bits = (np.unpackbits(np.frombuffer(bytes(documents.listed(packed)), np.uint8)) + 48).tobytes()
    place = 0

    def take(count: int) -> int:
        nonlocal place
        place += count
        if place > len(bits):
            raise DataError("a brush mask is cut short. Export it again.")
        return int(bits[place - count : place], 2)

    total, word, widths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * width * height:
        raise DataError(f"a brush mask is not of {width}x{height} pixels. Export it again.")
    alpha, done = np.zeros(width * height, np.uint8), 0
    while done < total:
        repeats, length = take(1), take(widths[take(2)]) + 1
        for run in [length] if repeats else [1] * length:
            alpha[done // 4 : (done + run) // 4] = min(take(word), 255)
            done += run
    return (alpha > alpha.max() // 2).reshape(height, width)
