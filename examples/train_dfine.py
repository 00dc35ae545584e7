"""Trains KerasHub's D-FINE on records, with a loss that is right for padded batches.

    pip install ".[example]"
    python examples/train_dfine.py "train-*.tfrecord" label_map.pbtxt --preset dfine_nano_coco

Without --preset it trains a very small network from scratch, as a trial.
"""

import argparse
import os
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import keras_hub

from detection_ops import callbacks, data, layers, losses


def build_pipeline(label_map: str, size: int) -> layers.Pipeline:
    return layers.Pipeline(
        [
            layers.DecodeExample(label_map),
            layers.RandomFlip(),
            layers.ScaleJitter(size, scale=(0.8, 1.25)),
            layers.Normalize(0, 255),
            layers.ToKerasTargets("rel_center_xywh"),  # Whatever bounding_box_format says.
        ]
    )


def small_backbone(num_classes: int, size: int) -> keras.Model:
    shared = {"image_shape": (size, size, 3), "out_features": ["stage1", "stage2"]}
    stages = keras_hub.models.HGNetV2Backbone(
        depths=[1, 1], embedding_size=16, hidden_sizes=[32, 64], stem_channels=[3, 16, 16],
        stackwise_stage_filters=[[16, 16, 32, 1, 2, 3], [32, 16, 64, 1, 2, 3]], hidden_act="relu",
        apply_downsample=[False, True], use_lightweight_conv_block=[False, False],
        use_learnable_affine_block=True, **shared,
    )  # fmt: skip
    return keras_hub.models.DFineBackbone(
        backbone=stages, num_labels=num_classes, num_queries=20, num_denoising=0, hidden_dim=32,
        learn_initial_query=False, anchor_image_size=(size, size), feat_strides=[4, 8],
        num_feature_levels=2, encoder_in_channels=[32, 64], encoder_hidden_dim=32,
        encode_proj_layers=[1], num_encoder_layers=1, num_attention_heads=4, encoder_ffn_dim=64,
        hidden_expansion=0.5, depth_multiplier=0.5, decoder_in_channels=[32, 32], eval_idx=-1,
        num_decoder_layers=1, decoder_attention_heads=4, decoder_ffn_dim=64,
        decoder_n_points=[3, 3], lqe_hidden_dim=32, num_lqe_layers=2, **shared,
    )  # fmt: skip


def train(files: str, label_map: str, preset: str | None, size: int, steps: int) -> Any:
    """Returns the history of one epoch of `steps`, with the mAP on the training records."""
    pipeline = build_pipeline(label_map, size)
    num_classes = pipeline.layers[0].label_map.num_classes
    if preset:
        options = {"image_shape": (size, size, 3), "anchor_image_size": (size, size)}
        backbone = keras_hub.models.DFineBackbone.from_preset(preset, **options)
    else:
        backbone = small_backbone(num_classes, size)
    model = keras_hub.models.DFineObjectDetector(backbone, num_classes, preprocessor=None)
    losses.use_per_image_loss(model)
    model.compile(
        keras.optimizers.AdamW(1e-4 if preset else 2e-3, global_clipnorm=1), jit_compile=False
    )
    return model.fit(
        data.load(files, pipeline, batch_size=4, training=True),
        steps_per_epoch=steps,
        callbacks=[callbacks.CocoMetrics(files, pipeline)],
        shuffle=False,  # data.load has done that.
        verbose=2,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", help="the records")
    parser.add_argument("label_map")
    parser.add_argument("--preset", help="a pretrained backbone of KerasHub")
    parser.add_argument("--size", type=int, default=64, help="the side of the model's images")
    parser.add_argument("--steps", type=int, default=1000)
    train(**vars(parser.parse_args())).model.save("dfine.keras")
