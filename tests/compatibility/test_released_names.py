"""The public names of format 4's release still exist."""

import pytest

import semdraft_tf

RELEASED_NAMES = {
    "Config": "from_preset replace to_dict model training",
    "Corpus": "from_files from_pairs from_text from_sentences from_list concatenate columns",
    "MissingWords": "translate",
    "Reranker": "translate translate_n_best score export",
    "Translator": "from_preset batches translate translate_n_best score export steps_taken",
    "Vocabulary": "train save load encode decode",
} | dict.fromkeys(
    (  # noqa: SIM905
        "GeneratorWarmup InputError KLAnnealing TrainingProgress ValidationBleu average compare "
        "cross_attention dataset_corpus demo_corpus distilled draft_vectors load plot_attention "
        "plot_curves probe_draft rouge score_translations three_way token_batches with_partners "
        "word_error_rate"
    ).split(),
    "",
)


@pytest.mark.parametrize("name", RELEASED_NAMES)
def test_released_name_is_exported_with_its_members(name):
    assert name in semdraft_tf.__all__
    assert set(RELEASED_NAMES[name].split()) <= set(dir(getattr(semdraft_tf, name)))
