"""The Object Detection API's `data_augmentation_options` as steps.

A step here is the arguments of a `Step` message. An unusable option raises `OptionError`.
"""

from collections.abc import Callable
from typing import Any

Step = dict[str, Any]

METHODS = ("bilinear", "nearest", "bicubic", "area")
"""By their number in `ResizeType`."""

_REMOVE = "Remove it"
_CROP_THEN_PAD = "Its canvas is measured on the image before the crop. The nearest is "
UNSUPPORTED = {
    "autoaugment_image": f"{_REMOVE}, and add rand_augment to the migrated config.",
    "convert_class_logits_to_softmax": f"{_REMOVE}, and apply tf.nn.softmax to the scores.",
    "random_crop_pad_image": f"{_CROP_THEN_PAD}random_crop_image, then random_pad_image.",
    "random_downscale_to_target_pixels": "The nearest is random_image_scale.",
    "random_jitter_boxes": f"{_REMOVE}, or move the boxes in a function of your own.",
    "random_patch_gaussian": f"{_REMOVE}, and add random_noise to the migrated config.",
    "random_pixel_value_scale": f"{_REMOVE}, and add random_noise to the migrated config.",
    "random_self_concat_image": f"{_REMOVE}, and add mosaic to the migrated config.",
    "scale_boxes_to_pixel_coordinates": f"{_REMOVE}, and use ops.normalized_to_image_coordinates.",
    "ssd_random_crop_pad": f"{_CROP_THEN_PAD}ssd_random_crop, then random_pad_image.",
    "ssd_random_crop_pad_fixed_aspect_ratio": "The nearest is ssd_random_crop_fixed_aspect_ratio.",
}
"""The options that no layer expresses, and what to do instead."""

_JITTER_ORDER = ["hue", "contrast", "saturation", "brightness", "grayscale"]


class OptionError(Exception):
    """An option cannot be used. The caller adds the file and the line."""


def steps_of(name: str, option: Any) -> list[Step]:
    """The steps that do what the option of that name does."""
    return _OPTIONS[name](option)


def joined(earlier: Step, later: Step) -> Step | None:
    """Two color steps as one, if one runs them in that order."""
    if "color_jitter" not in earlier or "color_jitter" not in later:
        return None
    order = [_JITTER_ORDER.index(key) for step in (earlier, later) for key in step["color_jitter"]]
    if order != sorted(set(order)):
        return None
    return {"color_jitter": earlier["color_jitter"] | later["color_jitter"]}


def rounded(number: float) -> float:
    """Without the last digits that arithmetic leaves."""
    return float(f"{number:.12g}")


def _probability(option: Any) -> dict[str, float]:
    return {"probability": rounded(1 - option.random_coef)} if option.random_coef else {}


def _jitter(**change: Any) -> Step:
    return {"color_jitter": change}


def _flip(option: Any, **more: Any) -> list[Step]:
    chance = {} if option.probability == 0.5 else {"probability": option.probability}
    permutation = list(option.keypoint_flip_permutation)
    return [{"random_flip": {"keypoint_permutation": permutation, **chance, **more}}]


def _rotation(option: Any) -> list[Step]:
    permutation = list(option.keypoint_rot_permutation)
    turn = {"probability": option.probability, "keypoint_permutation": permutation, "turns": [1]}
    return [{"random_rotation90": turn}]


def _crop(option: Any, aspect_ratio: float | None = None) -> Step:
    fixed = [aspect_ratio, aspect_ratio] if aspect_ratio else None
    return {
        "random_crop": {
            "min_object_covered": option.min_object_covered,
            "aspect_ratio": fixed or [option.min_aspect_ratio, option.max_aspect_ratio],
            "area": [option.min_area, option.max_area],
            "min_visible": option.overlap_thresh,
            **_probability(option),
            **({} if option.clip_boxes else {"clip_boxes": False}),
        }
    }


def _ssd_crop(option: Any) -> list[Step]:
    if not option.operations:
        return [{"ssd_random_crop": {}}]
    return [{"random_choice": {"layers": [_crop(each) for each in option.operations]}}]


def _ssd_fixed_crop(option: Any) -> list[Step]:
    if not option.operations:
        return [{"ssd_random_crop": {"aspect_ratio": [1]}}, {"random_aspect_crop": {}}]
    crops = [_crop(each, option.aspect_ratio) for each in option.operations]
    return [
        {"random_choice": {"layers": crops}},
        {"random_aspect_crop": {"aspect_ratio": option.aspect_ratio}},
    ]


def _aspect_crop(option: Any) -> list[Step]:
    crop = {"aspect_ratio": option.aspect_ratio, "min_visible": option.overlap_thresh}
    return [{"random_aspect_crop": crop | {"clip_boxes": option.clip_boxes}}]


def _fill(option: Any) -> dict[str, Any]:
    if len(option.pad_color) not in (0, 3):
        raise OptionError(
            f"pad_color has {len(option.pad_color)} values. Give red, green and blue."
        )
    return {"fill": list(option.pad_color)} if option.pad_color else {"mean_fill": True}


