"""Encoded images: headers, EXIF orientation and codecs."""
