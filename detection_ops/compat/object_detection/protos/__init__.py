"""Protocol buffer messages, already compiled."""
