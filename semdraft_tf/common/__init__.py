"""Errors, atomic writes, token ids and batch keys, which every other package may import."""
