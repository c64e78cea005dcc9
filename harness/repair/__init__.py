"""Turn a model of floats into one of mixed precision that survives."""
