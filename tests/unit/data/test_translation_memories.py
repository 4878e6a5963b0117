"""TMX, XLIFF and PO files."""

import gzip

import pytest

from semdraft_tf import Corpus, InputError
from semdraft_tf.data.readers.xml_units import _parse_elements

EN_FR = {"languages": ("en", "fr")}
PAIRS = [("Tea & milk", "Thé & lait"), ("Good night", "Bonne nuit")]


def create_tmx(*units, source_language="en-GB", prolog='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'):
    variant = '<tuv xml:lang="{}"><note>Checked</note><seg>{}</seg></tuv>'
    body = "".join(
        f"<tu>{''.join(variant.format(*x) for x in unit.items())}</tu>" for unit in units
    )
    return f'{prolog}<tmx><header srclang="{source_language}"/><body>{body}</body></tmx>'


def create_xliff_1(body):
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><file '
        f'source-language="en" target-language="fr-FR"><body>{body}</body></file></xliff>'
    )


def create_xliff_2(body):
    return (
        '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" '
        f'trgLang="fr"><file><unit>{body}</unit></file></xliff>'
    )


FILES = {
    "a.tmx": create_tmx(
        {"FR-FR": "Thé &amp; lait", "en-GB": "Tea &amp; milk"},
        {"en-GB": "Draft", "FR-FR": ""},
        {"en-US": "Good <!-- comment -->night", "fr": "Bonne\n nuit"},
    ),
    "a.xlf": create_xliff_1(
        "<group><trans-unit><source>Tea &amp; milk</source><target>Thé &amp; lait</target>"
        "<alt-trans><source>Tea</source><target>Thé</target></alt-trans></trans-unit></group>"
        "<trans-unit><source>Draft</source></trans-unit>"
        '<trans-unit><source>A</source><target state="needs-review-translation">B</target>'
        '</trans-unit><trans-unit><source>Good night</source><target state="final">'
        '<mrk mtype="seg">Bonne nuit</mrk></target></trans-unit>'
    ),
    "a.xliff": create_xliff_2(
        "<segment><source>Tea &amp; milk</source><target>Thé &amp; lait</target></segment>"
        "<ignorable><source> </source></ignorable><segment><source>Draft</source></segment>"
        '<segment state="initial"><source>A</source><target>B</target></segment>'
        "<segment><source>Good night</source><target>Bonne nuit</target></segment>"
    ),
    "a.po": 'msgid ""\nmsgstr "Language: fr_FR\\n"\n\nmsgid "Tea & milk"\nmsgstr "Thé & lait"\n\n'
    '#, fuzzy\nmsgid "A"\nmsgstr "B"\n\nmsgid "Draft"\nmsgstr ""\n\n'
    'msgctxt "greeting"\nmsgid ""\n"Good "\n"night"\nmsgstr "Bonne\\nnuit"\n\n'
    '#~ msgid "Old"\n#~ msgstr "Vieux"\n',
}


