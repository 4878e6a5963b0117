from pathlib import Path

from docs import generate_api


def test_api_reference_matches_the_docstrings():
    stored = Path(generate_api.__file__).with_name("api.md").read_text(encoding="utf-8")
    assert stored == generate_api.generate_reference(), "run `make docs`"
