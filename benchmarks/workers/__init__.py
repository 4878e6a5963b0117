"""Programs that the benchmark runs as subprocesses. CTranslate2's use a separate environment."""
