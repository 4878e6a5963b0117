"""Readers of the file formats that contain every column of a corpus in one file."""
