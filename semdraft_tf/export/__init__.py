"""The SavedModel for TF Serving: signatures, warm-up requests and verification."""
