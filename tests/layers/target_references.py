"""Anchors, matching and heatmaps in plain NumPy, with every anchor compared to every object."""

import itertools
import math

import numpy as np

from tests.layers.references import CLASSES, pixel_boxes


def pyramid(size, layout, levels=(3, 7), scales=3, ratios=(0.5, 1, 2), anchor_scale=4.0):
    """The anchors of each level, for "garden" and "od_api"."""
    found = []
    for stride in 2 ** np.arange(levels[0], levels[1] + 1):
        shapes = [(k, r) for k in range(scales) for r in ratios]
        if layout == "od_api":
            shapes = [(k, r) for r in ratios for k in range(scales)]
        y, x = (
            np.arange(0, side, stride) + stride / 2 * (layout == "garden" or side % stride == 0)
            for side in size
        )
        rows = []
        for cy, cx, (k, ratio) in itertools.product(y, x, shapes):
            side = anchor_scale * stride * 2 ** (k / scales)
            h, w = side / math.sqrt(ratio), side * math.sqrt(ratio)
            rows.append([cy - h / 2, cx - w / 2, cy + h / 2, cx + w / 2])
        found.append(np.array(rows))
    return found


def sides(boxes):
    return boxes[..., 2:] - boxes[..., :2]


def centers(boxes):
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def shared_sides(a, b):
    a, b = a[:, None], b[None]
    return (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0)


def iou(a, b):
    shared = shared_sides(a, b).prod(-1)
    return shared / (sides(a).prod(-1)[:, None] + sides(b).prod(-1) - shared)


def argmax(anchors, boxes, thresholds):
    overlaps = np.pad(iou(anchors, boxes), [[0, 0], [0, 1]])
    best = overlaps.max(1)
    return np.select([best < thresholds[0], best < thresholds[1]], [-1, -2], overlaps.argmax(1))


def atss(levels, boxes, per_cell):
    anchors = np.concatenate(levels)
    overlaps, claims = iou(anchors, boxes), np.zeros([len(anchors), len(boxes) + 1])
    starts = np.cumsum([0, *map(len, levels)])
    for row, box in enumerate(boxes):
        near = []
        for start, level in zip(starts, levels, strict=False):
            distance = np.linalg.norm(centers(level) - centers(box), axis=1)
            near += [*(start + np.argsort(distance, kind="stable")[: 9 * per_cell])]
        threshold = overlaps[near, row].mean() + overlaps[near, row].std(ddof=1)
        for at in near:
            margins = [*(centers(anchors[at]) - box[:2]), *(box[2:] - centers(anchors[at]))]
            if overlaps[at, row] >= threshold and min(margins) > 0.01:
                claims[at, row] = overlaps[at, row]
    return np.where(claims.any(1), claims.argmax(1), -1)


def objects_of(sample):
    count = len(sample[CLASSES])
    weights = np.asarray(sample.get("groundtruth_weights", np.ones(count)))
    crowd = np.asarray(sample.get("groundtruth_is_crowd", np.zeros(count)), bool)
    boxes = np.float64(pixel_boxes(sample))
    return boxes[~crowd], sample[CLASSES][~crowd] - 1, weights[~crowd], boxes[crowd]


