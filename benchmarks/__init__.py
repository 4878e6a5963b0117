"""Speed and memory benchmarks against OpenNMT-tf and CTranslate2: `python -m benchmarks`."""
