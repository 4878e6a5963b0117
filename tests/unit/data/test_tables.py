"""TSV, CSV and JSON Lines: the expected pairs, or an error that names the resolving flag."""

import csv
import gzip
import io
import json
import re

import pytest
from processes import run_python

from semdraft_tf import Corpus, InputError
from semdraft_tf.data.text import normalize_text

PAIRS = [
    ("A café, please.", "Ein Café, bitte."),
    ('"Stop," he said.', '"Halt", sagte er.'),
    ("Two dogs; one cat.", "Zwei Hunde; eine Katze."),
    ('"Open quote.', "Offenes Zitat."),
    ("It is 5 inches.", 'Es sind 5".'),
]
SWAPPED = [pair[::-1] for pair in PAIRS]
NUMBERED = [(str(number), *pair) for number, pair in enumerate(PAIRS)]
CREDIT = "CC-BY 2.0 (France) Attribution: tatoeba.org #1 (a) & #2 (b)"
EN_DE = {"languages": ("en", "de")}


def format_tsv(*rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def format_csv(*rows, **dialect):
    """Quote cells as a spreadsheet program does."""
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def format_jsonl(create_record):
    return "".join(json.dumps(create_record(*pair)) + "\n" for pair in PAIRS)


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, text, encoding="utf-8"):
        content = text.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return write_file


UNAMBIGUOUS_FILES = {
    "unbalanced-quotes.tsv": format_tsv(*PAIRS),
    "compressed.tsv.gz": format_tsv(*PAIRS),
    "windows.TSV": "\ufeff" + format_tsv(*PAIRS).replace("\n", "\r\n") + "\r\n\t\r\n",
    "decomposed.tsv": format_tsv(*PAIRS).replace("é", "e\u0301").rstrip(),
    "unicode-whitespace.tsv": format_tsv(*PAIRS).replace("A ", "A\u2028").replace("Two ", "Two\r"),
    "credits.txt": format_tsv(*((*pair, CREDIT) for pair in PAIRS)),
    "one-credit.tsv": format_tsv(*PAIRS[:-1], (*PAIRS[-1], CREDIT)),
    "ids.tsv": format_tsv(*((n, source, n, target) for n, source, target in NUMBERED)),
    "header.tsv": format_tsv(("English", "German"), *PAIRS),
    "joined.tsv": format_tsv(("en", "de"), *PAIRS[:2], ("en", "de"), *PAIRS[2:]),
    "notes.tsv": "My corpus\n" + format_tsv(*PAIRS) + "The end\n",
    "excel.tsv": format_csv(*PAIRS, delimiter="\t"),
    "line-break.tsv": format_csv(("A café,\nplease.", PAIRS[0][1]), *PAIRS[1:], delimiter="\t"),
    "quotes.csv": format_csv(*PAIRS),
    "all-quoted.csv.gz": format_csv(("source", "target"), *PAIRS, quoting=csv.QUOTE_ALL),
    "semicolons.csv": "sep=;\n" + format_csv(*PAIRS, delimiter=";"),
    "mac.csv": format_csv(*PAIRS, lineterminator="\r"),
    "title.csv": format_csv(
        ("Our corpus", ""), (), ("English sentences", "German sentences"), *PAIRS
    ),
    "pandas.csv": format_csv(("", "en", "de"), *NUMBERED),
    "comments.csv": format_csv(("en", "comment", "de"), *((s, "Looks fine.", t) for s, t in PAIRS)),
    "target-first.csv": format_csv(("Target text", "source_text"), *SWAPPED),
    "line-break.csv": format_csv((PAIRS[0][0], "Ein Café,\nbitte."), *PAIRS[1:]),
    "roles.jsonl.gz": "\ufeff" + format_jsonl(lambda s, t: {"tgt": t, "src": s}) + "\n",
    "target-tag-first.csv": format_csv(("target_de", "source_en"), *SWAPPED),
    "target-brackets-first.csv": format_csv(("Translation [DE]", "Original [EN]"), *SWAPPED),
    "target-long-first.csv": format_csv(
        ("Translation by the agency", "Our source wording"), *SWAPPED
    ),
    "target-only-role.csv": format_csv(("German translation", "English"), *SWAPPED),
    "target-german-first.tsv": format_tsv(("Zieltext", "Ausgangstext"), *SWAPPED),
    "long-names.csv": format_csv(("Product name in English", "Product name in German"), *PAIRS),
    "suffix-names.csv": format_csv(("No.", "title_en", "title_de"), *NUMBERED),
    "title-comma.csv": "Menu texts, June\n" + format_csv(("source", "target"), *PAIRS),
    "comma-line-break.csv": format_csv(("A café, \nplease.", PAIRS[0][1]), *PAIRS[1:]),
    "key-case.jsonl": format_jsonl(lambda s, t: {"SRC" if "," in s else "src": s, "Tgt": t}),
    "question-name.csv": format_csv(
        ("Target", "Source", "Approved?"), *((*p, "1") for p in SWAPPED)
    ),
    "question-languages.csv": format_csv(("en", "de", "OK?"), *((*p, "1") for p in PAIRS)),
    "remarks.csv": format_csv(("Target (80 chars.)", "Source (do not edit!)"), *SWAPPED),
    "title-languages.csv": "For English, and German shops\n" + format_csv(("tgt", "src"), *SWAPPED),
    "title-long-names.csv": "Made in May, by us.\n"
    + format_csv(("Our source", "Our target"), *PAIRS),
    "metadata.csv": format_csv(
        ("Source", "en-US"), ("Target", "de"), (), ("Target", "Source"), *SWAPPED
    ),
    "dst-first.csv": format_csv(("dst", "src"), *SWAPPED),
    "chinese-names.csv": format_csv(("译文", "原文"), *SWAPPED),
    "array.json": json.dumps([{"target": t, "source": s} for s, t in PAIRS], indent=1),
}


