import math
import unicodedata
from types import SimpleNamespace

import pytest

from semdraft_tf import (
    Config,
    Corpus,
    InputError,
    ValidationBleu,
    compare,
    rouge,
    score_translations,
    word_error_rate,
)
from semdraft_tf.evaluation.breakdown import group_by_length
from semdraft_tf.evaluation.tokenizers import select_tokenizer

CHINESE, GERMAN = "一只狗在草地上奔跑", "Zwei Bären überqueren die Brücke."


def create_constant_model(translation, **settings):
    """Return a stub `Translator` that returns `translation` for every source."""
    return SimpleNamespace(
        config=Config.from_preset("tiny", **settings),
        draft=SimpleNamespace(supported_overrides=frozenset()),
        translate=lambda sources, **search: [translation] * len(sources),
    )


def run_validation_callback(model, *references):
    callback, logs = ValidationBleu(Corpus.from_pairs([("source", *references)])), {}
    callback.set_model(model)
    callback.on_epoch_end(0, logs)
    return logs["val_bleu"]


def test_score_translations_bleu_matches_ngram_counts():
    scores = score_translations(["the cat sat on the mat."], ["the cat sat on the red mat."])
    # 7 tokens against 8; matched n-grams 7/7, 5/6, 3/5, 2/4.
    expected = 100 * math.exp(1 - 8 / 7) * (5 / 6 * 3 / 5 * 2 / 4) ** 0.25
    assert scores.bleu == pytest.approx(expected)
    assert scores.tokenised_bleu == pytest.approx(expected)
    assert "case:mixed" in scores.signature
    assert "tok:13a" in scores.signature


def test_tokenized_bleu_is_unsmoothed_cased_and_moses_tokenized():
    unmatched_four_gram_scores = score_translations(["a b c D e"], ["a b c d e"])
    assert unmatched_four_gram_scores.tokenised_bleu == 0 < unmatched_four_gram_scores.bleu
    clitic_scores = score_translations(["it's a big dog"], ["it 's a big dog"])
    assert clitic_scores.tokenised_bleu != pytest.approx(clitic_scores.bleu)


def test_score_translations_with_several_references_matches_any():
    scores = score_translations(["a b c d", "e f g h"], ["a b c d", "x"], ["y", "e f g h"])
    assert (scores.bleu, scores.chrf, scores.exact_match) == pytest.approx((100, 100, 100))


def test_rouge_matches_ngram_counts_of_best_reference():
    scores = rouge(["Der Bär schläft."], ["ein Hund"], ["der große Bär schläft"])
    # Words: 3 of 3 and of 4. Pairs: 1 of 2 and of 3.
    assert scores == pytest.approx({"rouge1": 600 / 7, "rouge2": 40, "rougeL": 600 / 7})


def test_chinese_bleu_counts_characters_unless_a_tokenizer_is_given():
    texts = [CHINESE], ["一只狗在草地上睡觉"]
    expected = 100 * (7 / 9 * 6 / 8 * 5 / 7 * 4 / 6) ** 0.25
    for options in ({}, {"language": "zh"}, {"tokenizer": "zh"}):
        scores = score_translations(*texts, **options)
        assert (scores.bleu, scores.tokenised_bleu) == pytest.approx((expected, expected))
    assert score_translations(*texts, language="zh", tokenizer="13a").bleu == 0


@pytest.mark.parametrize(
    ("reference", "language", "expected"),
    [
        ("请在 Visual Studio 中打开 README 文件", None, "zh"),
        ("犬が公園を走っている。", "en", "char"),
        ("개가 공원에서 달린다.", None, "char"),
        ("สุนัขวิ่งในสวน", None, "char"),
        ("ឆ្កែរត់នៅក្នុងសួន", None, "char"),
        ("The sign above the door says 北京.", None, "13a"),
        ("Собака бежит по парку.", None, "13a"),
        ("कुत्ता पार्क में दौड़ता है।", "hi", "13a"),
        ("2024", None, "13a"),
        ("東京大学", "ja", "char"),
        ("OK", "zh-TW", "zh"),
        ("OK", "KOR_Hang", "char"),
    ],
)
def test_select_tokenizer_follows_language_then_script(reference, language, expected):
    assert select_tokenizer([[reference]], language=language) == expected


def test_rouge_and_wer_count_characters_of_unsegmented_scripts():
    texts = ["犬が走る"], ["猫が走る"]
    assert rouge(*texts)["rouge1"] == pytest.approx(75)
    assert word_error_rate(*texts) == pytest.approx(25)


def test_group_by_length_counts_characters_of_unsegmented_sources():
    assert group_by_length(["你好", CHINESE]) == {"2": [0], "9": [1]}


def test_validation_selects_a_tokenizer_for_each_target():
    model = create_constant_model(("ab cd ef gh", "犬が走っている"), decoder="two-target")
    # The first target matches no word, but would match every character.
    assert run_validation_callback(model, "abcd efgh", "犬が走っている") == pytest.approx(50)


def test_validation_follows_target_languages_before_script():
    model = create_constant_model("ab cd ef gh", target_languages="ja")
    assert run_validation_callback(model, "abcd efgh") == pytest.approx(100)


@pytest.mark.parametrize("text", [GERMAN, "개가 공원에서 달린다", CHINESE])
@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_canonically_equal_texts_get_perfect_scores(text, forms):
    translation, reference = (unicodedata.normalize(form, text) for form in forms)
    texts = [translation], [f"\ufeff{reference}\r\n"]
    scores = score_translations(*texts)
    model = create_constant_model(translation)
    (system,) = compare({"model": model}, ["source"], texts[1]).systems
    percentages = [scores.bleu, scores.chrf, scores.tokenised_bleu, scores.exact_match]
    percentages += [system.bleu, system.chrf, system.first_four, *system.bleu_by_length.values()]
    percentages += [*rouge(*texts).values(), 100 - word_error_rate(*texts)]
    assert percentages == pytest.approx([100] * len(percentages))


def test_score_translations_rejects_a_string_as_reference_list():
    with pytest.raises(InputError, match="list of strings"):
        score_translations(["a", "b"], "ab")
