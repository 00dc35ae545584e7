"""Draws a sample or a batch as a picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from detection_ops import fields
from detection_ops.decoding.label_map import as_label_map
from detection_ops.drawing import fonts, scenes
from detection_ops.drawing.fonts import Color
from detection_ops.drawing.grids import grid
from detection_ops.drawing.scenes import Scene

Rectangle = tuple[int, int, int, int]
Edges = Sequence[tuple[int, int]]

PALETTE: tuple[Color, ...] = (
    *((0, 200, 255), (255, 196, 0), (255, 84, 132), (64, 224, 128), (168, 120, 255)),
    *((255, 128, 48), (48, 120, 255), (196, 240, 48), (240, 96, 240), (0, 216, 200)),
    *((240, 56, 56), (160, 208, 255), (255, 176, 200), (16, 152, 96), (216, 168, 112)),
    *((112, 72, 224), (255, 240, 144)),
)
_COCO_SKELETON: Edges = (
    *((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10), (5, 11)),
    *((6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16)),
)
_INK, _WHITE = (16, 20, 28), (255, 255, 255)
_MASK_OPACITY = 0.36
_SMOOTHING = 3
_SMALLEST, _LARGEST, _IN_A_GRID = 320, 1280, 400


def draw(
    x: Any,
    *,
    pipeline: Any = None,
    label_map: Any = None,
    scores: Any = None,
    size: int | None = None,
    labels: bool = True,
    skeleton: Edges | None = None,
    columns: int | None = None,
) -> Image.Image:
    """Draws boxes, upright or oriented, class names, masks of both kinds, and keypoints.

    A notebook shows the result inline.

    Args:
        x: An image `[H, W, C]`, a sample, or a batch, which becomes a grid with file names
            as captions. It holds tensors or arrays. Padding is left out; masks may have any size.
        pipeline: What made `x`. It gives the class names, and its `Normalize` and
            `ToKerasTargets` are undone. Without it the range of a float image is guessed.
        label_map: A path, a `LabelMap` or `{id: name}`. Without names, ids are shown.
        scores: `[N]`, or `[B, N]` for a batch, to show after the names.
        size: The longer side of each image, in pixels. By default a single image keeps its own,
            within 320 to 1280, and those of a batch get 400.
        labels: Whether to write names and scores.
        skeleton: Pairs of keypoints to join. By default COCO's, if there are 17.
        columns: The images in a row of a batch's grid.

    Example:
        >>> sample = {"image": np.zeros((20, 40, 3)), "groundtruth_boxes": [[0.1, 0.1, 0.9, 0.5]]}
        >>> audit.draw(sample, size=200).size
        (200, 100)
    """
    if size is not None and size < 1:
        raise ValueError(f"`size` must be at least 1. Received: size={size}")
    known = scenes.find_label_map(pipeline) if label_map is None else as_label_map(label_map)
    found, is_batch = scenes.to_scenes(x, pipeline, scores)
    names = known.names if known else {}
    size = size or (_IN_A_GRID if is_batch else None)
    pictures = [paint(scene, names, size, labels=labels, skeleton=skeleton) for scene in found]
    if not is_batch:
        return pictures[0]
    return grid(pictures, captions=[scene.name for scene in found], columns=columns)


def paint(
    scene: Scene,
    names: Mapping[int, str],
    size: int | None,
    *,
    labels: bool = True,
    skeleton: Edges | None = None,
) -> Image.Image:
    """Draws one scene with a longer side of `size`."""
    picture = resize(Image.fromarray(scene.pixels), size)
    count = len(scene.boxes)
    ids = range(count) if scene.classes is None else scene.classes.astype(int) - 1
    colors = [PALETTE[index % len(PALETTE)] for index in ids]
    corners = {
        i: at for i, box in enumerate(scene.boxes) if (at := to_rectangle(box, picture.size))
    }
    areas = np.nan_to_num(np.prod(scene.boxes[:, 2:] - scene.boxes[:, :2], axis=1))
    order = np.argsort(-areas, kind="stable").tolist()  # Small objects end up on top.
    regions = {} if scene.labels is None else _draw_semantic_mask(picture, scene.labels)
    if scene.masks is not None:
        for i in order:
            _draw_mask(picture, scene.masks[i], colors[i])
    canvas = ImageDraw.Draw(picture)
    visible = [i for i in order if i in corners]
    for i in visible:
        if scene.corners is None or not np.isfinite(scene.corners[i]).all():
            canvas.rectangle(corners[i], outline=colors[i], width=line_width(picture))
        else:
            outline = scene.corners[i, [0, 1, 2, 3, 0, 1], ::-1].clip(-9, 9) * picture.size
            canvas.line(outline.ravel().tolist(), colors[i], line_width(picture), joint="curve")
    if scene.keypoints is not None:
        _draw_keypoints(picture, scene, colors, skeleton)
    if labels:
        boxed = () if scene.classes is None else scene.classes.tolist()
        tags = [
            (place, names.get(number, str(number)), PALETTE[(number - 1) % len(PALETTE)])
            for number, place in regions.items()
            if number not in boxed
        ]
        tags += [(corners[i], _format_label(scene, i, names), colors[i]) for i in visible]
        draw_labels(picture, tags)
    return picture


def resize(image: Image.Image, size: int | None) -> Image.Image:
    longer = max(image.size)
    factor = (size or min(max(longer, _SMALLEST), _LARGEST)) / longer
    width, height = (max(1, round(side * factor)) for side in image.size)
    method = Image.Resampling.NEAREST if factor >= 4 else Image.Resampling.LANCZOS
    return image.resize((width, height), method)


def line_width(picture: Image.Image) -> int:
    return max(2, round(max(picture.size) / 320))


def to_rectangle(box: Any, size: tuple[int, int]) -> Rectangle | None:
    """Returns the first and last pixels of a normalised box, clipped, or None if not finite."""
    if not np.isfinite(box).all():
        return None
    ends = np.sort(np.clip(np.asarray(box, float).reshape(2, 2)[:, ::-1], 0, 1), axis=0)
    first, last = np.rint(ends * size).astype(int)
    first = np.minimum(first, np.subtract(size, 1))
    last = np.maximum(last - 1, first)
    return int(first[0]), int(first[1]), int(last[0]), int(last[1])


def _format_label(scene: Scene, i: int, names: Mapping[int, str]) -> str:
    words = []
    if scene.classes is not None:
        words.append(names.get(int(scene.classes[i]), str(int(scene.classes[i]))))
    if scene.crowds is not None and scene.crowds[i]:
        words.append("(crowd)")
    if scene.scores is not None:
        words.append(f"{float(scene.scores[i]):.2f}")
    return " ".join(words)


def _draw_semantic_mask(picture: Image.Image, labels: np.ndarray) -> dict[int, Rectangle]:
    """Tints each pixel in its class's color, except for background and ignored pixels.

    Returns a pixel inside each of the largest classes, for its name.
    """
    ids = Image.fromarray(labels.reshape(labels.shape[:2]).astype(np.int32))
    shown = np.asarray(ids.resize(picture.size, Image.Resampling.NEAREST))
    colors = np.array(PALETTE, np.uint8)[(shown - 1) % len(PALETTE)]
    opacity = ((shown > 0) & (shown != fields.IGNORE)) * np.uint8(round(255 * _MASK_OPACITY))
    picture.paste(Image.fromarray(colors), (0, 0), Image.fromarray(opacity))
    numbers, counts = np.unique(shown[opacity > 0], return_counts=True)
    places = {}
    for number in numbers[np.argsort(-counts)[:30]].tolist():
        inside = np.argwhere(shown == number)
        y, x = inside[np.abs(inside - inside.mean(0)).sum(1).argmin()].tolist()
        places[number] = (x, y, x, y)
    return places


def _draw_mask(picture: Image.Image, mask: np.ndarray, color: Color) -> None:
    inside = (mask.reshape(mask.shape[:2]) > 0.5).astype(np.uint8) * np.uint8(255)
    if not inside.any():
        return
    cover = Image.fromarray(inside).resize(picture.size, Image.Resampling.BILINEAR)
    left, top, right, bottom = cover.getbbox() or (0, 0, 1, 1)
    window = (left - 1, top - 1, right + 1, bottom + 1)
    cover = cover.crop(window)
    outer, core = np.asarray(cover), np.asarray(cover.filter(ImageFilter.MinFilter(3)))
    opacity = outer - (1 - _MASK_OPACITY) * core  # The rim is solid.
    picture.paste(color, window, Image.fromarray(opacity.astype(np.uint8)))


def _draw_keypoints(
    picture: Image.Image, scene: Scene, colors: list[Color], skeleton: Edges | None
) -> None:
    assert scene.keypoints is not None
    shown = np.asarray(((scene.keypoints >= 0) & (scene.keypoints <= 1)).all(-1))
    if scene.visible is not None:
        shown &= scene.visible.astype(bool)
    if not shown.any():
        return
    if skeleton is None:
        skeleton = _COCO_SKELETON if shown.shape[1] == 17 else ()
    # Pillow does not smooth lines and circles, so they are drawn large and reduced.
    layer = Image.new("RGBA", (picture.width * _SMOOTHING, picture.height * _SMOOTHING))
    canvas, line = ImageDraw.Draw(layer), line_width(picture) * _SMOOTHING
    all_points = scene.keypoints[..., ::-1].astype(float) * layer.size
    for points, seen, color in zip(all_points, shown, colors, strict=True):
        for a, b in skeleton:
            if seen[a] and seen[b]:
                canvas.line([*points[a], *points[b]], fill=_WHITE, width=round(0.75 * line))
        for point in points[seen]:
            bounds = [*(point - 1.6 * line), *(point + 1.6 * line)]
            canvas.ellipse(bounds, fill=color, outline=_INK, width=round(0.4 * line))
    layer = layer.reduce(_SMOOTHING)
    picture.paste(layer, (0, 0), layer)


def draw_labels(picture: Image.Image, tags: Sequence[tuple[Rectangle, str, Color]]) -> None:
    """Writes each text at the corner of its box where it hides the least.

    In a crowd, a text that is already there is not repeated over other texts and small objects.
    """
    canvas = ImageDraw.Draw(picture)
    size = min(max(round(max(picture.size) / 36), 11), 20)
    height, margin = round(1.35 * size), round(0.3 * size)
    taken = np.zeros((picture.height, picture.width), bool)
    for (left, top, right, bottom), _, _ in tags:
        if (right - left) * (bottom - top) < (3 * height) ** 2:
            taken[top : bottom + 1, left : right + 1] = True
    written = set()
    for (left, top, right, bottom), text, color in tags:
        if not text:
            continue
        text = fonts.shorten(text, size, picture.width - 2 * margin)
        width = fonts.measure(text, size) + 2 * margin
        places = [
            (max(min(x, picture.width - width), 0), y)
            for y in (top - height, top, bottom + 1, bottom + 1 - height)
            for x in (left, right + 1 - width)
            if 0 <= y <= picture.height - height
        ]
        hidden = [taken[y : y + height, x : x + width].sum() for x, y in places]
        if text in written and min(hidden, default=0) > 0.05 * width * height:
            continue
        written.add(text)
        x, y = places[int(np.argmin(hidden))] if places else (0, 0)
        taken[y : y + height, x : x + width] = True
        canvas.rectangle((x, y, x + width - 1, y + height - 1), fill=color)
        is_light = np.dot(color, (0.299, 0.587, 0.114)) > 132
        ink = _INK if is_light else _WHITE
        fonts.write(canvas, x + margin, y + height / 2, text, size, ink)
