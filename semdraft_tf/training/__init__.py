"""Keras extensions for `fit`: datasets, the distributed step, optimizers and callbacks."""
