"""Field names."""
