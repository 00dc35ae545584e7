"""The parts of `run.py`. Workers import this in the peers' environments: keep it light."""
