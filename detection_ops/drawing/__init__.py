"""Samples and detections as pictures. Importing it does not import TensorFlow."""