def _pad(option: Any) -> list[Step]:
    sizes = {}
    for end in ("min", "max"):
        sides = [getattr(option, f"{end}_image_{side}") for side in ("height", "width")]
        if any(sides) and not all(sides):
            raise OptionError(f"Give both {end}_image_height and {end}_image_width, or neither.")
        sizes[f"{end}_size"] = sides if any(sides) else []
    return [{"random_pad": sizes | _fill(option)}]


def _absolute_pad(option: Any) -> list[Step]:
    most = [max(option.max_height_padding, 1), max(option.max_width_padding, 1)]
    return [{"random_pad": {"max_padding": most, **_fill(option)}}]


def _distort(option: Any) -> list[Step]:
    if option.color_ordering not in (0, 1):
        raise OptionError(f"color_ordering is {option.color_ordering}. Make it 0 or 1.")
    steps = [
        _jitter(brightness=[rounded(32 / 255)]),
        _jitter(saturation=[0.5, 1.5]),
        _jitter(hue=[0.2]),
    ]
    steps.insert(1 if option.color_ordering else 3, _jitter(contrast=[0.5, 1.5]))
    return steps


def _normalize(option: Any) -> list[Step]:
    before = option.original_maxval - option.original_minval
    after = option.target_maxval - option.target_minval
    if before <= 0 or after <= 0:
        raise OptionError("Put original_maxval above original_minval, and the target's likewise.")
    mean = option.original_minval - option.target_minval * before / after
    return [{"normalize": {"mean": [rounded(mean)], "std": [rounded(before / after)]}}]


def _subtract(option: Any) -> list[Step]:
    if not option.means:
        raise OptionError("It has no means. Give one for each channel.")
    return [{"normalize": {"mean": list(option.means), "std": [1]}}]


def resize(height: int, width: int, method: int) -> Step:
    return {"resize": {"height": height, "width": width, **sampled(method)}}


def sampled(method: int, sampling: str = "tf1") -> dict[str, str]:
    return {"sampling": sampling, **({"method": METHODS[method]} if method else {})}


def _any_resize(option: Any) -> list[Step]:
    size = option.target_height, option.target_width
    return [{"random_choice": {"layers": [resize(*size, n) for n in range(len(METHODS))]}}]


def _patches(option: Any) -> list[Step]:
    patches = {
        "side": option.size_to_image_ratio,
        "count": option.max_black_patches,
        "probability": option.probability,
    }
    return [{"random_erasing": patches}] if option.max_black_patches else []


def _remap(option: Any) -> list[Step]:
    pairs = [{"old": old, "new": option.new_label} for old in option.original_labels]
    return [{"remap_classes": {"mapping": pairs}}] if pairs else []


def _square_crop(option: Any) -> list[Step]:
    crop = {"num_scales": option.num_scales, "max_border": option.max_border}
    return [{"random_square_crop": {"scale": [option.scale_min, option.scale_max], **crop}}]


def _scale_jitter(option: Any) -> list[Step]:
    scale = [option.scale_min, option.scale_max]
    return [{"scale_jitter": {"size": [option.output_size], "scale": scale, **sampled(0)}}]


_OPTIONS: dict[str, Callable[[Any], list[Step]]] = {
    "adjust_gamma": lambda o: [{"random_gamma": {"gamma": [o.gamma], "gain": o.gain}}],
    "drop_label_probabilistically": lambda o: [
        {"filter_objects": {"exclude_classes": [o.label], "probability": o.drop_probability}}
    ],
    "normalize_image": _normalize,
    "random_absolute_pad_image": _absolute_pad,
    "random_adjust_brightness": lambda o: [_jitter(brightness=[o.max_delta])],
    "random_adjust_contrast": lambda o: [_jitter(contrast=[o.min_delta, o.max_delta])],
    "random_adjust_hue": lambda o: [_jitter(hue=[o.max_delta])],
    "random_adjust_saturation": lambda o: [_jitter(saturation=[o.min_delta, o.max_delta])],
    "random_black_patches": _patches,
    "random_crop_image": lambda o: [_crop(o)],
    "random_crop_to_aspect_ratio": _aspect_crop,
    "random_distort_color": _distort,
    "random_horizontal_flip": _flip,
    "random_image_scale": lambda o: [
        {"random_scale": {"scale": [o.min_scale_ratio, o.max_scale_ratio], **sampled(0)}}
    ],
    "random_jpeg_quality": lambda o: [
        {
            "random_jpeg_quality": {
                "quality": [o.min_jpeg_quality, o.max_jpeg_quality],
                **_probability(o),
            }
        }
    ],
    "random_pad_image": _pad,
    "random_resize_method": _any_resize,
    "random_rgb_to_gray": lambda o: [_jitter(grayscale=o.probability)],
    "random_rotation90": _rotation,
    "random_scale_crop_and_pad_to_square": _scale_jitter,
    "random_square_crop_by_scale": _square_crop,
    "random_vertical_flip": lambda o: _flip(o, direction="vertical"),
    "remap_labels": _remap,
    "resize_image": lambda o: [resize(o.new_height, o.new_width, o.method)],
    "rgb_to_gray": lambda o: [{"grayscale": {}}],
    "ssd_random_crop": _ssd_crop,
    "ssd_random_crop_fixed_aspect_ratio": _ssd_fixed_crop,
    "subtract_channel_mean": _subtract,
}
