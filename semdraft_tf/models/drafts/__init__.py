"""The `Draft` interface and the built-in drafts."""
