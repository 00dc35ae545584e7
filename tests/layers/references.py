"""What each layer should give, in NumPy and Pillow, without the package's code.

A reference takes the layer's input `x` and its `result`. It reads from `result` only what a random
layer drew, checks that the arguments allow that draw, and computes the rest. Masked entries of what
it returns may have any value.
"""

import io
import itertools

import numpy as np
from PIL import Image, ImageOps

BOXES, CLASSES, WEIGHTS = "groundtruth_boxes", "groundtruth_classes", "groundtruth_weights"
AREA, MASKS = "groundtruth_area", "groundtruth_instance_masks"
POINTS, VISIBLE = "groundtruth_keypoints", "groundtruth_keypoint_visibilities"
PER_OBJECT = (BOXES, CLASSES, WEIGHTS, AREA, MASKS, POINTS, VISIBLE)
LUMA = np.array([0.2989, 0.587, 0.114])


def size_of(sample):
    return np.array(sample["image"].shape[:2])


def pixel_boxes(sample):
    return sample[BOXES] * np.tile(size_of(sample), 2)


def box_areas(boxes):
    return np.prod((boxes[..., 2:] - boxes[..., :2]).clip(0), -1)


def boxes_of_masks(masks):
    corners = [[*np.argwhere(mask).min(0), *np.argwhere(mask).max(0) + 1] for mask in masks]
    return np.reshape(corners, [-1, 4]) / np.tile(masks.shape[1:], 2)


def rows(sample, kept):
    return sample | {key: sample[key][kept] for key in PER_OBJECT}


def joined(samples, image):
    objects = {key: np.ma.concatenate([each[key] for each in samples]) for key in PER_OBJECT}
    return {"image": image, "transform": np.full([3, 3], np.nan), **objects}


def with_image(sample, image):
    return sample | {"image": np.clip(image, 0, 255)}


def closest(candidates, result):
    """The key of the candidate whose image is nearest to that of `result`."""

    def distance(key):
        image = candidates[key]["image"]
        fits = image.shape == result["image"].shape
        return np.abs(image - np.float64(result["image"])).mean() if fits else np.inf

    return min(candidates, key=distance)


def one_of(candidates, result):
    return candidates[closest(dict(enumerate(candidates)), result)]


# Geometry. A matrix acts on (x, y, 1); sizes, scales and offsets are (y, x).


def matrix_of(scale=1, offset=0):
    (scale_y, scale_x), (y, x) = np.broadcast_to(scale, 2), np.broadcast_to(offset, 2)
    return np.array([[scale_x, 0, x], [0, scale_y, y], [0, 0, 1.0]])


def mapped(matrix, points):
    return (points[..., ::-1] @ matrix[:2, :2].T + matrix[:2, 2])[..., ::-1]


def bilinear(image, points):
    """`image` at `points`, where pixel `i` has its centre at `i + 0.5`. Edges repeat."""
    last = np.array(image.shape[:2]) - 1
    points = np.clip(points - 0.5, 0, last)
    low, total = np.floor(points).astype(int), 0.0
    for corner in np.ndindex(2, 2):
        weight = np.prod(1 - np.abs(points - low - corner), -1, keepdims=True)
        total = total + weight * image[tuple(np.minimum(low + corner, last).transpose(2, 0, 1))]
    return total


