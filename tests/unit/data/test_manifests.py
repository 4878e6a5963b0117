"""CSV and TSV manifests of recordings and images."""

import numpy as np
import pytest

from semdraft_tf import Corpus, InputError
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.media_files import read_grid_depth, read_media_paths

MANIFESTS = {
    "headerless.csv": 'a  1.wav,"Yes, please."\nb.wav,No.\n',
    "path-last.csv": "Our clips\nwhat was said;file\nYes, please.;a  1.wav\n\nNo.;b.wav\n",
    "metadata.tsv": "speaker\tpath\tsentence\tsentence_id\taccent\n"
    "Ann\ta  1.wav\tYes, please.\t1\tWelsh\nBob\tb.wav\tNo.\t2\tIrish\n",
}
TWO_TEXTS = "audio\ttgt_text\tsrc_text\na  1.wav\tJa.\tYes.\nb.wav\tNein.\tNo.\n"


@pytest.fixture
def save_manifest(tmp_path):
    def save_manifest(name, text):
        for file_name in ("a  1.wav", "b.wav"):
            (tmp_path / file_name).write_text(file_name)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save_manifest


@pytest.mark.parametrize("name", MANIFESTS)
def test_manifest_equals_a_list_with_its_text(save_manifest, name):
    list_path = save_manifest("list", "a  1.wav\nb.wav\n")
    expected = Corpus.from_list(list_path, save_manifest("text", "Yes, please.\nNo.\n"))
    manifest = save_manifest(name, MANIFESTS[name])
    assert list(Corpus.from_list(manifest)) == list(expected)
    assert list(filter(None, read_media_paths(manifest, FileOptions()))) == list(expected.files)


@pytest.mark.parametrize("name", MANIFESTS)
def test_manifest_as_text_corpus_is_rejected(save_manifest, name):
    with pytest.raises(InputError, match="give --source"):
        Corpus.from_files(save_manifest(name, MANIFESTS[name]))


def test_text_table_may_have_a_column_of_paths(save_manifest):
    assert Corpus.from_files(save_manifest("a.tsv", TWO_TEXTS)).columns()[0] == ["Yes.", "No."]


def test_two_text_columns_require_two_targets_or_columns(save_manifest):
    path = save_manifest("a.tsv", TWO_TEXTS)
    with pytest.raises(InputError, match=r"tgt_text, src_text.*--columns"):
        Corpus.from_list(path)
    assert Corpus.from_list(path, targets=2).columns()[1:] == [["Yes.", "No."], ["Ja.", "Nein."]]
    assert Corpus.from_list(path, columns=("audio", "tgt_text")).columns()[1] == ["Ja.", "Nein."]


def test_missing_file_is_reported_with_its_manifest_line(save_manifest):
    with pytest.raises(InputError, match=r"a\.csv, line 3: \S+c\.wav is missing"):
        Corpus.from_list(save_manifest("a.csv", "path,text\nb.wav,No.\nc.wav,Yes.\n"))


def test_grid_depth_reads_a_manifest(save_manifest, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 5)))
    assert (
        read_grid_depth(save_manifest("a.csv", "caption,image\nA dog.,a.npy\n"), FileOptions()) == 5
    )


@pytest.mark.parametrize(
    "text",
    [
        "path,utterance,source\nb.wav,No.,podcast\n",
        "path,label,speaker\nb.wav,7,Ann\n",
        "id,path,digit\nu1,b.wav,7\n",
    ],
)
def test_metadata_column_is_not_the_target(save_manifest, text):
    with pytest.raises(InputError, match="--columns"):
        Corpus.from_list(save_manifest("a.csv", text), languages=("en", "id"))


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "a.webp,A dog.\nb.m4a,No.\n"), ("a.jsonl", '{"src": "b.wav", "tgt": "No."}')],
)
def test_paths_in_any_format_are_not_a_text_source(save_manifest, name, text):
    with pytest.raises(InputError, match="give --source"):
        Corpus.from_files(save_manifest(name, text))
