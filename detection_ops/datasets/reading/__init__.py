"""Reads annotations in any format, and records, into images with their objects."""
