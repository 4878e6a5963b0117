"""Each notebook runs from its first cell to its last, and shows the results that it describes."""

import re
import sys
from pathlib import Path

import nbformat
import pytest
from files import ROOT
from nbclient import NotebookClient

pytestmark = pytest.mark.xdist_group("notebooks")

# Runs before a notebook's own cells, to reduce the steps of `fit` and the size of the corpus.
REDUCTION_CELL = """
import itertools
import semdraft_tf

def fit_briefly(model, *arguments, fit=semdraft_tf.Translator.fit, **options):
    return fit(model, *arguments, **options | {"epochs": 2, "steps_per_epoch": 30})

def create_small_corpus(split, *arguments, create_corpus=semdraft_tf.demo_corpus):
    rows = itertools.islice(create_corpus(split, *arguments), 2000 if split == "train" else 20)
    return semdraft_tf.Corpus.from_pairs(list(rows))

semdraft_tf.Translator.fit, semdraft_tf.demo_corpus = fit_briefly, create_small_corpus
"""


@pytest.fixture(params=["reduced", pytest.param("full", marks=pytest.mark.slow)])
def is_full_size(request):
    return request.param == "full"


@pytest.fixture
def execute_notebook(is_full_size, tmp_path, monkeypatch):
    """Returns a function from a notebook's filename to its text output and its image count."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "jupyter"))

    def execute_notebook(filename):
        notebook = nbformat.read(ROOT / "notebooks" / filename, as_version=4)
        if not is_full_size:
            notebook.cells.insert(0, nbformat.v4.new_code_cell(REDUCTION_CELL))
        NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        bundles = [output.get("data", {"text/plain": output.get("text", "")}) for output in outputs]
        text = "".join(bundle.get("text/markdown") or bundle["text/plain"] for bundle in bundles)
        return text, sum("image/png" in bundle for bundle in bundles)

    return execute_notebook


@pytest.mark.slow
def test_train_and_export_notebook_shows_equal_translations(execute_notebook, is_full_size):
    text, image_count = execute_notebook("train-and-export.ipynb")
    assert float(re.search(r"Test BLEU ([\d.]+)", text)[1]) > (70 if is_full_size else 0)
    assert re.search("Python: (.+)", text)[1] == re.search("Export: (.+)", text)[1]
    assert image_count == 1


@pytest.mark.slow
def test_inside_the_draft_notebook_shows_probes_and_plots(execute_notebook, is_full_size):
    text, image_count = execute_notebook("inside-the-draft.ipynb")
    accuracy = float(re.search(r"nearest t .* ([\d.]+)%", text)[1])
    assert accuracy > 20 or not is_full_size  # chance is 0.5 at full size
    assert "draft, refined" in text
    assert image_count == 4


def test_extension_notebook_uses_custom_components_in_each_interface(execute_notebook):
    text, _ = execute_notebook("add-a-draft-and-a-loss.ipynb")
    first_loss, *_, last_loss = map(float, re.search("Length loss: (.+)", text)[1].split())
    assert last_loss < first_loss / 2
    assert re.search(r"Translation: \w", text)
    assert re.search(r"(?s)draft max-pool.*loss [\d.]+  length [\d.]+.*The best model is", text)
