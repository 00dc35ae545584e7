"""Validation of records: the `rules`, the `checks` that apply them, and the `report` of errors."""
