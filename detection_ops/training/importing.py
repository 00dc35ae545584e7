"""The model and the training of a `pipeline.config` as a `Recipe`. Defaults are the OD API's."""

import bisect
import math
from typing import Any

import keras

from detection_ops import layers, losses
from detection_ops.config.model_file import Block
from detection_ops.errors import DataError
from detection_ops.training.recipe import Rate, Recipe, cosine

_CENTERNET_TASKS = (
    "keypoint_estimation_task", "mask_estimation_task", "deepmac_mask_estimation",
    "densepose_estimation_task", "track_estimation_task", "temporal_offset_task",
)  # fmt: skip
_READ_ELSEWHERE = ("batch_size", "data_augmentation_options", "max_number_of_boxes")
_WITHOUT_EFFECT = (
    "sync_replicas", "replicas_to_aggregate", "startup_delay_steps", "unpad_groundtruth_tensors",
    "fine_tune_checkpoint_type", "fine_tune_checkpoint_version", "from_detection_checkpoint",
    "load_all_detection_checkpoint_vars",
)  # fmt: skip


def recipe(root: Block, classes: int) -> tuple[Recipe, list[str]]:
    """The recipe, and what it replaces. An architecture that cannot be trained is refused."""
    model = root.block("model").choice("ssd", "center_net")
    for task in filter(model.has, _CENTERNET_TASKS):
        raise model.error(f"detection-ops trains only boxes, and not {task}. Remove it.", task)
    extractor = model.block("feature_extractor")
    name = extractor.get("type", "")
    replaced = [
        f'the feature extractor "{name}" and the predictor, with their normalisation and '
        "regularisers, by the backbone, a feature pyramid and a dense head"
    ]
    if (stated := model.get("num_classes", classes)) != classes:
        replaced.append(f"num_classes: {stated}, by the label map's {classes}")
    config = root.block("train_config")
    if checkpoint := config.get("fine_tune_checkpoint", ""):
        replaced.append(f'the checkpoint "{checkpoint}", by the weights of the backbone')
    if passes := root.block("train_input_reader").get("num_epochs", 0):
        replaced.append(f"the reader's num_epochs: {passes}, by num_steps or --epochs")
    config.skip(*_READ_ELSEWHERE, *_WITHOUT_EFFECT)
    model.skip("image_resizer", "box_predictor", "keypoint_label_map_path")
    try:
        parts = (_ssd if model.name == "ssd" else _center_net)(model, classes, replaced)
        parts |= _optimizer(config, replaced)
    except ValueError as error:
        raise error if isinstance(error, DataError) else model.error(str(error)) from None
    made = Recipe(**parts)
    others = set(extractor.unread())
    if unused := [x for block in (model, config) for x in block.unread() if x not in others]:
        replaced.append(f"fields that are not used: {', '.join(unused)}")
    return made, replaced


