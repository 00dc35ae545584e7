"""Translates a `pipeline.config` to a config in our own format, without TensorFlow."""

import contextlib
import dataclasses
import difflib
from collections.abc import Iterator
from typing import Any

from detection_ops import fields
from detection_ops.config import augmentations, preprocessing
from detection_ops.config.augmentations import OptionError, Step
from detection_ops.config.document import VERSION, Document
from detection_ops.decoding.outline import Node
from detection_ops.protos import config_pb2, input_reader_pb2

_LocatedStep = tuple[Step, Node]
_DECODER_ARGUMENTS = {
    "label_map_path": "label_map",
    "load_instance_masks": "masks",
    "num_keypoints": "num_keypoints",
    "load_keypoint_depth_features": "keypoint_depths",
    "num_additional_channels": "num_additional_channels",
    "load_context_features": "context_features",
    "load_dense_pose": "dense_pose",
    "load_track_id": "track_ids",
    "expand_labels_hierarchy": "expand_hierarchy",
}
_TO_PIXELS = "scale_boxes_to_pixel_coordinates"
_CONTEXT_IDS = {
    "key": fields.CONTEXT_IMAGE_IDS,
    "per_object": False,
    "feature": "image/context_features_image_id_list",
    "dtype": "string",
}


def translate(file: Document, *, is_draft: bool) -> Document:
    """Returns a config that gives the same batches, with the line numbers of `file`.

    An unknown normalisation is an error, except in a draft, which its reader can correct.
    """
    message, root = config_pb2.Config(version=VERSION), Node("", 1)
    lists = []
    for part, training in (("train", True), ("eval", False)):
        mode = _ModeTranslator(file, training, is_draft)
        steps, train_input = mode.steps()
        getattr(message, part).CopyFrom(
            config_pb2.Input(**mode.translate_input(), train_input=train_input)
        )
        root.children.append(mode.make_outline(part))
        lists.append(steps)
    for (step, node), only in _merge_modes(*lists):
        message.step.add(**step, only=only)
        inner = dataclasses.replace(node, name=next(iter(step)))
        root.children.append(Node("step", node.line, children=[inner]))
    return Document(file.source, message, root, file.warnings)


def _merge_modes(
    training: list[_LocatedStep], evaluation: list[_LocatedStep]
) -> Iterator[tuple[_LocatedStep, Any]]:
    """Merges both modes' steps into one list. Each comes with the only mode it is for."""
    a, b = ([repr(step) for step, _ in steps] for steps in (training, evaluation))
    matcher = difflib.SequenceMatcher(None, a, b, autojunk=False)
    for kind, start, end, first, last in matcher.get_opcodes():
        shared = kind == "equal"
        yield from ((placed, None if shared else "TRAINING") for placed in training[start:end])
        yield from ((placed, "EVALUATION") for placed in evaluation[first:last] if not shared)


