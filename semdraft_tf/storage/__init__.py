"""Run directories, checkpoints and the metadata of `.keras` archives, without Keras."""
