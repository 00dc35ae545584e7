"""Ready pipelines as text protos, which `config.load` finds by name."""
