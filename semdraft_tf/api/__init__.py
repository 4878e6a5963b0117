"""The models that users hold, and loading them."""