@pytest.mark.parametrize("name", UNAMBIGUOUS_FILES)
def test_unambiguous_table_gives_normalized_pairs(write_file, name):
    assert list(Corpus.from_files(write_file(name, UNAMBIGUOUS_FILES[name]))) == PAIRS


AMBIGUOUS_FILES = {
    "translation.jsonl": (
        format_jsonl(lambda s, t: {"id": 1, "translation": {"de": t, "en": s}}),
        "keys id, de, en.*--languages",
        EN_DE,
    ),
    "keys.jsonl": (
        format_jsonl(lambda s, t: {"q": s, "a": t}),
        "--columns",
        {"columns": ("q", "a")},
    ),
    "origin.jsonl": (
        format_jsonl(lambda s, t: {"text": s, "translation": t, "source": "news"}),
        "--columns",
        {"columns": ("text", "translation")},
    ),
    "origin.csv": (
        format_csv(("source", "english", "translation"), *(("news", *p) for p in PAIRS)),
        "--columns",
        {"columns": (2, 3)},
    ),
    "codes.tsv": (
        format_tsv(*(("en", "de", *p) for p in PAIRS)),
        "--columns",
        EN_DE | {"columns": (3, 4)},
    ),
    "other-keys.jsonl": (
        format_jsonl(lambda s, t: {"src": s, "tgt": t}) + '{"source": "A.", "target": "B."}',
        "line 6: it has neither src nor tgt",
        {"skip_bad_rows": True},
    ),
    "broken.jsonl": (
        format_jsonl(lambda s, t: {"src": s, "tgt": t})
        + '{"src": "\\ud800", "tgt": 1}\n{"src": "Cut',
        "line 6: .*must be text.*--skip-bad-rows",
        {"skip_bad_rows": True},
    ),
    "three.tsv": (
        format_tsv(*(("Oui.", *p) for p in PAIRS)),
        "3 columns.*--columns",
        {"columns": (2, 3)},
    ),
    "three.csv": (
        format_csv(("de", "en", "fr"), *((*p, "Oui.") for p in SWAPPED)),
        "are de, en, fr.*--columns",
        EN_DE,
    ),
    "header.csv": (format_csv(("Frage", "Antwort"), *PAIRS), "--header-line 1", {"header_line": 1}),
    "dated.csv": (
        format_csv(("Exported on this day.", "Monday"), ("en", "de"), *PAIRS),
        "--header-line 2",
        {"header_line": 2},
    ),
    "extra-tab.tsv": (
        format_tsv(*PAIRS[:2], ("A", "dog.", "Ein Hund."), *PAIRS[2:]),
        "line 3: .*this has 3.*--skip-bad-rows",
        {"skip_bad_rows": True},
    ),
    "shifted-credit.tsv": (
        format_tsv(*((*p, CREDIT) for p in [*PAIRS, ("A dog.", "Ein", "Hund."), ("A cat.",)])),
        "line 6: .*this has 4",
        {"skip_bad_rows": True},
    ),
    "decimal-comma.csv": (
        format_csv(*PAIRS) + "It costs 3.50,Es kostet 3,50\n",
        "line 6: .*this has 3",
        {"skip_bad_rows": True},
    ),
    "short-row.tsv": (
        format_tsv(*PAIRS[:2], ("A dog",), *PAIRS[2:]),
        "line 3: .*this has 1",
        {"skip_bad_rows": True},
    ),
    "raw.csv": (
        format_tsv(*PAIRS).replace("\t", "|"),
        "line 2: .*--quoting none",
        {"quoting": "none"},
    ),
    "custom-delimiter.tsv": (
        format_tsv(*PAIRS).replace("\t", "¦"),
        "--delimiter",
        {"delimiter": "¦", "quoting": "none"},
    ),
    "half-named.csv": (
        format_csv(("Text of our English shop", "What the agency sent"), *PAIRS),
        "--header-line 1",
        {"header_line": 1},
    ),
    "regions.csv": (
        format_csv(("de", "en-US", "en-GB"), *((t, s, "Other.") for s, t in PAIRS)),
        "3 columns.*--columns",
        {"languages": ("en_us", "German")},
    ),
    "item.json": (
        json.dumps([*({"src": s, "tgt": t} for s, t in PAIRS), ["a", "b"]]),
        "item 6: .*JSON object",
        {"skip_bad_rows": True},
    ),
    "two-headers.csv": (
        format_csv(("Target", "Source"), ("de-DE", "en-US"), *SWAPPED),
        "line 2: .*--header-line 2",
        EN_DE,
    ),
    "sentence-names.csv": (
        format_csv(("What is the source?", "What is the target?"), *PAIRS),
        "--header-line 1",
        {"header_line": 1},
    ),
    "renamed-key.jsonl": (
        format_jsonl(lambda s, t: {"src": s, "tgt": t}) + '{"src": "A.", "translation": "B."}',
        "line 6: it has src and translation instead of src and tgt",
        {"skip_bad_rows": True},
    ),
    "provenance.csv": (
        format_csv(("source", "Satz", "translation"), *(("news", *p) for p in PAIRS)),
        "source has only identifiers or one repeated value.*--columns",
        {"columns": (2, 3)},
    ),
    "reference-number.csv": (
        format_csv(("Reference", "Original", "Our version"), *NUMBERED),
        "Reference has only identifiers.*--columns",
        {"columns": (2, 3)},
    ),
    "text.xls": (format_tsv(*PAIRS), "--format tsv", {"format": "tsv"}),
    "pairs.data": (format_tsv(*PAIRS), "--format", {"format": "tsv"}),
}


