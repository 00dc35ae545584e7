"""Translates the Object Detection API's `data_augmentation_options` to steps.

A step here is the arguments of a `Step` message. An unusable option raises `OptionError`.
"""

from typing import Any

Step = dict[str, Any]

METHODS = ("bilinear", "nearest", "bicubic", "area")
"""By their number in `ResizeType`."""

_JITTER_ORDER = ["hue", "contrast", "saturation", "brightness", "grayscale"]


class OptionError(Exception):
    """An option cannot be used. The caller adds the file and the line."""


def translate_option(name: str, option: Any) -> list[Step]:
    """Returns the steps that do what the option `name` does."""
    return (
        _translate_geometry(name, option)
        or _translate_color(name, option)
        or _translate_labels(name, option)
    )


def merge_color_steps(earlier: Step, later: Step) -> Step | None:
    """Returns two color steps as one, or None if one step cannot run them in that order."""
    if "color_jitter" not in earlier or "color_jitter" not in later:
        return None
    order = [_JITTER_ORDER.index(key) for step in (earlier, later) for key in step["color_jitter"]]
    if order != sorted(set(order)):
        return None
    return {"color_jitter": earlier["color_jitter"] | later["color_jitter"]}


def round_off(number: float) -> float:
    """Rounds to 12 digits, which removes the noise of floating-point arithmetic."""
    return float(f"{number:.12g}")


def make_resize_step(height: int, width: int, method: int) -> Step:
    return {"resize": {"height": height, "width": width, **make_sampling(method)}}


def make_sampling(method: int, sampling: str = "tf1") -> dict[str, str]:
    return {"sampling": sampling, **({"method": METHODS[method]} if method else {})}


def _translate_geometry(name: str, option: Any) -> list[Step]:
    match name:
        case "random_horizontal_flip" | "random_vertical_flip":
            flip: Step = {"keypoint_permutation": list(option.keypoint_flip_permutation)}
            flip |= {} if option.probability == 0.5 else {"probability": option.probability}
            return [{"random_flip": flip | ({"direction": "vertical"} if "vert" in name else {})}]
        case "random_rotation90":
            turn = {"turns": [1], "keypoint_permutation": list(option.keypoint_rot_permutation)}
            return [{"random_rotation90": {"probability": option.probability, **turn}}]
        case "random_crop_image":
            return [_crop_step(option)]
        case "ssd_random_crop":
            return [_ssd_crop_step(option)]
        case "random_crop_pad_image":
            return [_crop_pad_step(_crop_step(option), _pad_scales(option) | _pad_fill(option))]
        case "ssd_random_crop_pad" if option.operations:
            choices = [_translate_crop_pad(each) for each in option.operations]
            return [{"random_choice": {"layers": choices}}]
        case "ssd_random_crop_pad":
            crop = {"ssd_random_crop": {"thresholds": [0.1, 0.3, 0.5, 0.7, 0.9, 1]}}
            return [_crop_pad_step(crop, {"mean_fill": True})]
        case "ssd_random_crop_pad_fixed_aspect_ratio":
            pad = {"aspect_ratio": option.aspect_ratio, **_pad_scales(option)}
            return [_ssd_crop_step(option), {"random_aspect_pad": pad}]
        case "ssd_random_crop_fixed_aspect_ratio" if option.operations:
            crops = [_crop_step(each, option.aspect_ratio) for each in option.operations]
            last = {"random_aspect_crop": {"aspect_ratio": option.aspect_ratio}}
            return [{"random_choice": {"layers": crops}}, last]
        case "ssd_random_crop_fixed_aspect_ratio":
            return [{"ssd_random_crop": {"aspect_ratio": [1]}}, {"random_aspect_crop": {}}]
        case "random_crop_to_aspect_ratio":
            crop = {"aspect_ratio": option.aspect_ratio, "min_visible": option.overlap_thresh}
            return [{"random_aspect_crop": crop | {"clip_boxes": option.clip_boxes}}]
        case "random_square_crop_by_scale":
            crop = {"num_scales": option.num_scales, "max_border": option.max_border}
            return [{"random_square_crop": {"scale": [option.scale_min, option.scale_max], **crop}}]
        case "random_scale_crop_and_pad_to_square":
            scale = [option.scale_min, option.scale_max]
            return [
                {"scale_jitter": {"size": [option.output_size], "scale": scale, **make_sampling(0)}}
            ]
        case "random_image_scale":
            scale = [option.min_scale_ratio, option.max_scale_ratio]
            return [{"random_scale": {"scale": scale, **make_sampling(0)}}]
        case "random_downscale_to_target_pixels":
            most = [option.min_target_pixels, option.max_target_pixels]
            step = {"random_scale": {"scale": [1], "max_pixels": most, **make_sampling(0)}}
            maybe = {"random_apply": {"layers": [step], **_probability(option)}}
            return [maybe if option.random_coef else step]
        case "random_self_concat_image":
            below, right = option.concat_vertical_probability, option.concat_horizontal_probability
            return [{"random_self_concat": {"vertical": below, "horizontal": right}}]
        case "autoaugment_image":
            return [{"auto_augment": {"policy": option.policy_name}}]
        case "random_pad_image":
            sizes = {f"{end}_size": _pad_size(option, end) for end in ("min", "max")}
            return [{"random_pad": sizes | _pad_fill(option)}]
        case "random_absolute_pad_image":
            most = [max(option.max_height_padding, 1), max(option.max_width_padding, 1)]
            return [{"random_pad": {"max_padding": most, **_pad_fill(option)}}]
        case "resize_image":
            return [make_resize_step(option.new_height, option.new_width, option.method)]
        case "random_resize_method":
            size = option.target_height, option.target_width
            choices = [make_resize_step(*size, method) for method in range(len(METHODS))]
            return [{"random_choice": {"layers": choices}}]
    return []


