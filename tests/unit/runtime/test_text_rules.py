"""Splitting texts into segments, and joining their translations."""

import subprocess
import sys
import unicodedata

import pytest
import re2
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from semdraft_tf.inference.segments import Translations, pair_segments, split_segments
from semdraft_tf.runtime.text_rules import BOUNDARY, SPLITTING_RULES, is_single_segment


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def translate_with_brackets(lines):
    """Return `lines` with ⟦ ⟧ around each segment that the model would translate."""
    segments = split_segments(lines)
    indices = tf.where(~segments.is_copied)[:, 0]
    texts = "⟦" + tf.gather(segments.texts, indices)[:, None, None] + "⟧"
    translations = Translations(texts, tf.ones([tf.size(indices), 1]))
    return segments.create_assembly(indices).join_translations(translations).text[:, 0, 0]


def bracket_segments(text):
    return translate_with_brackets([text]).numpy()[0].decode()


def remove_brackets(text):
    return text.replace("⟦", "").replace("⟧", "")


@pytest.mark.parametrize(
    "expected",
    [
        '⟦A man rides.⟧ ⟦Is he fast?⟧ ⟦"Yes!"⟧ ⟦Émile is.⟧',
        "⟦Er ist groß.⟧ ⟦„Sie auch.“⟧ ⟦Über die Straße.⟧ ⟦Ja⟧",
        "⟦« Bonjour. »⟧ ⟦Il part.⟧",
        "⟦We take tram 12.⟧ ⟦Cows graze.⟧ ⟦cats sleep!⟧ ⟦3 hens lay eggs.⟧",
        "⟦We wait at gate B.⟧ ⟦Planes land.⟧",
        "⟦We buy Vitamin C.⟧ ⟦The shop is in Hall D.⟧ ⟦4 men wait.⟧",
        "⟦It is in the U.S.⟧ ⟦The end is at 5 p.m.⟧ ⟦Guests leave, etc.⟧ ⟦Lights go out.⟧",
        "⟦It is McDonald's.⟧ ⟦Cows wait...⟧ ⟦nothing happens.⟧",
        "⟦A cow eats.⟧ 🐄 ⟦A hen sleeps.⟧ • ⟦A pig runs⟧ • ⟦A fox hides.⟧🦊",
        "<p>⟦A cow eats⟧</p><p><b>⟦A hen sleeps.⟧</b> ⟦<i>One</i> pig runs.⟧[3]</p>",
        "1. ⟦Open the door.⟧ 2. ⟦Close it.⟧ 2024",
        "⟦I am 25.⟧ ⟦Cows wait at gate b.⟧ ⟦a hen is on Oak St.⟧ ⟦Pigs run.⟧",
        "⟦**A cow eats.**⟧ ⟦A hen sleeps.⟧&nbsp;⟦A pig runs.⟧",
        "- ⟦Hello⟧\n\n⟦World⟧\n42\n",
        "⟦गाय चरती है।⟧ ⟦هل نام القط؟⟧ ⟦נרדם החתול.⟧ ⟦네.⟧ ⟦소가 먹는다.⟧",
    ],
)
def test_split_segments_returns_one_segment_per_sentence(expected):
    assert bracket_segments(remove_brackets(expected)) == expected


@pytest.mark.parametrize(
    "sentences",
    [
        ["A cow eats.", "Hens sleep!", "pigs run?", "Yes.", "the end comes.", "2 men leave."],
        ["We take tram 12.", "A cow eats．", "„Nein“, sagt sie."],
        [
            "牛在吃草。",
            "他说：“好！”",
            "鸡睡了吗？",
            '他说："好。"',
            "「はい。」と言った。",
            "終わり",
        ],
    ],
)
def test_sentences_without_spaces_between_them_are_split(sentences):
    assert bracket_segments("".join(sentences)) == " ".join(f"⟦{text}⟧" for text in sentences)


