"""Reproduction of the paper's tables 1 to 5 on any corpus."""