def _translate_color(name: str, option: Any) -> list[Step]:
    match name:
        case "random_adjust_brightness" | "random_adjust_hue":
            return [_jitter_step(name.rpartition("_")[2], [option.max_delta])]
        case "random_adjust_contrast" | "random_adjust_saturation":
            return [_jitter_step(name.rpartition("_")[2], [option.min_delta, option.max_delta])]
        case "random_rgb_to_gray":
            return [_jitter_step("grayscale", option.probability)]
        case "rgb_to_gray":
            return [{"grayscale": {}}]
        case "random_distort_color":
            if option.color_ordering not in (0, 1):
                raise OptionError(f"color_ordering is {option.color_ordering}. Make it 0 or 1.")
            brightness = [round_off(32 / 255)]
            order = [("brightness", brightness), ("saturation", [0.5, 1.5]), ("hue", [0.2])]
            order.insert(1 if option.color_ordering else 3, ("contrast", [0.5, 1.5]))
            return [_jitter_step(*change) for change in order]
        case "adjust_gamma":
            return [{"random_gamma": {"gamma": [option.gamma], "gain": option.gain}}]
        case "random_jpeg_quality":
            quality = [option.min_jpeg_quality, option.max_jpeg_quality]
            return [{"random_jpeg_quality": {"quality": quality, **_probability(option)}}]
        case "random_pixel_value_scale":
            return [{"random_noise": {"stddev": [0], "factor": [option.minval, option.maxval]}}]
        case "random_patch_gaussian":
            sides = [option.min_patch_size, max(option.max_patch_size - 1, option.min_patch_size)]
            ends = option.min_gaussian_stddev, option.max_gaussian_stddev
            noise = {"stddev": [round_off(255 * end) for end in ends], "patch_size": sides}
            return [{"random_noise": noise | _probability(option)}]
        case "random_black_patches" if option.max_black_patches:
            patches = {"side": option.size_to_image_ratio, "count": option.max_black_patches}
            return [{"random_erasing": patches | {"probability": option.probability}}]
        case "normalize_image":
            before = option.original_maxval - option.original_minval
            after = option.target_maxval - option.target_minval
            if before <= 0 or after <= 0:
                raise OptionError("Put each maxval above its minval.")
            mean = option.original_minval - option.target_minval * before / after
            return [{"normalize": {"mean": [round_off(mean)], "std": [round_off(before / after)]}}]
        case "subtract_channel_mean":
            if not option.means:
                raise OptionError("It has no means. Give one for each channel.")
            return [{"normalize": {"mean": list(option.means), "std": [1]}}]
    return []