class _ModeTranslator:
    """Translates the reader, the config block and the model for training or for evaluation."""

    def __init__(self, file: Document, training: bool, is_draft: bool) -> None:
        self.file, self.training, self.is_draft = file, training, is_draft
        message, root = file.message, file.root
        block = "train_config" if training else "eval_config"
        self.config, self.config_node = getattr(message, block), root.find(block)
        # A mode without a reader borrows the other's settings, so that --input is enough.
        readers = message.eval_input_reader
        self.has_reader = message.HasField("train_input_reader") if training else bool(readers)
        self.reader, self.reader_node = message.train_input_reader, root.find("train_input_reader")
        if readers and not (training and self.has_reader):
            self.reader, self.reader_node = readers[0], root.at("eval_input_reader", 0)
        if len(readers) > 1:
            file.warn(root.at("eval_input_reader", 1), "only the first eval_input_reader is used.")
        self.architecture = message.model.WhichOneof("model")
        if self.architecture is None:
            raise file.error(
                root.find("model"),
                "there is no model block with ssd, faster_rcnn or center_net in it, so the size "
                "and the normalisation are unknown. Pass the whole pipeline.config.",
            )
        self.model = getattr(message.model, self.architecture)
        self.model_node = root.find("model", self.architecture)

    @contextlib.contextmanager
    def _locate_errors(self, node: Node) -> Iterator[None]:
        try:
            yield
        except OptionError as error:
            raise self.file.error(node, f"{node.name} cannot be used. {error}") from None

    def make_outline(self, name: str) -> Node:
        paths = self.reader_node.find("tf_record_input_reader").all("input_path")
        children = [dataclasses.replace(path, name="files") for path in paths]
        children.append(Node("train_input", self.model_node.find("num_classes").line))
        return Node(name, self.reader_node.line, children=children)

    def translate_input(self) -> dict[str, Any]:
        """Returns the arguments of an `Input` message."""
        reader, values = self.reader, {"batch_size": self.config.batch_size}
        if not self.has_reader:
            return values
        values["files"] = list(reader.tf_record_input_reader.input_path)
        if reader.num_epochs > (0 if self.training else 1):
            values["epochs"] = reader.num_epochs
        if reader.sample_1_of_n_examples > 1:
            values["every_nth"] = reader.sample_1_of_n_examples
        # Evaluation is in order and whole, unless the file explicitly says otherwise.
        if reader.HasField("shuffle") and reader.shuffle != self.training:
            values["shuffle"] = reader.shuffle
        asked = reader.HasField("drop_remainder") or (self.training and "epochs" in values)
        if asked and reader.drop_remainder:
            values["drop_remainder"] = True
        return values | self._translate_weights()

    def _translate_weights(self) -> dict[str, Any]:
        weights = [float(f"{weight:.7g}") for weight in self.reader.sample_from_datasets_weights]
        node = self.reader_node.find("sample_from_datasets_weights")
        if len(weights) not in (0, len(self.reader.tf_record_input_reader.input_path)):
            raise self.file.error(node, f"{node.name} needs one value for each input_path.")
        if weights and not self.training:
            self.file.warn(node, f"{node.name} has no effect: evaluation reads every record once.")
        return {"weights": weights} if self.training else {}

    def steps(self) -> tuple[list[_LocatedStep], dict[str, Any]]:
        """Returns the steps, and the arguments of the `ToTrainInput` that goes with them."""
        steps = [self._translate_decoder()]
        if self.training:
            steps += self._translate_augmentations()
        channels = 1 if _turns_gray(steps) else 3
        resizer = self._translate_resizer(channels)
        # SSD normalises first, so that its padding is 0; the others pad with black.
        normalises_first = self.architecture == "ssd"
        if _turns_gray(resizer) and not normalises_first:
            channels = 1
        node = self.model_node.find("feature_extractor")
        extractor = self.model.feature_extractor
        with self._locate_errors(node):
            normalisation = preprocessing.get_normalisation(
                self.architecture, extractor, channels + self.reader.num_additional_channels
            )
        if not preprocessing.is_known(self.architecture, extractor):
            cause = f'the feature extractor "{extractor.type}" is unknown'
            if not self.is_draft:
                raise self.file.error(
                    node.find("type"),
                    f"{cause}, and so is its normalisation. Name a type that normalises alike, or "
                    'run "detection-ops migrate" and correct the normalize step in its output.',
                )
            assumed = ", ".join(f"{k} {v}" for k, v in normalisation.arguments().items())
            self.file.warn(node.find("type"), f"{cause}. Correct the normalize step, {assumed}.")
        normalise = [(step, node) for step in normalisation.steps(channels)]
        steps += normalise + resizer if normalises_first else resizer + normalise
        padding = {"pad_objects": {"max_objects": self.reader.max_number_of_boxes}}
        steps.append((padding, self.reader_node.find("max_number_of_boxes")))
        return steps, self._translate_train_input(normalisation)

    def _translate_decoder(self) -> _LocatedStep:
        reader, node = self.reader, self.reader_node
        arguments = {
            ours: getattr(reader, theirs)
            for theirs, ours in _DECODER_ARGUMENTS.items()
            if getattr(reader, theirs)
        }
        if reader.input_type == input_reader_pb2.INPUT_DEFAULT:
            text = "input_type must be TF_EXAMPLE or TF_SEQUENCE_EXAMPLE."
            raise self.file.error(node.find("input_type"), text)
        if reader.input_type == input_reader_pb2.TF_SEQUENCE_EXAMPLE:
            arguments["frame"] = reader.frame_index if self.training else -1
        if reader.use_keypoint_label_map:
            self.file.warn(
                node.find("use_keypoint_label_map"),
                "use_keypoint_label_map has no effect, here or in the Object Detection API. "
                "Migrate the config, and set keypoint_names in decode_example.",
            )
        if reader.load_multiclass_scores:
            arguments["multiclass_scores"] = self.model.num_classes
        if reader.load_context_image_ids:
            arguments["fields"] = [_CONTEXT_IDS]
        path = Node("label_map", node.find("label_map_path").line)
        return {"decode_example": arguments}, Node(node.name, node.line, children=[path])

    def _translate_augmentations(self) -> list[_LocatedStep]:
        steps: list[_LocatedStep] = []
        for index, block in enumerate(self.config.data_augmentation_options):
            node = self.config_node.at("data_augmentation_options", index)
            name = block.WhichOneof("preprocessing_step")
            if name is None:
                self.file.warn(node, "this data_augmentation_options block is empty.")
                continue
            node, option = node.find(name), getattr(block, name)
            with self._locate_errors(node):
                self._check_option(name, option, node)
                made = augmentations.translate_option(name, option)
            for step in made:
                if steps and (both := augmentations.merge_color_steps(steps[-1][0], step)):
                    steps[-1] = (both, steps[-1][1])
                else:
                    steps.append((step, node))
        return steps

    def _option_names(self) -> list[str]:
        blocks = self.config.data_augmentation_options
        return list(filter(None, (block.WhichOneof("preprocessing_step") for block in blocks)))

    def _check_option(self, name: str, option: Any, node: Node) -> None:
        count = self.reader.num_keypoints
        for field in ("keypoint_flip_permutation", "keypoint_rot_permutation"):
            if hasattr(option, field):
                permutation = sorted(getattr(option, field))
                needed = (count if permutation or "flip" in field else 0) or len(permutation)
                if permutation != list(range(needed)):
                    raise OptionError(
                        f"Its {field} must hold each of 0 to {needed - 1} once: "
                        "for each keypoint, the one whose place it takes."
                    )
        if name in ("normalize_image", "subtract_channel_mean", "rgb_to_gray"):
            self.file.warn(
                node,
                f"{name} runs in training only, before the feature extractor's own normalisation, "
                "so evaluation and serving see other values. Remove it unless that is meant.",
            )
        if name == _TO_PIXELS:
            if name in self._option_names()[:-1]:
                raise OptionError("The other options take boxes as fractions. Make it the last.")
            self.file.warn(
                node,
                f"{name} acts on the labels of `dataset(train_input=True)`, in training only. They "
                "are in pixels of the resized image. Remove it unless that is meant.",
            )
        fixed = name == "ssd_random_crop_fixed_aspect_ratio"
        if fixed and not option.operations and option.aspect_ratio != 1:
            self.file.warn(
                node.find("aspect_ratio"),
                "aspect_ratio has no effect without operations: as in the Object Detection API, "
                "the crops are square. List the operations.",
            )

    def _translate_resizer(self, channels: int) -> list[_LocatedStep]:
        name = self.model.image_resizer.WhichOneof("image_resizer_oneof")
        if name is None:
            raise self.file.error(
                self.model_node.find("image_resizer"),
                f"{self.architecture} has no image_resizer. Add one, such as: image_resizer "
                "{ fixed_shape_resizer { height: 300 width: 300 } }",
            )
        if not self.training and self.config.force_no_resize:
            return []
        node = self.model_node.find("image_resizer", name)
        with self._locate_errors(node):
            resizer = getattr(self.model.image_resizer, name)
            return [
                (step, node) for step in preprocessing.translate_resizer(name, resizer, channels)
            ]

    def _translate_train_input(self, normalisation: preprocessing.Normalisation) -> dict[str, Any]:
        config, reader, context = self.config, self.reader, self.model.context_config
        if len(reader.keypoint_type_weight) not in (0, reader.num_keypoints):
            text = f"keypoint_type_weight needs num_keypoints values, {reader.num_keypoints}."
            raise self.file.error(self.reader_node.find("keypoint_type_weight"), text)
        values: dict[str, Any] = {
            "keypoint_weights": list(reader.keypoint_type_weight),
            "source_id": reader.include_source_id,
            "original_image": config.retain_original_images,
        }
        if reader.load_context_features:
            size = [context.max_num_context_features, context.context_feature_length]
            values["context_size"] = size
        if config.retain_original_images or reader.num_additional_channels:
            values |= {**normalisation.arguments(), "bgr": normalisation.bgr}
        if self.training:
            self._warn_of_train_config()
            values["multiclass_scores"] = (
                config.use_multiclass_scores and reader.load_multiclass_scores
            )
            values["merge_boxes"] = config.merge_multiple_label_boxes
            values["bfloat16"] = config.use_bfloat16
            values["pixel_coordinates"] = _TO_PIXELS in self._option_names()
        else:
            values["additional_channels"] = config.retain_original_image_additional_channels
        values = {name: value for name, value in values.items() if value}
        if not self.training and not config.image_classes_field_map_empty_to_ones:
            values["empty_image_classes_to_ones"] = False
        counts = {"num_classes": self.model.num_classes, "max_objects": reader.max_number_of_boxes}
        return counts | values

    def _warn_of_train_config(self) -> None:
        config, reader, find = self.config, self.reader, self.config_node.find
        most = reader.max_number_of_boxes
        if config.HasField("max_number_of_boxes") and config.max_number_of_boxes > most:
            self.file.warn(
                find("max_number_of_boxes"),
                f"max_number_of_boxes has no effect in train_config. The reader's counts, which is "
                f"{most}; to allow {config.max_number_of_boxes}, set it in train_input_reader.",
            )
        if config.use_multiclass_scores and not reader.load_multiclass_scores:
            text = "use_multiclass_scores has no effect without load_multiclass_scores."
            self.file.warn(find("use_multiclass_scores"), text)
        if config.retain_original_images and config.data_augmentation_options:
            text = "in training, original_image holds the augmented image, not the one before it."
            self.file.warn(find("retain_original_images"), text)


def _turns_gray(steps: list[_LocatedStep]) -> bool:
    return any("grayscale" in step for step, _ in steps)
