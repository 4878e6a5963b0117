"""Transformer building blocks, in `keras.ops`.

Hidden states are flat, [tokens, width] with tokens = batch x length, so that every projection is
one matrix product. Only attention needs the sentence boundaries.
"""
