"""Settings, presets and the component registry."""
