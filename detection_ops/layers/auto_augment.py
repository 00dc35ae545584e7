"""The AutoAugment policies for detection of Zoph et al., 2019."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import branching, color, in_boxes
from detection_ops.engine.plan import Plan
from detection_ops.engine.render.tensorflow import filters
from detection_ops.engine.view import round_to_int, to_float
from detection_ops.layers import arguments, composer
from detection_ops.layers.color import require_unnormalized
from detection_ops.layers.context import Context
from detection_ops.layers.flip_rotate import affine_matrix, center_matrix
from detection_ops.layers.sample_layer import SampleLayer

_GREY = 128

# Sub-policies end at a "|". Each operation has its name, its chance and its level from 0 to 10.
_V0 = """
    shift_x .6 4, equalize .8 10 | box_shift_y .2 2, cutout .8 8 | shear_x .4 0 |
    shear_y 1 2, box_shift_y .6 6 | rotate .6 10, saturation 1 6"""
_POLICIES = {
    "v0": _V0,
    "v1": f"""{_V0} | box_shear_x .8 4 | box_shear_y .8 2 | equalize .6 10, shift_x .2 2 |
    saturation 1 10, box_shift_y .4 6 | rotate .8 10 | cutout .2 2, brightness .8 10 |
    saturation 1 6, equalize 1 2 | box_cutout .4 6, box_shift_y .8 2 |
    saturation .2 8, rotate .8 10 | sharpness .4 4 | sharpness 1 4, solarize_add .4 4 |
    rotate 1 8, sharpness .2 8 | shear_y .6 10, box_equalize .6 8 |
    shear_x .2 6, box_shift_y .2 10 | solarize_add .6 8, brightness .8 10""",
    "v2": """cutout .6 8, sharpness .4 8 | rotate .4 8, sharpness .4 2, rotate .8 10 |
    shift_y 1 8, autocontrast .8 2 | autocontrast .4 6, shear_x .8 8 |
    solarize_add .2 6, autocontrast .6 0 | cutout .2 0, solarize .8 8, saturation 1 4 |
    equalize .6 8 | shift_y .2 2, shear_y .8 8, rotate .8 8 |
    cutout .8 8, brightness .8 8, cutout .2 2 | saturation .8 4, shift_y 1 6, rotate .6 6 |
    rotate .6 10, hole 1 4, cutout .2 8 | equalize .6 6, shear_y .6 8 |
    brightness .8 8, autocontrast .4 2, brightness .2 2 |
    shift_y .4 8, solarize .4 6, solarize_add .2 10 |
    contrast 1 10, solarize_add .2 8, equalize .2 4""",
    "v3": """posterize .8 2, shift_x 1 8 | hole .2 10, sharpness 1 8 | rotate .6 8, rotate .8 10 |
    equalize .8 10, autocontrast .2 10 | solarize_add .2 2, shift_y .2 8 | saturation .4 8 |
    equalize 1 8, shift_y 1 8 | posterize .6 2 | autocontrast .6 0, rotate 1 6 | cutout .8 10 |
    brightness 1 2, shift_y 1 6 | shear_y .8 0 | autocontrast .8 10, contrast .2 10 |
    rotate 1 10, cutout 1 10 | solarize_add .8 6, equalize .8 8""",
    "test": "shift_x 1 4, equalize 1 10",
}
_COLORS = {"brightness": color.gain, "contrast": color.contrast, "saturation": color.saturation}


class AutoAugment(SampleLayer):
    """Applies one sub-policy, drawn evenly, of a policy that was learned on COCO. Training only.

    A sub-policy is up to three changes to color, pixels or geometry, each with its own chance.
    Some change only what is inside boxes: masks and keypoints then follow, and the boxes stay.
    Gaps are grey. Distances are in pixels, and were learned on images of about 640.

    Args:
        policy: "v0", "v1", "v2", "v3" or "test", as in the Object Detection API.

    Example:
        >>> layers.AutoAugment("v0")(tf.zeros([20, 40, 3], tf.uint8), training=True).shape
        TensorShape([20, 40, 3])
    """

    needs_pixels = True
    not_compiled = "XLA has no kernel for the warp."

    def __init__(self, policy: str = "v0", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.policy = arguments.one_of(policy, "policy", tuple(_POLICIES))

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        require_unnormalized(self, plan, rgb=True)
        policy = [map(str.split, each.split(",")) for each in _POLICIES[self.policy].split("|")]
        index, white = context.integer(len(policy)), plan.image.white_level()
        # The first operation of each sub-policy, then the second of each, and so on.
        for column in itertools.zip_longest(*policy, fillvalue=("nothing", "0", "0")):
            names = [name for name, _, _ in column]
            table = [[float(chance), float(level)] for _, chance, level in column]
            chance, level = tf.unstack(tf.gather(table, index))
            happens = context.uniform() < chance
            active = {}
            for name in dict.fromkeys(names):
                is_chosen = tf.gather([each == name for each in names], index)
                active[name] = is_chosen if name.startswith("box_") else is_chosen & happens
            plan = _apply_operation(plan, context, active, level, chance / 3, white)
        return plan

    def max_zoom(self, training: bool) -> float:
        return 1


def _apply_operation(
    plan: Plan, context: Context, active: dict[str, Any], level: Any, per_box: Any, white: Any
) -> Plan:
    """Runs the one operation that is `active`, if any. `per_box` is each box's chance of it."""
    size, grey = plan.size, _GREY * white / 255
    boxes = to_float(plan.fields.get(fields.BOXES, tf.zeros([0, 4])))
    boxes = round_to_int(tf.clip_by_value(boxes, 0, 1) * tf.tile(to_float(size), [2]))
    boxes = tf.boolean_mask(boxes, tf.reduce_all(boxes[:, 2:] > boxes[:, :2], 1))
    draws = tf.random.stateless_uniform([tf.shape(boxes)[0], 4], context.seed())
    chosen, spot = draws[:, 0] < per_box, context.uniform([2])
    factor = 0.1 + 0.18 * level

    def cutout(image: tf.Tensor, half: Any, centre: tf.Tensor) -> tf.Tensor:
        half = tf.broadcast_to(tf.cast(half, tf.int32), [1, 2])
        return filters.erase(image, tf.cast(centre, tf.int32) - half, 2 * half, [_GREY])

    def hole(image: tf.Tensor) -> tf.Tensor:
        row = tf.argmax(tf.concat([draws[:, 0], [-1.0]], 0))  # The last stands for no box.
        start, end = tf.split(to_float(tf.pad(boxes, [[0, 1], [0, 0]])[row]), 2)
        return cutout(image, (end - start) * level * 0.075 / 2, start + spot * (end - start))

    def box_cutout(part: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
        return cutout(part, 5 * level, draws[row, 2:] * to_float(tf.shape(part)[:2]))

    def box_equalize(part: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
        return filters.equalize(part)

    changes: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
        "autocontrast": filters.autocontrast,
        "equalize": filters.equalize,
        "posterize": lambda x: filters.posterize(x, 8 - tf.floor(4 * level / 10)),
        "sharpness": lambda x: filters.sharpen_3x3(x, factor),
        "solarize": lambda x: filters.solarize(x, tf.floor(256 * level / 10)),
        "solarize_add": lambda x: filters.brighten_shadows(x, 11 * level),
        "cutout": lambda x: cutout(x, 10 * level, spot * to_float(size)),
        "hole": hole,
        "box_cutout": lambda x: in_boxes.map_crops(x, boxes, chosen, box_cutout),
        "box_equalize": lambda x: in_boxes.map_crops(x, boxes, chosen, box_equalize),
    }
    if names := [name for name in changes if name in active]:
        index = tf.argmax([*map(active.get, names), True], output_type=tf.int32)

        def change(image: tf.Tensor) -> tf.Tensor:
            options = [functools.partial(changes[name], image) for name in names]
            return tf.switch_case(index, [*options, lambda: image])

        plan = plan.map_image(functools.partial(filters.apply_in_byte_range, change, white))

    def amount(name: str, per_level: float) -> tf.Tensor:
        return tf.where(active.get(name, False), per_level * level, 0.0)

    def matrix_offset(prefix: str, pixels: float) -> tf.Tensor:
        """Returns what a shear about the origin, or a shift, adds to a matrix."""
        first = [0.0, amount(f"{prefix}shear_x", 0.03), amount(f"{prefix}shift_x", pixels)]
        second = [amount(f"{prefix}shear_y", 0.03), 0.0, amount(f"{prefix}shift_y", pixels)]
        return tf.stack([first, second, [0.0] * 3])

    if any(name.startswith(("box_shear", "box_shift")) for name in active):
        added = matrix_offset("box_", 12) * tf.where(draws[:, 1, None, None] < 0.5, -1.0, 1.0)
        moved = chosen & tf.reduce_any(tf.not_equal(added, 0), [1, 2])
        inside = functools.partial(in_boxes.warp, plan, boxes, moved, tf.eye(3) + added, grey)
        any_moves = tf.cast(tf.reduce_any(moved), tf.int32)
        plan = branching.choose_rendered(any_moves, plan, [lambda: plan, inside])
    for name in filter(active.__contains__, _COLORS):
        plan = plan.recolor(_COLORS[name](tf.where(active[name], factor, 1.0)))
    if not any(name.startswith(("rotate", "shear", "shift")) for name in active):
        return plan
    sign = tf.where(context.chance(0.5), -1.0, 1.0)
    degrees, added = sign * amount("rotate", 3), sign * matrix_offset("", 25)
    matrix = center_matrix(affine_matrix(degrees), size, size, 0.0) + added
    moves = tf.cast(tf.not_equal(degrees, 0) | tf.reduce_any(tf.not_equal(added, 0)), tf.int32)

    def warp() -> Plan:
        if not tf.is_tensor(grey):
            return plan.warp(matrix, fill=grey)
        # The white of floats is known only when the graph runs, and a fill must be known now.
        darker = plan.recolor(color.brightness(-1.0, grey))
        return darker.warp(matrix).recolor(color.brightness(1.0, grey))

    branches = [lambda: plan, warp]
    if plan.masks:
        return branching.choose_rendered(moves, plan, branches)
    return composer.choose(moves, branches, [], plan, context)
