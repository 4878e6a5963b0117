"""Parallel files, encodings, and the operations of `Corpus`."""

import unicodedata
from compression import bz2, gzip, lzma, zstd

import pytest

from semdraft_tf import Corpus, InputError, demo_corpus
from semdraft_tf.data.text import MAX_LINE_LENGTH, decode_lines

SOURCE = "A café.\nTwo dogs.\n"
TARGET = "Ein Café.\nZwei Hunde.\n"
PAIRS = [("A café.", "Ein Café."), ("Two dogs.", "Zwei Hunde.")]


def read_parallel_files(directory, source, target=TARGET, name="a.en", **options):
    (directory / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    (directory / "a.de").write_bytes(target.encode(options.get("encoding", "utf-8")))
    return list(Corpus.from_files(directory / name, directory / "a.de", **options))


@pytest.mark.parametrize(
    "source",
    [
        SOURCE.replace("\n", "\r\n"),
        "\ufeff" + SOURCE,
        SOURCE.rstrip(),
        SOURCE.replace("\n", "\r"),
        SOURCE.encode("utf-16"),
        SOURCE.replace("\n", "\r").encode("utf-32"),
        SOURCE + "\n \n",
        unicodedata.normalize("NFD", SOURCE),
        *(SOURCE.replace(" ", space) for space in "\u2028\x85\f\r\t\xa0"),
    ],
)
def test_line_ending_and_unicode_variants_give_normalized_pairs(tmp_path, source):
    assert read_parallel_files(tmp_path, source) == PAIRS


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("GZ", gzip), ("bz2", bz2), ("Xz", lzma), ("zst", zstd)]
)
def test_compressed_file_is_read_and_truncated_one_rejected(tmp_path, suffix, module):
    content, name = module.compress(SOURCE.encode()), f"a.en.{suffix}"
    assert read_parallel_files(tmp_path, content, name=name) == PAIRS
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read_parallel_files(tmp_path, content[:-12], name=name)


def test_expansion_past_the_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("semdraft_tf.data.compressed_files.EXPANSION_EXEMPT_BYTES", 100_000)
    (tmp_path / "a.tsv.zst").write_bytes(zstd.compress(b"Yes.\tJa.\n" * 100_000))
    with pytest.raises(InputError, match="limit of 200 times"):
        Corpus.from_files(tmp_path / "a.tsv.zst")


def test_encoding_applies_per_file_and_never_to_utf8(tmp_path):
    paths = tmp_path / "a.en", tmp_path / "a.de"
    paths[0].write_text(SOURCE, "cp1252")
    paths[1].write_text(TARGET, "utf-8")
    with pytest.raises(InputError, match=r"a\.en, line 1") as error:
        Corpus.from_files(*paths)
    advice = str(error.value).split("--encoding ")[1].split()[0]
    for encoding in (advice, {paths[0]: "cp1252"}, ["latin-1", "a.de=utf-8"]):
        assert list(Corpus.from_files(*paths, encoding=encoding)) == PAIRS
    with pytest.raises(InputError, match=r"a\.de is UTF-8, not cp1252"):
        Corpus.from_files(*paths, encoding="cp1252")


def test_invalid_line_in_utf8_file_gets_no_encoding_advice(tmp_path):
    with pytest.raises(InputError, match=r"line 1: .*Other lines are UTF-8"):
        read_parallel_files(tmp_path, b"A caf\xe9.\n" + "Two cafés.\n".encode())


def test_decode_lines_yields_each_line_before_reading_further():
    chunks = iter([b"\xef\xbb\xbf a\tb \r\nc\rd\xc3", b"\xa9\r", b"\n", b"e"])
    lines = decode_lines(chunks, "input", "utf-8")
    assert [next(lines), next(lines)] == [" a\tb ", "c\rdé"]
    assert list(chunks) == [b"e"]


def test_decode_lines_streams_carriage_returns_past_the_line_limit():
    chunks = [b"a" * 999 + b"\r"] * (2 * MAX_LINE_LENGTH // 1000)
    assert list(decode_lines(iter(chunks), "input", "utf-8")) == ["a" * 999] * len(chunks)
    with pytest.raises(InputError, match="line 1: over the limit"):
        list(decode_lines(iter([*chunks, b"\n"]), "input", "utf-8"))


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16-le", 1)])
def test_non_utf8_file_requires_encoding(tmp_path, encoding, line):
    source = "Dogs.\nA café.\n".encode(encoding)
    with pytest.raises(InputError, match=rf"a\.en, line {line}: .*--encoding"):
        read_parallel_files(tmp_path, source)
    assert read_parallel_files(tmp_path, source, encoding=encoding)[1] == ("A café.", "Zwei Hunde.")


def test_line_count_mismatch_error_names_both_files(tmp_path):
    with pytest.raises(InputError, match=r"a\.en has 3, .*a\.de has 2"):
        read_parallel_files(tmp_path, SOURCE + "More.\n")


def test_empty_last_source_line_keeps_its_target(tmp_path):
    assert read_parallel_files(tmp_path, "A café.\n\n")[1] == ("", "Zwei Hunde.")


def test_held_out_pairs_span_the_corpus_and_share_no_source():
    corpus = Corpus.from_pairs((f"source {n // 2}", f"target {n}") for n in range(2000))
    held_out = corpus.select_held_out(100)
    training = corpus.exclude_rows(held_out)
    assert sorted([*training, *held_out]) == sorted(corpus)
    assert (len(training), len(held_out)) == (1900, 100)
    assert not set(training.columns()[0]) & set(held_out.columns()[0])
    assert {int(source.split()[1]) // 250 for source, _ in held_out} == {0, 1, 2, 3}


def test_demo_splits_share_no_sentence():
    sources = [row[0] for split in ("train", "valid", "test") for row in demo_corpus(split)]
    assert len(set(sources)) == len(sources) == 20_700


def test_pairs_with_an_empty_text_are_never_held_out():
    held_out = Corpus.from_pairs((f"s {n}" * (n % 2), "t") for n in range(100)).select_held_out(5)
    assert len(held_out) == 5
    assert all(source for source, _ in held_out)


@pytest.mark.parametrize(
    "pairs", [[{"en": "a", "de": "b"}], ["ab"], [["a"] * 9] * 2, [("a", None)]]
)
def test_from_pairs_rejects_malformed_items(pairs):
    with pytest.raises(InputError, match="each pair must be"):
        Corpus.from_pairs(pairs)


def test_digests_match_format_1_run_directories():
    pairs = [(f"source {n // 3}" * bool(n % 50), f"target {n}" * bool(n % 7)) for n in range(3000)]
    held_out = Corpus.from_pairs(pairs).select_held_out(151)
    training = Corpus.from_pairs(pairs).exclude_rows(held_out)
    assert (len(training), len(held_out)) == (2849, 151)
    assert [training.compute_digest()[:16], held_out.compute_digest()[:16]] == [
        "cad395e51efd9c9f",
        "bdf695c4653b0d96",
    ]


def test_concatenate_keeps_order_and_requires_equal_column_counts():
    first, second = Corpus.from_pairs(PAIRS[:1]), Corpus.from_pairs(PAIRS[1:])
    assert list(Corpus.concatenate([first, second])) == PAIRS
    with pytest.raises(InputError, match="one source type and column count"):
        Corpus.concatenate([first, Corpus.from_pairs([("a", "b", "c")])])
