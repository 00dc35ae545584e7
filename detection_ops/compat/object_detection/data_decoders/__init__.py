"""Record decoders."""