@pytest.mark.parametrize("name", AMBIGUOUS_FILES)
def test_ambiguous_table_error_names_the_resolving_flag(write_file, name):
    text, message, options = AMBIGUOUS_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        Corpus.from_files(write_file(name, text))
    assert list(Corpus.from_files(write_file(name, text), **options)) == PAIRS


@pytest.mark.parametrize("name", ["header.tsv", "quotes.csv", "translation.jsonl"])
@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-le"])
def test_non_utf8_table_requires_encoding(write_file, name, encoding):
    text = UNAMBIGUOUS_FILES.get(name) or AMBIGUOUS_FILES[name][0].replace("\\u00e9", "é")
    path, options = write_file(name, text, encoding), {} if name in UNAMBIGUOUS_FILES else EN_DE
    with pytest.raises(InputError, match=rf"{name}, line \d: .*--encoding"):
        Corpus.from_files(path, **options)
    assert list(Corpus.from_files(path, encoding=encoding, **options)) == PAIRS


def test_unbalanced_quotes_across_rows_require_quoting(write_file):
    path = write_file("a.csv", 'Yes.,Ja.\n"No.,Nein.\nSo.",Also.\n')
    with pytest.raises(InputError, match="line 2: a quote joins 2 lines"):
        Corpus.from_files(path)
    assert [len(Corpus.from_files(path, quoting=q)) for q in ("none", "csv")] == [3, 2]


