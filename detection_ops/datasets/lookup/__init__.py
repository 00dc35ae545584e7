"""Finds the files of a dataset, and the image that each annotation describes."""
