"""The network with its drafts, losses and output layer, in `keras.ops`."""
