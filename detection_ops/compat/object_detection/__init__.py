"""The input side of the TensorFlow Object Detection API, under its own module names.

Replace `object_detection.` with `detection_ops.compat.object_detection.` in your imports.
"""
