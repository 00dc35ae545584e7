"""Reads Label Studio's JSON: tasks, whose coordinates are percent of the image."""

import re
import urllib.parse
from typing import Any

import numpy as np

from detection_ops.datasets import boxes, masks
from detection_ops.datasets.annotations import (
    Annotations,
    Entry,
    Instance,
    Keypoints,
    compute_bounds,
)
from detection_ops.datasets.images import MAX_PIXELS
from detection_ops.datasets.lookup.index import Reference
from detection_ops.datasets.lookup.paths import IMAGE_ENDINGS, get_extension
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import class_lists, documents, outlines, values
from detection_ops.errors import DataError

NAME = "Label Studio"

_SHAPES = ("rectangle", "polygon", "ellipse", "keypoint", "brush")


def find(context: ReadContext) -> list[str]:
    return [x for x in context.folder.find_files(".json") if holds_tasks(documents.read_head(x))]


def holds_tasks(head: bytes) -> bool:
    if re.search(rb'"(images|categories|coordinates)"\s*:\s*[\[{]\s*(\{|"[xy]")', head):
        return False
    return bool(
        re.search(rb'"(annotations|completions|predictions)"\s*:\s*\[', head)
        and re.search(rb'"result"\s*:\s*\[|"data"\s*:\s*\{', head)
    )


def read(context: ReadContext, paths: list[str]) -> Annotations:
    documents.note_other_json(context, paths, NAME)
    listed: list[tuple[str, Entry]] = []
    skipped: list[Reference] = []
    tags, drawn_on = _read_image_tags(context), set()
    for path in paths:
        tasks = documents.parse_json(path, context.texts.read(path))
        origin, split = context.folder.shorten(path), context.folder.get_table_split(path)
        for index, task in enumerate(tasks if isinstance(tasks, list) else [tasks]):
            with documents.locate_errors(f"{path}, task {index}", NAME):
                results = _choose_annotation(context, task, f"{origin}, task {index}")
                shapes = [x for x in results or () if x["type"].lower().startswith(_SHAPES)]
                images = _list_task_images(
                    task["data"], {x for each in shapes for x in _candidate_keys(each, tags)}
                )
                if results is None:
                    skipped += [Reference(name, path) for name in images.values()]
                    continue
                by_image: dict[tuple[str, int], list] = {place: [] for place in images}
                for result in results:
                    if result["type"].lower().removesuffix("labels") in (*_SHAPES, ""):
                        by_image[place := _find_region_image(result, images, tags)].append(result)
                        drawn_on.add(place[0])
                    else:
                        reason = f'results of the type "{result["type"][:40]}", not stored'
                        context.notes.warn(reason, f"{origin}, task {index}")
                for place, own in by_image.items():
                    entry = Entry(
                        origin, images[place], [], None, split, normalised=True, tool=NAME
                    )
                    _add_regions(context, entry, own)
                    listed.append((place[0] if len({x for x, _ in images}) > 1 else "", entry))
    # An image of a kind that nobody ever drew on, such as a thumbnail, is not background.
    entries = [entry for key, entry in listed if not key or key in drawn_on]
    context.reported = {x.path for x in context.folder.index.match(skipped) if x.path}
    if skipped and not listed:
        raise DataError(
            f"{paths[0]}: no task has a submitted annotation, and predictions are not labels. "
            "Submit some, and export again."
        )
    return Annotations(entries, class_lists.read_ids(context, entries))


def _list_task_images(data: dict[str, Any], drawn_on: set[Any]) -> dict[tuple[str, int], str]:
    """Returns a task's images, by their data key and their index in its list."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in data.items()}
    names = {
        (key, index): _url_to_name(value.strip())
        for key, listed in lists.items()
        for index, value in enumerate(listed)
        if isinstance(value, str)
    }
    keys = {"image", *drawn_on}
    found = {
        x: name for x, name in names.items() if get_extension(name) in IMAGE_ENDINGS or x[0] in keys
    }
    if not found and len(names) != 1:
        raise DataError(f'cannot tell which of {", ".join(data)} is the image. Call it "image".')
    return found or names


def _read_image_tags(context: ReadContext) -> dict[str, str]:
    """Returns the data key of each <Image> tag in a labelling config beside the export."""
    configs = [path for path in context.folder.all_files if get_extension(path) == ".xml"]
    return {
        tag.get("name", ""): (tag.get("value") or tag.get("valueList", "")).lstrip("$")
        for path in configs
        if re.search(rb"<View[\s>]", documents.read_head(path, 1024))
        for tag in documents.parse_xml(context.texts, path).iter("Image")
    }


def _candidate_keys(result: dict[str, Any], tags: dict[str, str]) -> tuple:
    """Returns the possible data keys of a region's image. `to_name` names its <Image> tag."""
    tag = str(result.get("to_name"))
    return str(result.get("source")).lstrip("$"), tags.get(tag, tag)