def transformed(sample, matrix, size, fill=0, min_visible=0.0):
    """`sample` moved by `matrix` onto a canvas of `size`."""
    before, size = size_of(sample), np.array(size)
    is_slanted = np.abs(matrix[:2, 0] * matrix[:2, 1]).max() > 1e-6
    sources = mapped(np.linalg.inv(matrix), np.moveaxis(np.indices(size), 0, -1) + 0.5)
    depth = np.minimum(sources, before - sources).min(-1)
    image = np.where(depth[..., None] > 0, bilinear(sample["image"], sources), fill)
    if is_slanted:  # The outline blends with the fill.
        image = np.ma.array(image, mask=np.repeat(np.abs(depth[..., None]) < 0.8, 3, -1))

    def nearest(nudge):
        ys, xs = np.floor(sources + nudge).astype(int).clip(0, before - 1).transpose(2, 0, 1)
        return sample[MASKS][:, ys, xs] * (depth > 0)

    # A pixel's centre on the line between two source pixels may take either.
    ties = np.ptp([nearest(nudge) for nudge in itertools.product([-1e-3, 1e-3], repeat=2)], axis=0)
    masks = np.ma.array(nearest(0), mask=ties > 0)

    def moved_boxes(boxes):
        corners = mapped(matrix, boxes[..., [[0, 1], [0, 3], [2, 1], [2, 3]]])
        return np.concatenate([corners.min(-2), corners.max(-2)], -1) / np.tile(size, 2)

    boxes = moved_boxes(pixel_boxes(sample))
    left = box_areas(boxes.clip(0, 1)) / box_areas(boxes)
    points = mapped(matrix, sample[POINTS] * before) / size
    shown = ((points > -1e-6) & (points < 1 + 1e-6)).all(-1)
    content = moved_boxes(np.array([0, 0, *before]))[2:].clip(0, 1) * size
    moved = sample | {
        "image": image,
        "transform": matrix,
        "original_image_spatial_shape": before,
        "true_image_shape": np.ma.array([*np.round(content), 3], mask=[is_slanted] * 2 + [False]),
        BOXES: boxes.clip(0, 1),
        AREA: sample[AREA] * abs(np.linalg.det(matrix)) * left,
        MASKS: masks,
        POINTS: np.where(shown[..., None], points, np.nan),
        VISIBLE: sample[VISIBLE] & shown,
    }
    moved = rows(moved, masks.data.any((1, 2)) & (left >= min_visible - 1e-5))
    return moved | {BOXES: boxes_of_masks(moved[MASKS].data)} if is_slanted else moved


def resized(sample, size, canvas=None, offset=0, **options):
    matrix = matrix_of(np.array(size) / size_of(sample), offset)
    return transformed(sample, matrix, size if canvas is None else canvas, **options)


def scaled_to_fit(sample, size, factor=1):
    return np.round(size_of(sample) * min(np.array(size) / size_of(sample)) * factor).astype(int)


def letterbox(x, size, fill=0):
    return resized(x, scaled_to_fit(x, size), size, fill=fill)


def offset_of(result):
    offset = result["transform"][[1, 0], 2]
    assert np.abs(offset - np.round(offset)).max() < 1e-3, "windows are of whole pixels"
    return np.round(offset)


def window_of(x, result):
    """The part of `x` that a crop drew, in pixels."""
    start = -offset_of(result)
    window = np.concatenate([start, start + size_of(result)])
    assert (start >= 0).all() and (window[2:] <= size_of(x)).all()
    return window


def overlaps(x, window):
    boxes = pixel_boxes(x)
    corners = [np.maximum(boxes[:, :2], window[:2]), np.minimum(boxes[:, 2:], window[2:])]
    return box_areas(np.concatenate(corners, 1))


def shifted(x, result, **options):
    return transformed(x, matrix_of(1, offset_of(result)), size_of(result), **options)


def assert_within(value, low, high, tolerance=0.0):
    assert np.all((low - tolerance <= value) & (value <= high + tolerance)), (value, low, high)


def crop(x, result, covered, area, aspect_ratio, min_visible):
    window, (height, width) = window_of(x, result), size_of(result)
    assert (overlaps(x, window) / box_areas(pixel_boxes(x))).max() >= covered - 1e-5
    assert_within(height * width / np.prod(size_of(x)), *area, 0.02)
    assert_within(width / height, *aspect_ratio, 0.06)
    return shifted(x, result, min_visible=min_visible)