def _ssd(model: Block, classes: int, replaced: list[str]) -> dict[str, Any]:
    model.block("similarity_calculator").choice("iou_similarity")
    matcher = model.block("matcher").choice("argmax_matcher")
    if matcher.get("ignore_thresholds", False) or not matcher.get(
        "negatives_lower_than_unmatched", True
    ):
        raise matcher.error(
            "detection-ops needs ignore_thresholds: false and negatives_lower_than_unmatched: true."
        )
    coder = model.block("box_coder").choice("faster_rcnn_box_coder")
    scales = {"y_scale": 10.0, "x_scale": 10.0, "height_scale": 5.0, "width_scale": 5.0}
    targets = layers.AnchorTargets(
        classes,
        **_anchors(model.block("anchor_generator")),
        thresholds=[
            matcher.get(name, 0.5) for name in ("unmatched_threshold", "matched_threshold")
        ],
        force_match=matcher.get("force_match_for_each_row", False),
        code_scales=[coder.get(name, default) for name, default in scales.items()],
    )
    matcher.skip("use_matmul_gather")
    model.skip("inplace_batchnorm_update", "encode_background_as_zeros", "add_background_class")
    if model.get("freeze_batchnorm", False):
        replaced.append("freeze_batchnorm, by batch normalisation that learns")
    if not model.get("normalize_loss_by_num_matches", True):
        replaced.append("normalize_loss_by_num_matches: false, by true")

    loss = model.block("loss")
    box_loss, weight = _box_loss(loss.block("localization_loss"), targets)
    weight *= loss.get("localization_weight", 1.0)
    weight /= 4 if model.get("normalize_loc_loss_by_codesize", False) else 1
    after = model.block("post_processing")
    if (converter := after.get("score_converter", "IDENTITY")) != "SIGMOID":
        replaced.append(f"score_converter: {converter}, by SIGMOID")
    nms = after.block("batch_non_max_suppression")
    nms.skip("use_static_shapes")
    most = nms.get("max_total_detections", 100)
    if (per_class := nms.get("max_detections_per_class", 100)) < most:
        replaced.append(f"max_detections_per_class: {per_class}, by max_total_detections")
    return {
        "targets": targets,
        "losses": {
            "class_logits": (_class_loss(loss, replaced), loss.get("classification_weight", 1.0)),
            "box_codes": (box_loss, weight),
        },
        "suppression": layers.NonMaxSuppression(
            nms.get("iou_threshold", 0.6),
            nms.get("score_threshold", 0.0),
            most,
            per_class=not nms.get("use_class_agnostic_nms", False),
        ),
    }


def _anchors(block: Block) -> dict[str, Any]:
    anchors = block.choice("multiscale_anchor_generator", "ssd_anchor_generator")
    ratios = anchors.values("aspect_ratios")
    if anchors.name == "multiscale_anchor_generator":
        return {
            "layout": "od_api",
            "levels": (anchors.get("min_level", 3), anchors.get("max_level", 7)),
            "scales": anchors.get("scales_per_octave", 2),
            "ratios": ratios,
            "anchor_scale": anchors.get("anchor_scale", 4.0),
        }
    ends = anchors.get("min_scale", 0.2), anchors.get("max_scale", 0.95)
    return {
        "layout": "ssd",
        "levels": (4, 3 + anchors.get("num_layers", 6)),
        "fractions": anchors.values("scales") or ends,
        "ratios": ratios,
        "interpolated_ratio": anchors.get("interpolated_scale_aspect_ratio", 1.0),
        "reduce_lowest": anchors.get("reduce_boxes_in_lowest_layer", True),
    }


def _box_loss(block: Block, targets: layers.AnchorTargets | None) -> tuple[Any, float]:
    """The loss, and the factor that makes it equal to the OD API's."""
    overlaps = ["weighted_iou", "weighted_giou"] if targets else []
    loss = block.choice("weighted_smooth_l1", "l1_localization_loss", *overlaps)
    loss.skip("anchorwise_output")
    if loss.name in overlaps:
        return losses.BoxIoU(loss.name.removeprefix("weighted_"), targets), 1.0
    delta = loss.get("delta", 1.0) if loss.name == "weighted_smooth_l1" else 0.0
    return losses.SmoothL1(delta), delta or 1.0


def _class_loss(block: Block, replaced: list[str]) -> losses.Focal:
    kinds = ("weighted_sigmoid_focal", "weighted_sigmoid", "weighted_softmax")
    loss = block.block("classification_loss").choice(*kinds)
    options: dict[str, Any] = {}
    loss.skip("anchorwise_output")
    if loss.name == "weighted_softmax":
        replaced.append("weighted_softmax, by weighted_sigmoid")
    if block.has("hard_example_miner"):
        miner = block.block("hard_example_miner")
        miner.skip("num_hard_examples", "iou_threshold", "loss_type")
        replaced.append(
            "the NMS and the cap of hard_example_miner, by its ratio of negatives alone"
        )
        options["negatives_per_positive"] = miner.get("max_negatives_per_positive", 0.0) or None
        options["min_negatives"] = miner.get("min_negatives_per_image", 0)
    if loss.name != "weighted_sigmoid_focal":
        return losses.Focal(None, 0, **options)
    return losses.Focal([None, *loss.values("alpha")][-1], loss.get("gamma", 2.0), **options)


