"""Writes images with their objects as records, COCO or YOLO."""
