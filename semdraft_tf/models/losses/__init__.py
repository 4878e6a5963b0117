"""The `Loss` interface and the built-in losses."""