def _translate_labels(name: str, option: Any) -> list[Step]:
    if name == "drop_label_probabilistically":
        drop = {"exclude_classes": [option.label], "probability": option.drop_probability}
        return [{"filter_objects": drop}]
    if name == "remap_labels" and option.original_labels:
        pairs = [{"old": old, "new": option.new_label} for old in option.original_labels]
        return [{"remap_classes": {"mapping": pairs}}]
    if name == "random_jitter_boxes":
        mode = option.JitterMode.Name(option.jitter_mode)
        least = 1 if "EXPAND" in mode else round_off(1 - option.ratio)
        most = 1 if "SHRINK" in mode else round_off(1 + option.ratio)
        per = "box" if "XY" in mode else "axis" if "SYMMETRIC" in mode else None
        return [{"random_jitter_boxes": {"scale": [least, most], "per": per}}]
    if name == "convert_class_logits_to_softmax":
        return [{"softmax_scores": {"temperature": option.temperature}}]
    return []


def _jitter_step(name: str, amount: Any) -> Step:
    return {"color_jitter": {name: amount}}


def _probability(option: Any) -> dict[str, float]:
    return {"probability": round_off(1 - option.random_coef)} if option.random_coef else {}


def _crop_step(option: Any, aspect_ratio: float | None = None) -> Step:
    fixed = [aspect_ratio, aspect_ratio] if aspect_ratio else None
    crop = {
        "min_object_covered": option.min_object_covered,
        "aspect_ratio": fixed or [option.min_aspect_ratio, option.max_aspect_ratio],
        "area": [option.min_area, option.max_area],
        "min_visible": option.overlap_thresh,
        "clip_boxes": None if option.clip_boxes else False,
    }
    return {"random_crop": crop | _probability(option)}


def _ssd_crop_step(option: Any) -> Step:
    crops = [_crop_step(each) for each in option.operations]
    return {"random_choice": {"layers": crops}} if crops else {"ssd_random_crop": {}}


def _crop_pad_step(crop: Step, pad: dict[str, Any]) -> Step:
    return {"random_crop_pad": {"layers": [crop], **pad}}


def _translate_crop_pad(each: Any) -> Step:
    fill = [each.pad_color_r, each.pad_color_g, each.pad_color_b]
    return _crop_pad_step(_crop_step(each), _pad_scales(each, optional=False) | {"fill": fill})


def _pad_scales(option: Any, optional: bool = True) -> dict[str, Any]:
    scales = {end: list(getattr(option, f"{end}_padded_size_ratio")) for end in ("min", "max")}
    for end, scale in scales.items():
        if len(scale) != 2 and (scale or not optional):
            raise OptionError(f"{end}_padded_size_ratio needs two values: height and width.")
    return {f"{end}_scale": scale for end, scale in scales.items()}


def _pad_size(option: Any, end: str) -> list[int]:
    sides = [getattr(option, f"{end}_image_{side}") for side in ("height", "width")]
    if any(sides) and not all(sides):
        raise OptionError(f"Give both {end}_image_height and {end}_image_width, or neither.")
    return sides if any(sides) else []


def _pad_fill(option: Any) -> dict[str, Any]:
    if (count := len(option.pad_color)) not in (0, 3):
        raise OptionError(f"pad_color has {count} values. Give red, green and blue.")
    return {"fill": list(option.pad_color)} if count else {"mean_fill": True}