def iou_crop(x, result, threshold, scale):
    window, boxes = window_of(x, result), pixel_boxes(x)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    inside = ((centres > window[:2]) & (centres < window[2:])).all(1)
    # A centre on the window's edge may count either way.
    on_edge = np.isclose(np.tile(centres, 2), window).any(1)
    inside = np.where(on_edge, np.isin(x[CLASSES], result[CLASSES]), inside)
    both = overlaps(x, window)
    assert (both / (box_areas(boxes) + box_areas(window) - both))[inside].max() >= threshold - 1e-5
    assert_within(size_of(result) / size_of(x), *scale, 0.03)
    return shifted(rows(x, inside), result)


def aspect_crop(x, result, aspect_ratio, min_visible):
    window_of(x, result)
    height, width = size_of(x)
    size = min(height, round(width / aspect_ratio)), min(width, round(height * aspect_ratio))
    return transformed(x, matrix_of(1, offset_of(result)), size, min_visible=min_visible)


def square_crop(x, result, scales, border, fill):
    side = size_of(result)[0]
    assert side in [int(scale * max(size_of(x))) for scale in scales]
    assert_within(side // 2 - offset_of(result), border, size_of(x) - border)
    return transformed(x, matrix_of(1, offset_of(result)), (side, side), fill)


def pad(x, result, max_scale, fill=0):
    assert_within(size_of(result), size_of(x), max_scale * size_of(x))
    assert_within(offset_of(result), 0, size_of(result) - size_of(x))
    return shifted(x, result, fill=fill)


def scale(x, result, factors):
    least, most = size_of(result) / size_of(x), (size_of(result) + 1) / size_of(x)
    assert max(*least, factors[0]) <= min(*most, factors[1]), "one factor, rounded down"
    return resized(x, size_of(result))


def scale_jitter(x, result, size, factor):
    inner = scaled_to_fit(x, size, factor)
    assert_within(-offset_of(result), 0, np.maximum(inner - size, 0))
    return resized(x, inner, size, offset_of(result))


def flip(x, twins):
    mirrored = transformed(x, matrix_of((1, -1), (0, size_of(x)[1])), size_of(x))
    return mirrored | {key: mirrored[key][:, twins] for key in (POINTS, VISIBLE)}


def quarter_turns(x, turns):
    matrix, size = np.eye(3), size_of(x)
    for _ in range(turns):
        matrix, size = np.array([[0, 1, 0], [-1, 0, size[1]], [0, 0, 1]]) @ matrix, size[::-1]
    return transformed(x, matrix, size) | {"image": np.rot90(x["image"], turns)}


def affine(x, size, degrees=0, zoom=1, shear=(0, 0), shift=(0, 0), fill=0):
    """Shears along y, then along x, then zooms and turns anticlockwise, about the centres."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along_x, along_y = np.tan(np.radians(shear))
    linear = np.eye(3)
    linear[:2, :2] = zoom * np.array([[cos, sin], [-sin, cos]])
    linear[:2, :2] = linear[:2, :2] @ [[1, along_x], [0, 1]] @ [[1, 0], [along_y, 1]]
    matrix = matrix_of(1, np.array(size) / 2 + shift) @ linear @ matrix_of(1, -size_of(x) / 2)
    return transformed(x, matrix, size, fill)


def downsample_masks(x, stride):
    return x | {MASKS: resized(x, -(-size_of(x) // stride))[MASKS]}


# Pixels


def turn_hue(image, turns):
    """Rodrigues' rotation about the grey axis."""
    axis, angle = np.full(3, 3**-0.5), 2 * np.pi * turns
    along = (image @ axis)[..., None] * axis
    return along + np.cos(angle) * (image - along) + np.sin(angle) * np.cross(axis, image)


def away_from(centre, image, factor):
    return centre + factor * (image - centre)


def contrast(image, factor):
    return away_from(image.mean((0, 1)), image, factor)


def grey(image):
    return (image @ LUMA)[..., None]


def color_jitter(x, result, brightness, contrast_factor, saturation, hue):
    """With the channels shuffled."""
    image = contrast(turn_hue(x["image"], hue), contrast_factor)
    image = away_from(grey(image), image, saturation) + 255 * brightness
    orders = itertools.permutations(range(3))
    return one_of([with_image(x, image[..., order]) for order in orders], result)


def blur(image, sigma):
    radius = int(np.ceil(3 * sigma))
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    padded = np.pad(image, [(radius, radius), (radius, radius), (0, 0)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, [len(weights)] * 2, (0, 1))
    return windows @ weights @ weights / weights.sum() ** 2


def noise(x, result, stddev):
    added = (result["image"] - np.float64(x["image"])) / stddev
    assert abs(added.mean()) < 0.07 and abs(added.std() - 1) < 0.05
    assert_within((np.abs(added) > 2).mean(), 0.02, 0.07)
    for axis in range(3):
        assert abs((added * np.roll(added, 1, axis)).mean()) < 0.07, "neighbours are independent"
    return {key: x[key] for key in PER_OBJECT}


def jpeg(image, quality):
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "jpeg", quality=quality)
    return np.asarray(Image.open(stream))


def erase(x, result, size, fill):
    top, left = np.argwhere((result["image"] == fill).all(-1)).min(0)
    assert top + size[0] <= size_of(x)[0] and left + size[1] <= size_of(x)[1]
    image = x["image"].copy()
    image[top : top + size[0], left : left + size[1]] = fill
    return with_image(x, image)


def rand_augment_operations(x, magnitude):
    """The result of each operation, by its name and its sign."""
    image, size = x["image"], size_of(x)
    picture = Image.fromarray(image)
    pixels = {
        ("nothing", 0): image,
        ("autocontrast", 0): ImageOps.autocontrast(picture),
        ("equalize", 0): ImageOps.equalize(picture),
        ("solarize", 0): ImageOps.solarize(picture, 256 * (1 - magnitude)),
        ("posterize", 0): ImageOps.posterize(picture, 8 - round(4 * magnitude)),
    }
    moves = {}
    for sign in (-1, 1):
        amount = sign * magnitude
        shift = np.round(0.3 * amount * size)
        pixels |= {
            ("sharpness", sign): away_from(blur(image, 0.6), image, 1 + 0.9 * amount),
            ("brightness", sign): image + 0.4 * amount * 255,
            ("contrast", sign): contrast(image, 1 + 0.9 * amount),
            ("saturation", sign): away_from(grey(image), image, 1 + 0.9 * amount),
        }
        moves |= {
            ("rotation", sign): affine(x, size, 30 * amount),
            ("shear_x", sign): affine(x, size, shear=(17 * amount, 0)),
            ("shear_y", sign): affine(x, size, shear=(0, 17 * amount)),
            ("shift_y", sign): affine(x, size, shift=shift * [1, 0]),
            ("shift_x", sign): affine(x, size, shift=shift * [0, 1]),
        }
    for moved in moves.values():  # A warp only estimates how much of an object it cut away.
        del moved[AREA]
    return {key: with_image(x, np.float64(value)) for key, value in pixels.items()} | moves


# Mixing


def mosaic(samples, size, center):
    centre = np.round(np.array(size) * center)
    tiles = []
    for sample, is_after in zip(samples, np.ndindex(2, 2), strict=True):
        inner = scaled_to_fit(sample, size, 0.5)
        tiles.append(resized(sample, inner, size, np.where(is_after, centre, centre - inner)))
    return joined(tiles, sum(tile["image"] for tile in tiles))


def grid_mosaic(samples, side):
    sizes = [np.round(size_of(x) * side / 2 / size_of(x).min()).astype(int) for x in samples]
    cell = np.max(sizes, 0)
    places = zip(samples, sizes, np.ndindex(2, 2), strict=True)
    tiles = [resized(x, size, 2 * cell, cell * at) for x, size, at in places]
    return joined(tiles, sum(tile["image"] for tile in tiles))


def self_concat(x, size):
    """The copy below comes before those on the right."""
    down, across = size // size_of(x)
    places = [size_of(x) * (row, column) for column in range(across) for row in range(down)]
    copies = [transformed(x, matrix_of(1, place), size) for place in places]
    return joined(copies, np.tile(x["image"], [down, across, 1])) if len(copies) > 1 else x


def mixup(samples, result):
    """With the objects weighed."""
    first, second = samples[:2]
    fraction = result[WEIGHTS][0] / first[WEIGHTS][0]
    assert 0 < fraction < 1
    first = first | {WEIGHTS: first[WEIGHTS] * fraction}
    second = second | {WEIGHTS: second[WEIGHTS] * (1 - fraction)}
    return joined([first, second], fraction * first["image"] + (1 - fraction) * second["image"])


def copy_paste(samples):
    """With every object pasted."""
    under, over = samples[:2]
    cover = over[MASKS].any(0)
    masks = under[MASKS] * ~cover
    ys, xs = (under[POINTS] * size_of(under)).astype(int).transpose(2, 0, 1)
    covered = under | {
        MASKS: masks,
        AREA: masks.sum((1, 2)),
        POINTS: np.where(cover[ys, xs, None], np.nan, under[POINTS]),
        VISIBLE: ~cover[ys, xs],
    }
    covered = rows(covered, masks.any((1, 2)))
    covered[BOXES] = boxes_of_masks(covered[MASKS])
    return joined([covered, over], np.where(cover[..., None], over["image"], under["image"]))


# Objects and targets


def padded_rows(values, count, padding=0):
    widths = [(0, count - len(values))] + [(0, 0)] * (values.ndim - 1)
    return np.pad(values, widths, constant_values=padding)


def pad_objects(x, count):
    padded = {key: padded_rows(x[key], count, -1 if key == CLASSES else 0) for key in PER_OBJECT}
    return x | padded | {"num_groundtruth_boxes": len(x[BOXES])}


def remap_classes(x, mapping):
    """With other classes dropped."""
    kept = rows(x, np.isin(x[CLASSES], list(mapping)))
    return kept | {CLASSES: [mapping[old] for old in kept[CLASSES]]}


def center_xywh_targets(x):
    top, left, bottom, right = pixel_boxes(x).T
    boxes = np.stack([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top], 1)
    return x["image"], {"boxes": boxes, "labels": x[CLASSES] - 1}


def train_input(x, num_classes, count):
    labels = {key: padded_rows(x[key], count) for key in PER_OBJECT}
    labels[CLASSES] = padded_rows(np.eye(num_classes)[x[CLASSES] - 1], count)
    labels["groundtruth_keypoint_weights"] = labels[VISIBLE] * 1.0
    labels["num_groundtruth_boxes"] = len(x[BOXES])
    return {"image": x["image"], "true_image_shape": [*x["image"].shape]}, labels


def restore_boxes(x):
    """For a sample that is upright."""
    back, size = np.linalg.inv(x["transform"]), x["original_image_spatial_shape"]
    boxes = mapped(back, pixel_boxes(x).reshape(-1, 2, 2)) / size
    points = mapped(back, x[POINTS] * size_of(x)) / size
    return x | {BOXES: boxes.reshape(-1, 4).clip(0, 1), POINTS: points}


def nms(boxes, scores, iou_threshold, score_threshold, count):
    kept = []
    for row in np.argsort(-scores):
        box, others = boxes[row], boxes[kept]
        corners = [np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])]
        both = box_areas(np.concatenate(corners, 1))
        ious = both / (box_areas(box) + box_areas(others) - both)
        if scores[row] > score_threshold and (ious <= iou_threshold).all():
            kept.append(row)
    return {
        "boxes": padded_rows(boxes[kept], count)[None],
        "scores": padded_rows(scores[kept], count)[None],
        "indices": padded_rows(np.array(kept), count, -1)[None],
        "num_detections": [len(kept)],
    }
