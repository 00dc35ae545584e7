"""How good a detector is: its predictions on records, and the metrics that score them."""