def _center_net(model: Block, classes: int, replaced: list[str]) -> dict[str, Any]:
    centers, task = model.block("object_center_params"), model.block("object_detection_task")
    focal = centers.block("classification_loss").choice("penalty_reduced_logistic_focal_loss")
    heat_loss = losses.CenterFocal(focal.get("alpha", 0.0), focal.get("beta", 0.0))
    box_loss, weight = _box_loss(task.block("localization_loss"), None)
    weight *= task.get("task_loss_weight", 1.0)
    overlap = centers.get("min_box_overlap_iou", 0.7)
    return {
        "targets": layers.CenterTargets(classes, min_overlap=overlap),
        "losses": {
            "center_logits": (heat_loss, centers.get("object_center_loss_weight", 1.0)),
            "center_sizes": (box_loss, weight * task.get("scale_loss_weight", 0.1)),
            "center_offsets": (box_loss, weight * task.get("offset_loss_weight", 1.0)),
        },
        "suppression": None,
        "max_detections": centers.get("max_box_predictions", 100),
    }


def _optimizer(config: Block, replaced: list[str]) -> dict[str, Any]:
    block = config.block("optimizer")
    kind = block.choice("momentum_optimizer", "adam_optimizer", "rms_prop_optimizer")
    if block.get("use_moving_average", True):
        replaced.append("the moving average of the weights, by the weights of the best epoch")
    options = {"global_clipnorm": config.get("gradient_clipping_by_norm", 0.0) or None}
    if kind.name == "adam_optimizer":
        optimizer = keras.optimizers.Adam(epsilon=kind.get("epsilon", 1e-8), **options)
    elif kind.name == "momentum_optimizer":
        optimizer = keras.optimizers.SGD(
            momentum=kind.get("momentum_optimizer_value", 0.9), **options
        )
    else:
        optimizer = keras.optimizers.RMSprop(
            rho=kind.get("decay", 0.9),
            momentum=kind.get("momentum_optimizer_value", 0.9),
            epsilon=kind.get("epsilon", 1.0),
            **options,
        )
    rate, steps = _rate(kind.block("learning_rate")), config.get("num_steps", 0)

    def schedule(total: int) -> Rate:
        return lambda step: rate(step * (steps or total) / total)

    return {"optimizer": optimizer, "schedule": schedule, "steps": steps}


def _rate(block: Block) -> Rate:
    kinds = ("cosine_decay", "exponential_decay", "manual_step", "constant")
    rate = block.choice(*(f"{kind}_learning_rate" for kind in kinds))
    if rate.name == "cosine_decay_learning_rate":
        return cosine(
            rate.get("learning_rate_base", 0.002),
            rate.get("total_steps", 4_000_000),
            rate.get("warmup_learning_rate", 0.0002),
            rate.get("warmup_steps", 10_000),
            rate.get("hold_base_rate_steps", 0),
        )
    is_constant = rate.name == "constant_learning_rate"
    first = rate.get("learning_rate" if is_constant else "initial_learning_rate", 0.002)
    if rate.name == "exponential_decay_learning_rate":
        period, factor = rate.get("decay_steps", 4_000_000) or 1, rate.get("decay_factor", 0.95)
        burnin, early = rate.get("burnin_steps", 0), rate.get("burnin_learning_rate", 0.0) or first
        least = rate.get("min_learning_rate", 0.0)
        rounded: Any = math.floor if rate.get("staircase", True) else float
        return lambda step: max(
            early if step < burnin else first * factor ** rounded((step - burnin) / period), least
        )
    changes = [(x.get("step", 0), x.get("learning_rate", 0.002)) for x in rate.blocks("schedule")]
    starts, values = zip((0, first), *sorted(changes), strict=True)
    warmup = starts[1] if rate.get("warmup", False) and changes else 0
    return lambda step: (
        first + (values[1] - first) * step / warmup
        if step < warmup
        else values[bisect.bisect_right(starts, step) - 1]
    )