def test_skip_bad_rows_keeps_empty_cells_and_logs_the_count(write_file, caplog):
    path = write_file("a.tsv", format_tsv(("Yes.", ""), *PAIRS, ("A", "b", "c"), ("", "Nein.")))
    rows = list(Corpus.from_files(path, skip_bad_rows=True))
    assert rows == [("Yes.", ""), *PAIRS, ("", "Nein.")]
    assert "skipped 1 bad rows, first line 7" in caplog.text


def test_rows_above_the_header_are_reported(write_file, caplog):
    Corpus.from_files(write_file("a.csv", UNAMBIGUOUS_FILES["metadata.csv"]))
    assert "a title or a note: line 1, 2" in caplog.text


def test_headerless_word_list_keeps_its_first_pair(write_file):
    words = [("cat", "Katze"), ("dog", "Hund"), ("cow", "Kuh")]
    assert list(Corpus.from_files(write_file("a.csv", format_csv(*words)))) == words


def test_conflicting_directions_are_rejected(write_file):
    forward = write_file("a.csv", format_csv(("en", "de"), *PAIRS))
    backward = write_file("b.tsv", format_tsv(("DE", "EN"), *SWAPPED))
    with pytest.raises(InputError, match=r"opposite orders.*--columns en de"):
        Corpus.from_files(forward, backward)
    assert list(Corpus.from_files(forward, backward, **EN_DE)) == PAIRS * 2

    headerless = write_file("c.tsv", format_tsv(*SWAPPED))
    with pytest.raises(InputError, match=r"cannot find en and de.*no header.*--columns"):
        Corpus.from_files(headerless, **EN_DE)
    assert list(Corpus.from_files(forward, headerless, columns=(2, 1), **EN_DE)) == PAIRS * 2
    for target, source in (("d.de", "d.en"), ("de.txt", "en.txt")):
        with pytest.raises(InputError, match="give the source first"):
            Corpus.from_files(write_file(target, "Ja.\n"), write_file(source, "Yes.\n"), **EN_DE)


def test_one_column_csv_files_are_read_as_parallel(write_file):
    paths = write_file("en.csv", "Yes, please.\nNo.\n"), write_file("de.csv", "Ja, bitte.\nNein.\n")
    assert list(Corpus.from_files(*paths)) == [("Yes, please.", "Ja, bitte."), ("No.", "Nein.")]


@pytest.mark.parametrize(
    "header",
    [
        ("de-AT", "en_GB"),
        ("Deutsch", "Englisch"),
        ("deu", "eng"),
        ("Text (DE)", "English (UK)"),
        ("Title DE", "Title EN"),
        ("title_de_DE", "title_en_US"),
    ],
)
def test_languages_match_tags_and_names(write_file, header):
    assert (
        list(Corpus.from_files(write_file("a.csv", format_csv(header, *SWAPPED)), **EN_DE)) == PAIRS
    )


def test_pair_that_mentions_one_language_is_not_a_header(write_file):
    rows = [
        ("Learn Spanish", "Spanisch lernen"),
        ("Open source", "Quelloffen"),
        ("Save", "Sichern"),
        ("Source", "Quelle"),
    ]
    assert list(Corpus.from_files(write_file("a.tsv", format_tsv(*rows)))) == rows


