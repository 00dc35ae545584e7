"""Layers as a user wrote them from the docs of release 057eba0. Do not adapt them to a change."""

import keras
import tensorflow as tf

from detection_ops import layers


@keras.saving.register_keras_serializable("mine")
class RandomShift(layers.SampleLayer):
    def __init__(self, share=0.2, **kwargs):
        super().__init__(**kwargs)
        self.share = share

    def apply(self, plan, context):
        if not context.training:
            return plan
        reach = self.share * tf.cast(plan.size, tf.float32)
        offset = context.uniform([2], -reach, reach)
        return plan.place(plan.size, offset=offset, min_visible=0.25)


@keras.saving.register_keras_serializable("mine")
class Tumble(layers.SampleLayer):
    def apply(self, plan, context):
        if not context.training:
            return plan
        plan = plan.flip(y=context.chance(0.9), x=True).transpose(context.chance(0.9))
        shear = tf.constant([[1, 0.25, 0], [0, 1, 2], [0, 0, 1]])
        return plan.warp(shear, plan.size + context.integer(5), fill=9, min_visible=0.1)


@keras.saving.register_keras_serializable("mine")
class Speckle(layers.SampleLayer):
    geometric = False
    needs_pixels = True

    def apply(self, plan, context):
        if not context.training:
            return plan
        seed = context.seed()

        def change(image):
            dark = tf.random.stateless_uniform(tf.shape(image), seed) < 0.2
            return tf.where(dark, tf.zeros_like(image), image)

        return plan.map_image(change)


@keras.saving.register_keras_serializable("mine")
class DropClass(layers.SampleLayer):
    geometric = False

    def __init__(self, label, **kwargs):
        super().__init__(**kwargs)
        self.label = label

    def apply(self, plan, context):
        plan = plan.keep(plan.fields["groundtruth_classes"] != self.label)
        return plan.with_fields({"groundtruth_weights": plan.fields["groundtruth_weights"] / 2})
