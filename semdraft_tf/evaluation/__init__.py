"""Translation metrics, system comparisons, draft probes and plots."""