@pytest.mark.parametrize(
    "first_pair",
    [("He teaches English", "Er lehrt Englisch"), ("The sun is coming up", "Die Sonne geht auf")],
)
def test_unpunctuated_first_pair_is_not_a_header(write_file, first_pair):
    rows = [first_pair, *PAIRS]
    assert list(Corpus.from_files(write_file("a.tsv", format_tsv(*rows)))) == rows


def test_second_header_in_opposite_order_is_rejected(write_file):
    path = write_file("a.tsv", format_tsv(("en", "de"), *PAIRS, ("de", "en"), *SWAPPED))
    with pytest.raises(InputError, match=r"line 7: .*opposite order"):
        Corpus.from_files(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"Well, yes."\tNa ja.\nNo.\tNein.\n', "Well, yes."),
        ('"Well; yes."\tNa, ja.\nNo.\tNein.\n', "Well; yes."),
        ('"Yes."\t"Ja."\n"No."\t"Nein."\n', "Yes."),
        ('"Yes."\t"Ja."\nNo.\tNein.\n', '"Yes."'),
        ('"Well, yes."\tNa ja.\nOh, no.\tNein.\n', '"Well, yes."'),
    ],
)
def test_tsv_quotes_are_removed_only_if_a_spreadsheet_wrote_them(write_file, text, expected):
    assert Corpus.from_files(write_file("a.txt", text)).columns()[0][0] == expected


def test_several_txt_tables_are_concatenated(write_file):
    paths = (
        write_file("a.txt", format_tsv(*PAIRS[:2])),
        write_file("b.txt", format_tsv(*PAIRS[2:4])),
    )
    assert list(Corpus.from_files(*paths)) == PAIRS[:4]


@pytest.mark.parametrize(
    ("names", "texts"),
    [
        (("part.1", "part.2"), ("Yes.\tJa.\n", "No.\tNein.\n")),
        (("a.tsv", "b.tsv"), ("Yes.\tJa.\n", "Nein.\n")),
        (("a.csv", "b.csv"), ("Yes, please.\n", "Ja, bitte.\n")),
        (("a.txt", "b.txt"), ("Yes.;Ja.\n", "No.;Nein.\n")),
    ],
)
def test_files_that_may_be_tables_or_columns_require_format(write_file, names, texts):
    paths = list(map(write_file, names, texts, strict=True))
    with pytest.raises(InputError, match="--format plain"):
        Corpus.from_files(*paths)
    assert list(Corpus.from_files(*paths, format="plain")) == [tuple(map(normalize_text, texts))]


@pytest.mark.parametrize("header", [[], [("English", "German")], [("English menu", "German menu")]])
def test_one_column_csv_quotes_and_header_are_removed(write_file, header):
    columns = zip(*header, *PAIRS, strict=True)
    paths = [write_file(f"{i}.csv", format_csv(*zip(column))) for i, column in enumerate(columns)]
    assert list(Corpus.from_files(*paths)) == PAIRS


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        (("text", "text"), {}, "--header-line 1"),
        (("0", "0"), {}, "--header-line 1"),
        (("target", "source"), {}, "give the source first"),
        (("de", "en"), EN_DE, "give the source first"),
    ],
)
def test_one_column_files_with_ambiguous_or_reversed_headers_are_rejected(
    write_file, header, options, message
):
    columns = enumerate(zip(header, *PAIRS, strict=True))
    paths = [write_file(f"{i}.csv", format_csv(*zip(column))) for i, column in columns]
    with pytest.raises(InputError, match=message):
        Corpus.from_files(*paths, **options)


@pytest.mark.parametrize(
    ("suffix", "padding", "quoting"), [("csv", [""], None), ("txt", [], "csv")]
)
def test_padded_csv_and_quoted_txt_columns_give_the_pairs(write_file, suffix, padding, quoting):
    texts = (format_csv(*([pair[i], *padding] for pair in PAIRS)) for i in range(2))
    paths = [write_file(f"{i}.{suffix}", text) for i, text in enumerate(texts)]
    assert list(Corpus.from_files(*paths, quoting=quoting)) == PAIRS