@pytest.mark.parametrize(
    "sentence",
    [
        "Prof. Dr. Lee met J. K. Rowling, John F. Kennedy and J. Smith in the U.S. Army.",
        "It costs 3.5 euros at example.com, e.g. on Monday, in the U.S.A and at 5 p.m. today.",
        "Write to ann.Lee@example.org or see https://example.org/Shop.Html?item=3 and a.txt now.",
        "Le président M. Dupont attend... et part, sein 3. Versuch in St. Louis, i. e. a test.",
        "Acme Inc. sells No. 5 for approx. ten euros.",
        "Wir kommen am 3. Mai, z. B. zum 50. Geburtstag, bzw. vom 1. bis 14. August.",
        "Dne 3. května přijde.",
        '"Stop!" she said, and "why?", he asked.',
    ],
)
def test_abbreviations_numbers_and_addresses_are_not_split(sentence):
    assert bracket_segments(sentence) == f"⟦{sentence}⟧"


@pytest.mark.parametrize(
    "text", ["", "…", "*  *  *", "1\xa0000,5 €", "3. 5.", "１。２", "👩‍🚀 <br>"]
)
def test_text_without_letters_is_copied(text):
    assert bracket_segments(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "\ufeffA co\xadw \u200beats\u200d.\u2060 \u2066A hen\x01.\u2069",
            "⟦A cow eats.⟧ ⟦A hen.⟧",
        ),
        (" A cow.\t\xa0A hen.  \r\n  A pig\u2028runs ", "⟦A cow.⟧ ⟦A hen.⟧\n⟦A pig runs⟧"),
        ("It ends.E\u0301mile leaves.", "⟦It ends.⟧ ⟦Émile leaves.⟧"),
        ("می\u200cروم क्\u200dष 👩\u200d🚀", "⟦می\u200cروم क्\u200dष 👩\u200d🚀⟧"),
    ],
)
def test_invisible_characters_are_removed_unless_a_script_needs_them(text, expected):
    assert bracket_segments(text) == expected


def test_chinese_translations_are_joined_without_spaces():
    segments = split_segments(tf.constant(["Cow. Hen. Pig."]))
    assembly = segments.create_assembly(tf.where(~segments.is_copied)[:, 0])
    pieces = Translations(tf.constant(["牛。", "Hen.", "鸡。"])[:, None, None], tf.ones([3, 1]))
    assert assembly.join_translations(pieces).text.numpy().item().decode() == "牛。Hen. 鸡。"


FRAGMENTS = [
    "cow",
    "The",
    "A",
    "B",
    "Dr",
    "am",
    "Mai",
    "5",
    "狗",
    "<b>",
    "<p>",
    "🙂",
    "a@b",
    "e\u0301",
]
FRAGMENTS += [*'..!。“")•-   \n\t\xa0\u200b\x02']
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


@given(TEXTS)
def test_re2_without_tensorflow_gives_the_same_segments(text):
    expected = [x.decode() for x in split_segments(tf.constant([text])).texts.numpy()]
    text = unicodedata.normalize("NFC", text)
    for pattern, replacement in SPLITTING_RULES:
        text = re2.sub(pattern, replacement, text)
    assert text.split(BOUNDARY) == expected


def test_text_rules_import_neither_tensorflow_nor_keras():
    program = "import semdraft_tf.runtime.text_rules, sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "re2" in modules
    assert not {"tensorflow", "keras"} & set(modules)


@given(TEXTS)
def test_splitting_loses_no_visible_character_or_line_feed(text):
    def extract_visible(text):
        return re2.sub(r"[\pZ\t\x02\x{200b}⟦⟧]", "", unicodedata.normalize("NFC", text))

    assert extract_visible(bracket_segments(text)) == extract_visible(text)


@given(TEXTS)
@example("A cow eats.")
def test_is_single_segment_implies_that_no_rule_changes_the_text(text):
    assert is_single_segment("A cow eats, and a hen sleeps.")
    if is_single_segment(text):
        assert bracket_segments(text) == f"⟦{unicodedata.normalize('NFC', text)}⟧"


def test_pair_segments_pairs_sentences_only_if_copied_text_agrees():
    rows = [("Yes. 7! No.", "Ja. 7! Nein."), ("Yes. No.", "Ja"), ("7", "7"), ("7", "8"), ("", "Ja")]
    (sources, targets), line_indices = pair_segments(*map(tf.constant, zip(*rows, strict=True)))
    assert list(zip(line_indices.numpy(), sources.numpy(), targets.numpy(), strict=True)) == [
        (0, b"Yes.", b"Ja."),
        (0, b"No.", b"Nein."),
        (1, b"Yes. No.", b"Ja"),
        (3, b"7", b"8"),
        (4, b"", b"Ja"),
    ]
