"""One step of `fit` with every loss, on a batch whose halves hold very different counts of objects.

As a script, it takes how to run and a file for the change of the weights.
"""

import sys

import keras
import numpy as np
import tensorflow as tf

from detection_ops import layers, losses

CLASSES = 300  # More than bfloat16 can count.
DEPTHS = {"class_logits": CLASSES, "center_logits": CLASSES, "box_codes": 4, "center_sizes": 2}


def losses_by_name():
    anchors = layers.AnchorTargets(CLASSES, "od_api", levels=(3, 3), scales=1, anchor_scale=2)
    centers = layers.CenterTargets(CLASSES, stride=8)
    return {
        "focal": (anchors, "class_logits", losses.Focal()),
        "mined": (anchors, "class_logits", losses.Focal(None, 0, negatives_per_positive=3)),
        "smooth_l1": (anchors, "box_codes", losses.SmoothL1(0.1)),
        "giou": (anchors, "box_codes", losses.BoxIoU("giou", anchors)),
        "ciou": (anchors, "box_codes", losses.BoxIoU("ciou", anchors)),
        "center_focal": (centers, "center_logits", losses.CenterFocal()),
        "l1": (centers, "center_sizes", losses.SmoothL1(0)),
    }


def batch():
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 0.5, [4, 6, 2])
    boxes = np.concatenate([start, start + rng.uniform(0.2, 0.5, start.shape)], -1)
    images = np.float32(rng.normal(0, 1, [4, 32, 32, 3]))
    samples = {
        "image": images,
        "groundtruth_boxes": np.float32(boxes),
        "groundtruth_classes": rng.integers(257, CLASSES, [4, 6]),
        "num_groundtruth_boxes": np.int32([6, 5, 1, 0]),
    }
    every = losses_by_name().items()
    return images, {name: layer(samples)[1][output] for name, (layer, output, _) in every}


def compiled(**options):
    images, outputs, rng = keras.Input((32, 32, 3)), {}, np.random.default_rng(0)
    for name, (_, output, _) in losses_by_name().items():
        per_cell = 1 if output.startswith("center") else 3
        conv = keras.layers.Conv2D(DEPTHS[output] * per_cell, 2, 8, name=f"conv_{name}")
        shape = (4, 4, -1) if per_cell == 1 else (48, -1)
        outputs[name] = keras.layers.Reshape(shape)(conv(images))
        conv.kernel.assign(np.float32(rng.normal(0, 0.2, conv.kernel.shape)))
    model = keras.Model(images, outputs)
    chosen = {name: loss for name, (_, _, loss) in losses_by_name().items()}
    model.compile(keras.optimizers.SGD(1.0), chosen, auto_scale_loss=False, **options)
    return model


def one_step(how=None):
    """How the kernel of each loss's output changes."""
    strategy = tf.distribute.get_strategy()
    if how == "replicas":
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    if how and how.startswith("mixed"):
        keras.mixed_precision.set_global_policy(how)
    with strategy.scope():
        model = compiled(jit_compile=how in ("xla", "jax"))
    kernels = [model.get_layer(f"conv_{name}").kernel for name in losses_by_name()]
    before = [kernel.numpy() for kernel in kernels]
    model.fit(tf.data.Dataset.from_tensors(batch()), shuffle=False, verbose=0)
    return [kernel.numpy() - old for kernel, old in zip(kernels, before, strict=True)]


if __name__ == "__main__":
    np.savez(sys.argv[2], *one_step(sys.argv[1]))