def test_language_code_columns_are_not_a_header(write_file):
    rows = [("Hi!", "Hallo"), *PAIRS]
    path = write_file("a.tsv", format_tsv(*(("en", "de", *row) for row in rows)))
    assert list(Corpus.from_files(path, columns=(3, 4))) == rows


def test_truncated_json_array_is_rejected(write_file):
    with pytest.raises(InputError, match="not a valid JSON array after item 4"):
        Corpus.from_files(write_file("a.json", UNAMBIGUOUS_FILES["array.json"][:-20]))


def test_first_json_object_may_lack_a_text(write_file):
    text = '{"tgt": "Ja."}\n' + format_jsonl(lambda s, t: {"src": s, "tgt": t})
    assert list(Corpus.from_files(write_file("a.jsonl", text))) == [("", "Ja."), *PAIRS]


@pytest.mark.parametrize("indent", [None, 1])
def test_json_array_inside_an_object_is_rejected_for_its_layout(write_file, indent):
    text = json.dumps({"data": [{"src": s, "tgt": t} for s, t in PAIRS]}, indent=indent)
    with pytest.raises(InputError, match="top-level array"):
        Corpus.from_files(write_file("a.json", text))


@pytest.mark.parametrize(("code", "name"), [("id", "Indonesian"), ("no", "Norwegian")])
def test_row_number_column_is_not_a_language(write_file, code, name):
    path = write_file("a.csv", format_csv((code.title(), "English", name), *NUMBERED))
    assert list(Corpus.from_files(path, languages=("en", code))) == PAIRS


def test_numeric_source_is_accepted_without_another_text_column(write_file):
    rows = [("1", "one"), ("2", "two")]
    path = write_file("a.csv", format_csv(("source", "target"), *rows))
    assert list(Corpus.from_files(path)) == rows


def test_plain_format_with_csv_quoting_removes_quotes(write_file):
    texts = (format_csv(*([pair[i]] for pair in PAIRS), delimiter=";") for i in range(2))
    paths = [write_file(f"{i}.csv", text) for i, text in enumerate(texts)]
    assert list(Corpus.from_files(*paths, format="plain", quoting="csv")) == PAIRS


MEMORY_LIMITED_SCRIPT = """
import resource, sys
from semdraft_tf import Corpus, InputError
resource.setrlimit(resource.RLIMIT_DATA, (2**27, 2**27))
try:
    Corpus.from_files(*sys.argv[1:])
except InputError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("names", "prefix", "repeated_text", "message"),
    [
        (["a.en.gz", "a.en.gz"], "", "a ", "line 1: over the limit of 1,000,000"),
        (["a.jsonl.gz"], '{"src": "', "a", "line 1: over the limit of 1,000,000"),
        (["a.csv.gz"], "Yes.,Ja.\n" * 100 + '"', "a b\n", "line 101: a quote is unbalanced"),
        (["a.csv.gz"], "Yes.,Ja.\n" * 100 + '"', '","\n', "line 101: .*limit of 1,000,000"),
        (["a.json.gz"], '[{"src": "', "a", "an item is over the limit of 1,000,000"),
        (["a.tmx.gz"], "<tmx><body><tu><tuv><seg>", "a", "over the limit|too long"),
    ],
    ids=["line", "json", "cell", "row", "array", "xml"],
)
def test_gigabyte_row_is_rejected_within_memory_limit(
    tmp_path, names, prefix, repeated_text, message
):
    megabyte = gzip.compress(repeated_text.encode() * (2**20 // len(repeated_text)))
    (tmp_path / names[0]).write_bytes(gzip.compress(prefix.encode()) + megabyte * 1024)
    result = run_python("-c", MEMORY_LIMITED_SCRIPT, *(tmp_path / name for name in names))
    assert re.search(message, result.stdout.decode()), result.stderr.decode()