def _find_region_image(
    result: dict[str, Any], images: dict[tuple[str, int], str], tags: dict[str, str]
) -> tuple[str, int]:
    """Returns the key and the index of the image that a region was drawn on."""
    keys, tag = [*dict.fromkeys(key for key, _ in images)], result.get("to_name")
    key = (
        next((x for x in _candidate_keys(result, tags) if x in keys), None) if keys[1:] else keys[0]
    )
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


def _url_to_name(url: str) -> str:
    if local := re.search(r"local-files/?\?d=([^&]*)", url):
        return urllib.parse.unquote(local[1])
    if re.match(r"https?://|/data/", url):
        # The server's own folders say nothing of where the files are now.
        return re.sub(r"^/data/upload/(\d+/)?", "", urllib.parse.unquote(url.partition("?")[0]))
    return url


def _choose_annotation(context: ReadContext, task: dict[str, Any], where: str) -> list[Any] | None:
    """Returns the results of the ground-truth annotation, or else of the newest one."""
    given = documents.expect_list(task.get("annotations") or task.get("completions") or [])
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
    return documents.expect_list(best["result"])


def _add_regions(context: ReadContext, entry: Entry, results: list[Any]) -> None:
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
        names = [
            x for key in value if key.endswith("labels") for x in documents.expect_list(value[key])
        ]
        if not (names and region["shape"]):
            context.notes.left_out("regions without a label or a shape", f"{where}, {number}")
            continue
        if len(set(names)) > 1:
            context.notes.warn("regions with several labels; the first was read", where)
        name = values.parse_class(names[0])
        entry.size = values.parse_size(*map(region.get, ("original_width", "original_height")))
        if region["shape"] == "keypoint":
            x, y = np.divide(values.parse_numbers([value["x"], value["y"]], "xy"), 100).tolist()
            marked.append(outlines.Point(name, x, y, region.get("parentID")))
        else:
            drawn[number, name] = _parse_region(name, region["shape"], value, entry.size)
    marked = [x if x.group else x._replace(group=_find_enclosing_region(drawn, x)) for x in marked]
    entry.objects, lone = outlines.attach_keypoints(drawn, marked)
    for name, x, y, _ in lone:
        context.notes.warn("keypoints of no object, each stored as a small object", where)
        reach = outlines.DOT / np.maximum(entry.size or (500, 500), 1)
        box = compute_bounds([np.subtract((x, y), reach), np.add((x, y), reach)])
        entry.objects.append(Instance(name, box, None, Keypoints((name,), np.array([[x, y, 2]]))))


def _find_enclosing_region(drawn: dict[Any, Instance], point: outlines.Point) -> Any:
    """Returns the region whose box contains `point`, if exactly one does."""
    found = [
        number
        for (number, _), (_, (left, top, right, bottom), *_) in drawn.items()
        if left <= point.x <= right and top <= point.y <= bottom
    ]
    return found[0] if len(found) == 1 else None


def _parse_region(name: str, shape: str, value: dict[str, Any], size: Any) -> Instance:
    def fractions(*keys: str) -> np.ndarray:
        return np.divide(values.parse_numbers([value[key] for key in keys], keys), 100)

    if shape == "polygon":
        return outlines.make_object(name, [outlines.parse_points(value["points"], 1) / 100])
    degrees = values.parse_number(value.get("rotation") or 0, "rotation") % 360
    if not (size and min(size) >= 1 and size[0] * size[1] <= MAX_PIXELS):
        if degrees or shape == "brush":
            raise DataError("a region lacks a usable original_width and original_height. Add them.")
        size = (1, 1)
    if shape == "brush":
        rle = masks.to_rle(_decode_brush(value["rle"], int(size[0]), int(size[1])))
        return Instance(
            name, compute_bounds([np.reshape(masks.compute_box(rle), (2, 2)) / size]), rle
        )
    start = fractions("x", "y") * size  # Turning is right only in pixels.
    if shape == "ellipse":
        radii = fractions("radiusX", "radiusY") * size
        return outlines.make_object(name, [outlines.make_ellipse(start, radii, degrees) / size])
    sides = [[0, 0], [1, 0], [1, 1], [0, 1]] * fractions("width", "height") * size
    corners = (boxes.rotate_offsets(sides, start, degrees) / size).ravel()
    return Instance(name, compute_bounds([corners]), corners=corners if degrees else None)


def _decode_brush(packed: list[int], width: int, height: int) -> np.ndarray:
    """Decodes Label Studio's bit-packed runs of RGBA values to an `[H, W]` bool mask."""
    data = np.frombuffer(bytes(documents.expect_list(packed)), np.uint8)
    bits = (np.unpackbits(data) + ord("0")).tobytes()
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
