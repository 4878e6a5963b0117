"""Feature extraction: converts audio and image files to the input vectors of the encoder."""