def anchor_targets(sample, layout, matcher="argmax", thresholds=(0.5, 0.5), force_match=True, **of):
    boxes, labels, weights, crowds = objects_of(sample)
    levels = pyramid(sample["image"].shape[:2], layout, **of)
    anchors = np.concatenate(levels)
    if matcher == "atss":
        match = atss(levels, boxes, of["scales"] * len(of["ratios"]))
    else:
        match = argmax(anchors, boxes, thresholds)
    for row in reversed(np.flatnonzero(weights > 0) if force_match else []):
        match[iou(anchors, boxes)[:, row].round(9).argmax()] = row
    in_crowd = (shared_sides(anchors, crowds) > sides(anchors)[:, None] / 2).all(2).any(1)
    match[in_crowd & (match < 0)] = -2
    classes, codes = np.stack([match, match == -1], 1, dtype=float), np.zeros([len(anchors), 6])
    factors = [10, 10, 5, 5] if layout == "od_api" else 1
    for at in np.flatnonzero(match >= 0):
        box, anchor, weight = boxes[match[at]], anchors[at], weights[match[at]]
        shift = (centers(box) - centers(anchor)) / sides(anchor)
        code = np.multiply([*shift, *np.log(sides(box) / sides(anchor))], factors)
        classes[at] = labels[match[at]], weight
        codes[at] = *code, weight, sides(anchor)[1] / sides(anchor)[0]
    return {"class_logits": classes, "box_codes": codes}


def sigma(h, w, m=0.7):
    equations = [
        (1, -(h + w), w * h * (1 - m) / (1 + m)),
        (4, -2 * (h + w), (1 - m) * w * h),
        (4 * m, 2 * m * (h + w), (m - 1) * w * h),
    ]
    radius = min((-b + math.sqrt(b * b - 4 * a * c)) / 2 for a, b, c in equations)
    return (2 * max(math.floor(radius), 0) + 1) / 6


def center_targets(sample, num_classes):
    boxes, labels, weights, crowds = objects_of(sample)
    size = np.array(sample["image"].shape[:2])
    grid, scale = size // 4, np.tile(size // 4 / size, 2)
    heat, sizes, offsets = (np.zeros([*grid, depth]) for depth in (num_classes + 1, 3, 3))
    ys, xs = np.indices(grid)
    heat[..., -1] = 1
    for top, left, bottom, right in np.concatenate([crowds, boxes[weights == 0]]) * scale:
        heat[int(top) : math.ceil(bottom), int(left) : math.ceil(right), -1] = 0
    for row in reversed(np.flatnonzero(weights > 0)):
        box = boxes[row] * scale
        y, x = centers(box).astype(int)
        bell = np.exp(-((ys - y) ** 2 + (xs - x) ** 2) / (2 * sigma(*sides(box)) ** 2))
        heat[..., labels[row]] = np.maximum(heat[..., labels[row]], bell)
        heat[y, x, -1] = weights[row]
        sizes[y, x] = *sides(box), weights[row]
        offsets[y, x] = *(centers(box) - (y, x)), weights[row]
    return {"center_logits": heat, "center_sizes": sizes, "center_offsets": offsets}


def outputs(sample, **shapes):
    """A batch of one image, and random outputs of a model."""
    rng = np.random.default_rng(0)
    drawn = {name: np.float32(rng.normal(0, 0.5, [1, *shape])) for name, shape in shapes.items()}
    return sample["image"][None], drawn


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def decode_anchors(images, given, **of):
    anchors, codes = np.concatenate(pyramid(images.shape[1:3], "garden", **of)), given["box_codes"]
    center = centers(anchors) + codes[..., :2] * sides(anchors)
    half = np.exp(codes[..., 2:]) * sides(anchors) / 2
    boxes = np.concatenate([center - half, center + half], -1)
    return {"boxes": boxes, "scores": sigmoid(given["class_logits"])}


def decode_centers(images, given, count):
    heat, peaks = sigmoid(given["center_logits"][0]), []
    for y, x, label in np.ndindex(heat.shape):
        if heat[y, x, label] == heat[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2, label].max():
            center = given["center_offsets"][0, y, x] + (y, x)
            half = given["center_sizes"][0, y, x].clip(0) / 2
            box = np.array([center - half, center + half]) * images.shape[1:3] / heat.shape[:2]
            peaks.append((heat[y, x, label], label, box.ravel()))
    scores, labels, boxes = zip(*sorted(peaks, key=lambda peak: -peak[0])[:count], strict=True)
    return {"boxes": np.array([boxes]), "scores": np.array([scores]), "labels": np.array([labels])}
