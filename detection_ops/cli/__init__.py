"""The `detection-ops` command."""
