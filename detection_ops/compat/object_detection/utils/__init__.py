"""Helpers for records, label maps and shapes."""
