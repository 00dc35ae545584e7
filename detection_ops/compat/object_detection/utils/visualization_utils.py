"""Draws on images in place. The arguments are the Object Detection API's, and the look is ours."""

import functools
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from detection_ops import staging
from detection_ops.drawing import samples

STANDARD_COLORS = ["#{:02x}{:02x}{:02x}".format(*color) for color in samples.PALETTE]


def _on_array(draw: Callable[..., None]) -> Callable[..., None]:
    """Makes a function that draws on a PIL image take a NumPy array instead."""

    @functools.wraps(draw)
    def draw_on_array(image: np.ndarray, *args: Any, **kwargs: Any) -> None:
        picture = Image.fromarray(np.uint8(image)).convert("RGB")
        draw(picture, *args, **kwargs)
        np.copyto(image, np.asarray(picture))

    return draw_on_array


def _rgb(color: str) -> Any:
    return ImageColor.getrgb(color)[:3]


def encode_image_array_as_png_str(image: Any) -> bytes:
    content = io.BytesIO()
    Image.fromarray(np.uint8(image)).save(content, "PNG")
    return content.getvalue()


def save_image_array_as_png(image: Any, output_path: str) -> None:
    staging.write_bytes(output_path, encode_image_array_as_png_str(image))


def draw_bounding_box_on_image(
    image: Image.Image, ymin: float, xmin: float, ymax: float, xmax: float, color: str = "red",
    thickness: int = 4, display_str_list: Sequence[str] = (),
    use_normalized_coordinates: bool = True,
) -> None:  # fmt: skip
    unit = 1 if use_normalized_coordinates else np.tile(image.size[::-1], 2)
    if corners := samples.to_rectangle(np.array([ymin, xmin, ymax, xmax]) / unit, image.size):
        ImageDraw.Draw(image).rectangle(corners, outline=_rgb(color), width=thickness)
        samples.draw_labels(image, [(corners, text, _rgb(color)) for text in display_str_list])


def draw_bounding_boxes_on_image(
    image: Image.Image, boxes: Any, color: str = "red", thickness: int = 4,
    display_str_list_list: Sequence[Sequence[str]] = (),
) -> None:  # fmt: skip
    if np.shape(boxes)[1:] != (4,):
        raise ValueError(f"`boxes` must be [N, 4]. Received: shape {np.shape(boxes)}")
    for index, (top, left, bottom, right) in enumerate(np.asarray(boxes)):
        texts = display_str_list_list[index] if len(display_str_list_list) else ()
        draw_bounding_box_on_image(image, top, left, bottom, right, color, thickness, texts)


def draw_keypoints_on_image(
    image: Image.Image, keypoints: Any, keypoint_scores: Any = None, min_score_thresh: float = 0.5,
    color: str = "red", radius: float = 2, use_normalized_coordinates: bool = True,
    keypoint_edges: Any = None, keypoint_edge_color: str = "green", keypoint_edge_width: int = 2,
) -> None:  # fmt: skip
    points = np.reshape(keypoints, [-1, 2])[:, ::-1] * (
        image.size if use_normalized_coordinates else 1
    )
    shown = np.isfinite(points).all(1)
    if keypoint_scores is not None:
        shown &= np.asarray(keypoint_scores) > min_score_thresh
    canvas = ImageDraw.Draw(image)
    for ends in () if keypoint_edges is None else keypoint_edges:
        if all(0 <= end < len(points) and shown[end] for end in ends):
            canvas.line(
                points[list(ends)].ravel().tolist(), keypoint_edge_color, keypoint_edge_width
            )
    for point in points[shown]:
        canvas.ellipse([*(point - radius), *(point + radius)], color)


draw_bounding_box_on_image_array = _on_array(draw_bounding_box_on_image)
draw_bounding_boxes_on_image_array = _on_array(draw_bounding_boxes_on_image)
draw_keypoints_on_image_array = _on_array(draw_keypoints_on_image)


def draw_mask_on_image_array(
    image: np.ndarray, mask: Any, color: str = "red", alpha: float = 0.4
) -> None:
    if np.shape(mask) != image.shape[:2]:
        raise ValueError(
            "A mask must have its image's size: see ops.reframe_box_masks_to_image_masks. "
            f"Received: {np.shape(mask)} for an image of {image.shape[:2]}"
        )
    inside = np.asarray(mask) > 0
    image[inside] = np.rint((1 - alpha) * image[inside] + alpha * np.array(_rgb(color)))


def visualize_boxes_and_labels_on_image_array(
    image: np.ndarray, boxes: Any, classes: Any, scores: Any, category_index: Mapping[int, Any],
    instance_masks: Any = None, instance_boundaries: Any = None, keypoints: Any = None,
    keypoint_scores: Any = None, keypoint_edges: Any = None, track_ids: Any = None,
    use_normalized_coordinates: bool = False, max_boxes_to_draw: int | None = 20,
    min_score_thresh: float = 0.5, agnostic_mode: bool = False, mask_alpha: float = 0.4,
    line_thickness: int = 4, groundtruth_box_visualization_color: str = "black",
    skip_boxes: bool = False, skip_scores: bool = False, skip_labels: bool = False,
    skip_track_ids: bool = False,
) -> np.ndarray:  # fmt: skip
    """Draws the first boxes whose score is above the threshold on `image`, and returns it.

    Without `scores` the boxes are ground truth, which has one color and no labels.
    """
    boxes = np.reshape(boxes, [-1, 4])
    rows = (
        np.arange(len(boxes))
        if scores is None
        else np.flatnonzero(np.greater(scores, min_score_thresh))
    )
    for row in rows[: max_boxes_to_draw or None]:
        color, words = groundtruth_box_visualization_color, []
        if scores is not None:
            number = int(classes[row])
            own = 0 if agnostic_mode else number - 1 if track_ids is None else int(track_ids[row])
            color = STANDARD_COLORS[own % len(STANDARD_COLORS)]
            name = category_index[number]["name"] if number in category_index else "N/A"
            words += [] if skip_labels or agnostic_mode else [str(name)]
            words += [] if skip_scores else [f"{round(100 * float(scores[row]))}%"]
            words += [] if skip_track_ids or track_ids is None else [f"ID {int(track_ids[row])}"]
        if instance_masks is not None:
            draw_mask_on_image_array(image, instance_masks[row], color, mask_alpha)
        if instance_boundaries is not None:
            draw_mask_on_image_array(image, instance_boundaries[row], "red", 1.0)
        look = (color, 0 if skip_boxes else line_thickness, [": ".join(words)])
        draw_bounding_box_on_image_array(image, *boxes[row], *look, use_normalized_coordinates)
        if keypoints is not None:
            sureness = None if keypoint_scores is None else keypoint_scores[row]
            draw_keypoints_on_image_array(
                image, keypoints[row], sureness, min_score_thresh, color, line_thickness / 2,
                use_normalized_coordinates, keypoint_edges, color, line_thickness // 2,
            )  # fmt: skip
    return image
