"""Which elements a reader takes, and in what order."""