@pytest.fixture
def read_rows(tmp_path):
    def read_rows(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(Corpus.from_files(tmp_path / name, **options))

    return read_rows


@pytest.mark.parametrize("name", FILES)
def test_memory_gives_translated_pairs_and_counts_skipped_entries(read_rows, caplog, name):
    assert read_rows(name, FILES[name]) == PAIRS
    assert "1 untranslated" in caplog.text
    assert ("1 fuzzy" in caplog.text) == (name != "a.tmx")
    assert read_rows(f"{name}.gz".upper(), gzip.compress(FILES[name].encode()), **EN_FR) == PAIRS


@pytest.mark.parametrize("name", FILES)
def test_languages_select_the_direction_and_must_be_present(read_rows, name):
    assert read_rows(name, FILES[name], languages=("French", "en")) == [x[::-1] for x in PAIRS]
    with pytest.raises(InputError, match=r"no usable entry.*--languages: it has .*fr"):
        read_rows(name, FILES[name], languages=("en", "it"))


@pytest.mark.parametrize("name", FILES)
def test_truncated_memory_is_rejected(read_rows, name):
    with pytest.raises(InputError, match=r"not well-formed|no closing quote"):
        read_rows(name, FILES[name][: FILES[name].index("nuit")])


@pytest.mark.parametrize(
    "text",
    [
        create_tmx({"fr": "Oui", "en": "Yes"}, source_language="*all*"),
        create_tmx({"de": "Ja", "fr": "Oui", "en": "Yes"}),
    ],
)
def test_tmx_without_one_direction_requires_languages(read_rows, text):
    with pytest.raises(InputError, match=r"has the languages.*--languages"):
        read_rows("a.tmx", text)
    assert read_rows("a.tmx", text, **EN_FR) == [("Yes", "Oui")]


def test_tmx_with_two_regions_requires_the_complete_tag(read_rows):
    text = create_tmx({"en": "Email", "fr-FR": "E-mail", "fr-CA": "Courriel"})
    with pytest.raises(InputError, match="fr matches fr-CA and fr-FR"):
        read_rows("a.tmx", text, **EN_FR)
    assert read_rows("a.tmx", text, languages=("en", "fr_CA")) == [("Email", "Courriel")]


TAGGED_PAIR = (
    '<source><{0} id="7">Red</{0}> car<{1} id="8"/></source>'
    '<target><{1} id="8"/>Auto <{0} id="7">rouge</{0}></target>'
)
TAGGED_FILES = {
    "a.tmx": create_tmx(
        {
            "fr": '<ph x="8">br</ph>Auto <bpt i="1" x="7">b</bpt>rouge<ept i="1">/b</ept>',
            "en": '<bpt i="2" x="7">b</bpt>Red<ept i="2">/b</ept> car<ph x="8">br</ph>',
        }
    ),
    "a.xlf": create_xliff_1(f"<trans-unit>{TAGGED_PAIR.format('g', 'x')}</trans-unit>"),
    "a.xliff": create_xliff_2(f"<segment>{TAGGED_PAIR.format('pc', 'ph')}</segment>"),
}


@pytest.mark.parametrize("name", TAGGED_FILES)
def test_inline_tags_become_corresponding_placeholders(read_rows, name):
    assert read_rows(name, TAGGED_FILES[name]) == [("{1}Red{2} car{3}", "{3}Auto {1}rouge{2}")]


def test_placeholder_numbers_avoid_literal_ones(read_rows):
    text = create_tmx({"en": "{1} new<ph/>", "fr": "<ph/>{1} neuf"})
    assert read_rows("a.tmx", text) == [("{1} new{2}", "{2}{1} neuf")]


@pytest.mark.parametrize(
    "prolog",
    ['<!DOCTYPE tmx [<!ENTITY word SYSTEM "{}/word.txt">]>', '<!DOCTYPE tmx SYSTEM "{}/a.dtd">'],
)
def test_external_entity_is_rejected(read_rows, tmp_path, prolog):
    (tmp_path / "word.txt").write_text("external")
    (tmp_path / "a.dtd").write_text('<!ENTITY word "external">')
    text = create_tmx({"en": "A &word;", "fr": "B"}, prolog=prolog.format(tmp_path))
    with pytest.raises(InputError, match="Entity 'word' not defined"):
        read_rows("a.tmx", text)


def test_declared_encodings_are_used(read_rows):
    assert read_rows("a.tmx", FILES["a.tmx"].encode("utf-16")) == PAIRS
    header = '"Content-Type: text/plain; charset=ISO-8859-1\\n"\n"Language'
    text = FILES["a.po"].replace('"Language', f'""\n{header}')
    assert read_rows("a.po", text.encode("latin-1")) == PAIRS
    with pytest.raises(InputError, match=r"is UTF-8, not ISO-8859-1.*a\.po=utf-8"):
        read_rows("a.po", text)
    assert read_rows("a.po", text, encoding="a.po=utf-8") == PAIRS


def test_po_plural_gives_singular_and_plural_pairs(read_rows):
    text = 'msgid "day"\nmsgid_plural "days"\nmsgstr[0] "jour"\nmsgstr[1] "jours"\n'
    assert read_rows("a.po", text) == [("day", "jour"), ("days", "jours")]


def test_po_batches_keep_flags_and_line_numbers(read_rows, monkeypatch):
    monkeypatch.setattr("semdraft_tf.data.readers.po_units._BATCH_LINES", 1)
    assert read_rows("a.po", FILES["a.po"], languages=("fr", "en")) == [x[::-1] for x in PAIRS]
    with pytest.raises(InputError, match=r"a\.po: .*line 11"):
        read_rows("a.po", FILES["a.po"].replace('msgid "Draft"', "Draft"))


def test_po_plural_formula_selects_the_forms(read_rows):
    header = 'msgid ""\nmsgstr "Plural-Forms: nplurals=4; plural=n<3 ? n : 3;\\n"\n\n'
    forms = "".join(f'msgstr[{i}] "{x}"\n' for i, x in enumerate(["zero", "one", "two", "few"]))
    text = f'{header}msgid "day"\nmsgid_plural "days"\n{forms}'
    assert read_rows("a.po", text) == [("day", "one"), ("days", "few")]


def test_partly_translated_xliff_unit_gives_its_translated_segments(read_rows, caplog):
    marker = '<mrk mtype="seg" mid="{}">{}</mrk> '.format
    source = marker(1, "Hello.") + marker(2, "Good night.")
    target = marker(1, "") + marker(2, 'Bonne <mrk mtype="x-sdl-deleted">soirée</mrk>nuit.')
    unit = f"<source>Hello. Good night.</source><seg-source>{source}</seg-source>"
    text = create_xliff_1(f"<trans-unit>{unit}<target>{target}</target></trans-unit>")
    assert read_rows("a.sdlxliff", text) == [("Good night.", "Bonne nuit.")]
    assert "1 untranslated" in caplog.text


def test_unknown_tag_keeps_its_text_and_tags_alone_are_untranslated(read_rows):
    text = create_tmx({"en": "<b>Red</b>", "fr": "<b>Rouge</b>"}, {"en": "A<ph/>", "fr": "<ph/>"})
    assert read_rows("a.tmx", text) == [("{1}Red{2}", "{1}Rouge{2}")]


def test_xliff_target_language_may_be_declared_only_on_targets(read_rows):
    text = FILES["a.xlf"].replace(' target-language="fr-FR"', "")
    assert read_rows("a.xlf", text.replace("<target", '<target xml:lang="fr"')) == PAIRS


def test_script_matches_only_regions_that_use_it(read_rows):
    text = create_tmx({"en": "Door", "zh-TW": "門", "zh-CN": "门"})
    assert read_rows("a.tmx", text, languages=("en", "zh-Hans")) == [("Door", "门")]


@pytest.mark.parametrize(("declared", "actual"), [("UTF-16", "utf-8"), ("UTF-8", "cp1252")])
def test_file_encoding_overrides_the_xml_declaration(read_rows, declared, actual):
    content = f'<?xml version="1.0" encoding="{declared}"?>\n{FILES["a.tmx"]}'.encode(actual)
    with pytest.raises(InputError, match=r"--encoding \S+a\.tmx=NAME"):
        read_rows("a.tmx", content)
    assert read_rows("a.tmx", content, encoding={"a.tmx": actual}) == PAIRS


def test_parsed_groups_are_removed_from_the_tree(tmp_path):
    (path := tmp_path / "a.xlf").write_text(create_xliff_1("<group><trans-unit/></group>" * 10))
    elements = _parse_elements(str(path), "utf-8", "xliff", "trans-unit")
    assert max(len(list(x.getparent().itersiblings(preceding=True))) for x in elements) == 1
